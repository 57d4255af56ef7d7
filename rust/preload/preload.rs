// SPDX-License-Identifier: GPL-2.0

//! A library for `LD_PRELOAD` that turns a program's TCP sockets into SDP sockets.
//!
//! Only `socket()` is replaced. What it returns is a real socket, so nothing else has to be.

use std::{
    ffi::{c_char, c_int, c_void},
    mem, process, ptr,
    sync::OnceLock,
};

const AF_INET: c_int = 2;
const AF_INET6: c_int = 10;
const AF_SDP: c_int = 27;
const SOCK_STREAM: c_int = 1;
/// The other bits of a type are flags.
const SOCK_TYPE_MASK: c_int = 0xf;
const IPPROTO_TCP: c_int = 6;
/// As the protocol of an SDP socket, it asks for addresses in IPv6 form.
const IPPROTO_IPV6: c_int = 41;
const RTLD_NEXT: *mut c_void = ptr::without_provenance_mut(usize::MAX);

type Socket = extern "C" fn(c_int, c_int, c_int) -> c_int;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Returns the function that ours hides. Only the first call takes the loader's lock.
fn next() -> Socket {
    static NEXT: OnceLock<Socket> = OnceLock::new();
    *NEXT.get_or_init(|| {
        // SAFETY: The name is a C string. What has that name has this signature, and null is `None`.
        let found = unsafe {
            mem::transmute::<*mut c_void, Option<Socket>>(dlsym(RTLD_NEXT, c"socket".as_ptr()))
        };
        found.unwrap_or_else(|| process::abort())
    })
}

/// Stands in for the C library's function.
// SAFETY: The signature is that of the function that it hides.
#[unsafe(no_mangle)]
pub extern "C" fn socket(family: c_int, kind: c_int, protocol: c_int) -> c_int {
    let is_tcp = kind & SOCK_TYPE_MASK == SOCK_STREAM && matches!(protocol, 0 | IPPROTO_TCP);
    match family {
        AF_INET if is_tcp => next()(AF_SDP, kind, IPPROTO_TCP),
        AF_INET6 if is_tcp => next()(AF_SDP, kind, IPPROTO_IPV6),
        _ => next()(family, kind, protocol),
    }
}
