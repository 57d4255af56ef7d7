// SPDX-License-Identifier: GPL-2.0

//! The tables through which the socket layer calls a [`Protocol`].
//!
//! The functions here are only for that layer to call, each as the member that it is named after.
//! That is their one safety requirement.

#![allow(clippy::missing_safety_doc, reason = "it is the same for all")]

use crate::{
    address::Sockaddr, Address, Events, Flags, Incoming, Name, Outgoing, Protocol, Queue, Sock,
    Socket,
};
use core::{marker::PhantomData, mem, ptr};
use kernel::{
    error::from_result,
    prelude::*,
    types::ForeignOwnable,
    uaccess::{UserPtr, UserSlice},
};

pub(crate) struct Adapter<P>(PhantomData<P>);

fn status(result: Result) -> c_int {
    from_result(|| result.map(|()| 0))
}

fn flags(raw: u32) -> Flags {
    Flags {
        nonblocking: raw & sys::MSG_DONTWAIT != 0,
        peek: raw & sys::MSG_PEEK != 0,
        wait_all: raw & sys::MSG_WAITALL != 0,
        discard: raw & sys::MSG_TRUNC != 0,
    }
}

/// # Safety
///
/// `raw` must point at `length` bytes.
unsafe fn address(raw: *const sys::sockaddr_unsized, length: c_int) -> Result<Option<Address>> {
    let mut bytes = Sockaddr::default();
    let length = usize::try_from(length)?.min(bytes.0.len());
    // SAFETY: Both have at least `length` bytes.
    unsafe { ptr::copy_nonoverlapping(raw.cast(), bytes.0.as_mut_ptr(), length) };
    Address::parse(&bytes, length)
}

impl<P: Protocol> Adapter<P> {
    pub(crate) const FAMILY: &'static sys::net_proto_family = &sys::net_proto_family {
        family: P::FAMILY as c_int,
        create: Some(Self::create),
        owner: &raw mut sys::__this_module,
    };

    const OPS: &'static sys::proto_ops = &sys::proto_ops {
        family: P::FAMILY as c_int,
        owner: &raw mut sys::__this_module,
        release: Some(Self::release),
        bind: Some(Self::bind),
        connect: Some(Self::connect),
        socketpair: Some(sys::sock_no_socketpair),
        accept: Some(Self::accept),
        getname: Some(Self::getname),
        poll: Some(Self::poll),
        ioctl: Some(Self::ioctl),
        #[cfg(CONFIG_COMPAT)]
        compat_ioctl: Some(Self::ioctl),
        listen: Some(Self::listen),
        shutdown: Some(Self::shutdown),
        setsockopt: Some(Self::setsockopt),
        getsockopt_iter: Some(Self::getsockopt_iter),
        sendmsg: Some(Self::sendmsg),
        recvmsg: Some(Self::recvmsg),
        mmap: Some(sys::sock_no_mmap),
        // SAFETY: The other members are optional functions.
        ..unsafe { mem::zeroed() }
    };

    /// # Safety
    ///
    /// `raw` must have been through `populate`, and not be released during `'a`.
    unsafe fn parts<'a>(raw: *mut sys::socket) -> (&'a P, Socket<'a>) {
        // SAFETY: `populate` gave the socket a `struct sock`, and that a boxed `P`.
        unsafe {
            let sk = (*raw).sk;
            (&*(*sys::rxe_shim_sk_data(sk)).cast(), Socket(&*sk.cast()))
        }
    }

    /// Gives a new socket its `struct sock`, and the data that `make` returns.
    ///
    /// # Safety
    ///
    /// `net` must be active. `raw` must have no `struct sock`, and be known to no other task.
    unsafe fn populate(
        raw: *mut sys::socket,
        net: *mut sys::net,
        protocol: c_int,
        options: impl FnOnce(&Sock) -> sys::rxe_shim_sock_options,
        make: impl FnOnce(Socket<'_>) -> Result<Pin<KBox<P>>>,
    ) -> Result {
        // SAFETY: The caller vouches for both pointers.
        let sk = unsafe { sys::rxe_shim_sk_alloc(net, P::FAMILY.into(), protocol, raw) };
        // SAFETY: `Sock` is transparent, and the new socket has a reference.
        let sock = unsafe { sk.cast::<Sock>().as_ref() }.ok_or(ENOMEM)?;
        // SAFETY: Nobody else has the socket yet.
        unsafe { sys::rxe_shim_sk_set_options(sk, &options(sock)) };
        // SAFETY: `sk` is the socket's, and is not used afterwards.
        let data = make(Socket(sock)).inspect_err(|_| unsafe { Self::detach(raw) })?;
        // SAFETY: No method is called, and so the pointer is not read, until this has returned.
        unsafe { *sys::rxe_shim_sk_data(sk) = data.into_foreign() };
        Ok(())
    }

    /// # Safety
    ///
    /// `raw` must have a `struct sock`, for which no [`Socket`] is in use.
    unsafe fn detach(raw: *mut sys::socket) {
        // SAFETY: The socket owns one reference, which it gives up along with the pointer.
        unsafe {
            let sk = ptr::replace(&raw mut (*raw).sk, ptr::null_mut());
            sys::rxe_shim_sock_orphan(sk);
            sys::rxe_shim_sock_put(sk);
        }
    }

    unsafe extern "C" fn create(
        net: *mut sys::net,
        raw: *mut sys::socket,
        protocol: c_int,
        is_kernel: c_int,
    ) -> c_int {
        // SAFETY: The socket is being made, and is ours alone.
        let socket = unsafe { &mut *raw };
        // A socket of the kernel's would not keep its namespace alive.
        if is_kernel != 0 || socket.type_ as u32 != sys::SOCK_STREAM {
            return ESOCKTNOSUPPORT.to_errno();
        }
        socket.ops = Self::OPS;
        let size = c_int::from(P::BUFFER_KIB).wrapping_mul(1024);
        let options = |sock: &Sock| sys::rxe_shim_sock_options {
            receive_buffer: size,
            send_buffer: size,
            ..sock.raw_options()
        };
        let make = |socket: Socket<'_>| P::create(socket, protocol as u32);
        // SAFETY: The socket is new, and the caller holds the namespace.
        status(unsafe { Self::populate(raw, net, protocol, options, make) })
    }

    unsafe extern "C" fn accept(
        raw: *mut sys::socket,
        new: *mut sys::socket,
        arguments: *mut sys::proto_accept_arg,
    ) -> c_int {
        // SAFETY: The caller holds the listener and the arguments.
        let ((this, socket), flags) = unsafe { (Self::parts(raw), (*arguments).flags) };
        let nonblocking = flags as u32 & sys::O_NONBLOCK != 0;
        let make = |new: Socket<'_>| this.accept(socket, new, nonblocking);
        // SAFETY: The listener holds the namespace, and `new` is new and has our table.
        status(unsafe {
            let protocol = sys::rxe_shim_sk_protocol(socket.as_raw());
            let net = socket.namespace().as_raw();
            Self::populate(new, net, protocol, |_| socket.raw_options(), make)
        })
    }

    unsafe extern "C" fn release(raw: *mut sys::socket) -> c_int {
        // SAFETY: The socket is valid. It has no `struct sock` if `accept` has failed.
        let sk = unsafe { (*raw).sk };
        if !sk.is_null() {
            // SAFETY: `populate` has succeeded, and this is the last call for the socket.
            unsafe {
                let (this, socket) = Self::parts(raw);
                this.release(socket);
                drop(<Pin<KBox<P>>>::from_foreign(*sys::rxe_shim_sk_data(sk)));
                Self::detach(raw);
            }
        }
        0
    }

    unsafe extern "C" fn bind(
        raw: *mut sys::socket,
        name: *mut sys::sockaddr_unsized,
        length: c_int,
    ) -> c_int {
        // SAFETY: The caller holds the socket, and has copied the name into the kernel.
        let ((this, socket), address) = unsafe { (Self::parts(raw), address(name, length)) };
        status(address.and_then(|address| this.bind(socket, address.ok_or(EAFNOSUPPORT)?)))
    }

    unsafe extern "C" fn connect(
        raw: *mut sys::socket,
        name: *mut sys::sockaddr_unsized,
        length: c_int,
        flags: c_int,
    ) -> c_int {
        // SAFETY: The caller holds the socket, and has copied the name into the kernel.
        let ((this, socket), address) = unsafe { (Self::parts(raw), address(name, length)) };
        let nonblocking = flags as u32 & sys::O_NONBLOCK != 0;
        status(address.and_then(|address| this.connect(socket, address, nonblocking)))
    }

    unsafe extern "C" fn listen(raw: *mut sys::socket, backlog: c_int) -> c_int {
        // SAFETY: The caller holds the socket.
        let (this, socket) = unsafe { Self::parts(raw) };
        status(this.listen(socket, backlog as u32))
    }

    unsafe extern "C" fn shutdown(raw: *mut sys::socket, how: c_int) -> c_int {
        // SAFETY: The caller holds the socket.
        let (this, socket) = unsafe { Self::parts(raw) };
        let (read, write) = match how as u32 {
            sys::SHUT_RD => (true, false),
            sys::SHUT_WR => (false, true),
            sys::SHUT_RDWR => (true, true),
            _ => return EINVAL.to_errno(),
        };
        status(this.shutdown(socket, read, write))
    }

    unsafe extern "C" fn getname(
        raw: *mut sys::socket,
        to: *mut sys::sockaddr,
        peer: c_int,
    ) -> c_int {
        // SAFETY: The caller holds the socket.
        let (this, _) = unsafe { Self::parts(raw) };
        let name = match peer {
            0 => Name::Local,
            1 => Name::Peer,
            _ => Name::Caller,
        };
        from_result(|| {
            let (bytes, length) = this.name(name)?.to_raw();
            // SAFETY: `to` is a `sockaddr_storage`, and `length` is within `bytes`.
            unsafe { ptr::copy_nonoverlapping(bytes.0.as_ptr(), to.cast(), length) };
            Ok(length as c_int)
        })
    }

    unsafe extern "C" fn poll(
        file: *mut sys::file,
        raw: *mut sys::socket,
        table: *mut sys::poll_table_struct,
    ) -> sys::__poll_t {
        // SAFETY: The caller holds all three.
        let (this, socket) = unsafe {
            sys::rxe_shim_sock_poll_wait(file, raw, table);
            Self::parts(raw)
        };
        (this.poll(socket) | Events(sys::POLLERR).when(socket.has_error())).0
    }

    unsafe extern "C" fn ioctl(raw: *mut sys::socket, command: c_uint, to: c_ulong) -> c_int {
        // SAFETY: The caller holds the socket.
        let (this, _) = unsafe { Self::parts(raw) };
        let queue = match command {
            sys::FIONREAD => Queue::Unread,
            sys::TIOCOUTQ | sys::SIOCOUTQNSD => Queue::Unsent,
            _ => return ENOIOCTLCMD.to_errno(),
        };
        status(this.queued(queue).and_then(|count| {
            let count = c_int::try_from(count).unwrap_or(c_int::MAX).to_ne_bytes();
            let mut to = UserSlice::new(UserPtr::from_addr(to), count.len()).writer();
            to.write_slice(&count)
        }))
    }

    unsafe extern "C" fn setsockopt(
        raw: *mut sys::socket,
        level: c_int,
        name: c_int,
        from: sys::sockptr_t,
        length: c_uint,
    ) -> c_int {
        let mut value = [0; size_of::<c_int>()];
        if (length as usize) < value.len() {
            return EINVAL.to_errno();
        }
        let (to, size) = (value.as_mut_ptr().cast(), value.len());
        // SAFETY: The option has at least as many bytes as `value`.
        if unsafe { sys::rxe_shim_copy_from_sockptr(to, &from, size) } != 0 {
            return EFAULT.to_errno();
        }
        // SAFETY: The caller holds the socket.
        let (this, _) = unsafe { Self::parts(raw) };
        status(this.set_option(level as u32, name as u32, c_int::from_ne_bytes(value)))
    }

    unsafe extern "C" fn getsockopt_iter(
        raw: *mut sys::socket,
        level: c_int,
        name: c_int,
        option: *mut sys::sockopt_t,
    ) -> c_int {
        // SAFETY: The caller holds the socket, and lends the option, whose way out is a destination.
        let ((this, _), room) = unsafe {
            let room = Incoming::from_raw(&raw mut (*option).iter_out);
            (Self::parts(raw), room)
        };
        status(this.option(level as u32, name as u32, |value| {
            let length = value.len().min(room.remaining());
            // SAFETY: The caller lends the option, and `room` does not cover this field.
            unsafe { (*option).optlen = length as c_int };
            (room.write(value) == length).then_some(()).ok_or(EFAULT)
        }))
    }

    unsafe extern "C" fn sendmsg(
        raw: *mut sys::socket,
        message: *mut sys::msghdr,
        _: usize,
    ) -> c_int {
        // SAFETY: The caller holds the socket, and lends the message, whose iterator is a source.
        let ((this, socket), bytes, raw_flags) = unsafe {
            let bytes = Outgoing::from_raw(sys::rxe_shim_msg_iter(message));
            (Self::parts(raw), bytes, sys::rxe_shim_msg_flags(message))
        };
        if raw_flags & sys::MSG_OOB != 0 {
            return EOPNOTSUPP.to_errno();
        }
        let offered = bytes.remaining();
        match this.send(socket, bytes, flags(raw_flags)) {
            Ok(sent) => sent.min(offered) as c_int,
            // SAFETY: The socket is valid.
            Err(error) => unsafe {
                sys::sk_stream_error(socket.as_raw(), raw_flags as c_int, error.to_errno())
            },
        }
    }

    unsafe extern "C" fn recvmsg(
        raw: *mut sys::socket,
        message: *mut sys::msghdr,
        _: usize,
        raw_flags: c_int,
    ) -> c_int {
        // SAFETY: The caller holds the socket, and lends the message, whose iterator is a
        // destination.
        let ((this, socket), room) = unsafe {
            let room = Incoming::from_raw(sys::rxe_shim_msg_iter(message));
            (Self::parts(raw), room)
        };
        let (raw_flags, before) = (raw_flags as u32, room.remaining());
        from_result(|| match raw_flags {
            _ if raw_flags & sys::MSG_ERRQUEUE != 0 => Err(EAGAIN),
            _ if raw_flags & sys::MSG_OOB != 0 => Err(EINVAL),
            _ => {
                let received = this.receive(socket, room, flags(raw_flags))?;
                Ok(received.min(before.saturating_sub(room.remaining())) as c_int)
            }
        })
    }
}
