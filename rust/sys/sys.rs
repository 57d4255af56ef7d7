// SPDX-License-Identifier: GPL-2.0

//! Raw bindings, generated at build time from `include/bindings.h`.
//!
//! The `<area>.list` files beside this one say what is generated, one name or regular expression
//! a line. A struct or union has fields only if a list names it; any other is opaque. Enumerators
//! keep their C names, and come with the enum that a list names or that a listed item uses.
//! Whatever is not generated here falls back to [`kernel::bindings`].
//!
//! The build fails unless the size, the alignment and the field offsets of every generated type
//! are those of the compiler that built the kernel. bindgen does get them wrong: it drops an
//! anonymous member that has a tag, such as the one inside `struct sock`. Leave such a type
//! opaque and reach it through shims. Bit fields have no offset to compare.

#![allow(
    clippy::all,
    clippy::pedantic,
    clippy::restriction,
    missing_docs,
    non_camel_case_types,
    non_snake_case,
    non_upper_case_globals,
    improper_ctypes,
    unknown_lints,
    unnecessary_transmutes,
    unreachable_pub,
    unsafe_op_in_unsafe_fn
)]

use kernel::ffi;

pub use kernel::bindings::*;

// As in `kernel::bindings`, where they are private.
pub type __kernel_ptrdiff_t = isize;
pub type __kernel_size_t = usize;
pub type __kernel_ssize_t = isize;

include!(concat!(env!("RDMA_RXE_SYS_DIR"), "/bindings_generated.rs"));

macro_rules! same_as_c {
    ($rust:expr, $c:literal) => {
        const _: () = assert!(
            $rust == $c,
            concat!(
                "layout differs from C, where ",
                stringify!($rust),
                " is ",
                $c
            )
        );
    };
}

include!(concat!(env!("RDMA_RXE_SYS_DIR"), "/layout_generated.rs"));
