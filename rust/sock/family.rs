// SPDX-License-Identifier: GPL-2.0

//! The interface of a protocol, and its registration.

use crate::{ops::Adapter, Address, Events, Incoming, Outgoing, Socket};
use kernel::{
    error::to_result,
    prelude::*,
    sync::atomic::{Atomic, Full, Release},
};

/// Whose address is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Name {
    /// Ours.
    Local,
    /// The peer's, if the socket is connected.
    Peer,
    /// The peer's, for `accept()`, which wants it even if the peer has gone.
    Caller,
}

/// Which bytes an ioctl counts.
#[derive(Clone, Copy)]
pub enum Queue {
    /// Those that can be received at once.
    Unread,
    /// Those that have not been sent.
    Unsent,
}

/// The flags of a call that sends or receives.
#[derive(Clone, Copy)]
pub struct Flags {
    /// `MSG_DONTWAIT`, or `O_NONBLOCK`.
    pub nonblocking: bool,
    /// `MSG_PEEK`.
    pub peek: bool,
    /// `MSG_WAITALL`.
    pub wait_all: bool,
    /// `MSG_TRUNC`: the bytes are to be thrown away.
    pub discard: bool,
}

/// A protocol's data for one stream socket. Methods may sleep, and run at the same time.
///
/// There is no urgent data and no error queue.
pub trait Protocol: Send + Sync + Sized + 'static {
    /// The number of the family.
    const FAMILY: u16;
    /// The default of `SO_SNDBUF` and `SO_RCVBUF`, in KiB.
    const BUFFER_KIB: u16;

    /// `socket()`.
    fn create(socket: Socket<'_>, protocol: u32) -> Result<Pin<KBox<Self>>>;

    /// The last `close()`. No other method is running or will.
    fn release(&self, socket: Socket<'_>);

    /// `bind()`.
    fn bind(&self, socket: Socket<'_>, address: Address) -> Result;

    /// `listen()`.
    fn listen(&self, socket: Socket<'_>, backlog: u32) -> Result;

    /// `accept()`. `new` has taken over the listener's [options](crate::Sock::options).
    fn accept(
        &self,
        socket: Socket<'_>,
        new: Socket<'_>,
        nonblocking: bool,
    ) -> Result<Pin<KBox<Self>>>;

    /// `connect()`, where no address is `AF_UNSPEC`.
    fn connect(&self, socket: Socket<'_>, address: Option<Address>, nonblocking: bool) -> Result;

    /// `shutdown()`.
    fn shutdown(&self, socket: Socket<'_>, read: bool, write: bool) -> Result;

    /// `getsockname()` and `getpeername()`.
    fn name(&self, name: Name) -> Result<Address>;

    /// Returns what holds now. An error that is waiting is added to it.
    fn poll(&self, socket: Socket<'_>) -> Events;

    /// Sends. `EPIPE` becomes the error that is waiting, or else raises `SIGPIPE`.
    fn send(&self, socket: Socket<'_>, bytes: &Outgoing, flags: Flags) -> Result<usize>;

    /// Receives.
    fn receive(&self, socket: Socket<'_>, room: &Incoming, flags: Flags) -> Result<usize>;

    /// `SIOCINQ`, `SIOCOUTQ` and `SIOCOUTQNSD`.
    fn queued(&self, queue: Queue) -> Result<usize>;

    /// `setsockopt()`, for any level but `SOL_SOCKET`. Every value is an integer.
    fn set_option(&self, level: u32, name: u32, value: i32) -> Result;

    /// `getsockopt()`, for any level but `SOL_SOCKET`. Calls `answer` with the value.
    fn option(&self, level: u32, name: u32, answer: impl FnOnce(&[u8]) -> Result) -> Result;
}

/// Whether the module's one `struct proto` is registered.
static TAKEN: Atomic<u32> = Atomic::new(0);

/// Lets user space make sockets of a family, until it is dropped. A module can have one.
///
/// Each socket keeps the module loaded.
pub struct Registration {
    family: Option<c_int>,
}

impl Registration {
    /// Registers `P`, under a name for `/proc/net/protocols`.
    pub fn new<P: Protocol>(name: &CStr) -> Result<Self> {
        TAKEN.cmpxchg(0, 1, Full).map_err(|_| EBUSY)?;
        // SAFETY: The `struct proto` is ours and is not registered, and the name is copied.
        to_result(unsafe { sys::rxe_shim_proto_register(name.as_char_ptr()) })
            .inspect_err(|_| TAKEN.store(0, Release))?;
        let mut this = Self { family: None };
        // SAFETY: The table is static.
        to_result(unsafe { sys::sock_register(Adapter::<P>::FAMILY) })?;
        this.family = Some(P::FAMILY.into());
        Ok(this)
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        if let Some(family) = self.family {
            // SAFETY: `new` registered this family.
            unsafe { sys::sock_unregister(family) };
        }
        // SAFETY: `new` registered it. It has no slab, so a socket that is left loses nothing.
        unsafe { sys::rxe_shim_proto_unregister() };
        TAKEN.store(0, Release);
    }
}
