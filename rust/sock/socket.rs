// SPDX-License-Identifier: GPL-2.0

//! The kernel's two halves of a socket.

use crate::{Namespace, Timeout};
use core::{
    ops::{BitOr, Deref},
    ptr::NonNull,
};
use kernel::{error::to_result, prelude::*, sync::aref::AlwaysRefCounted, types::Opaque};

/// What `poll()` reports.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Events(pub(crate) u32);

impl Events {
    /// Nothing.
    pub const NONE: Self = Self(0);
    /// Receiving or accepting would not block.
    pub const READABLE: Self = Self(sys::POLLIN | sys::POLLRDNORM);
    /// Sending would not block.
    pub const WRITABLE: Self = Self(sys::POLLOUT | sys::POLLWRNORM);
    /// Nothing more will arrive.
    pub const READ_HANGUP: Self = Self(sys::POLLRDHUP | Self::READABLE.0);
    /// Nothing more will move in either direction.
    pub const HANGUP: Self = Self(sys::POLLHUP | Self::WRITABLE.0);
    /// Every event, for a change of state.
    pub const ALL: Self = Self(Self::READ_HANGUP.0 | Self::HANGUP.0 | sys::POLLERR);

    /// Returns these events if `condition` holds, and otherwise none.
    #[inline]
    pub fn when(self, condition: bool) -> Self {
        Self(if condition { self.0 } else { 0 })
    }
}

impl BitOr for Events {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// The options at the level `SOL_SOCKET`, as they were at one moment.
pub struct Options {
    /// `SO_RCVTIMEO`.
    pub receive_timeout: Timeout,
    /// `SO_SNDTIMEO`.
    pub send_timeout: Timeout,
    /// `SO_LINGER`.
    pub linger: Option<Timeout>,
    /// `SO_RCVBUF`.
    pub receive_buffer: usize,
    /// `SO_SNDBUF`.
    pub send_buffer: usize,
    /// `SO_RCVLOWAT`.
    pub low_water: usize,
    /// `SO_BINDTOIFINDEX`, or zero.
    pub interface: u32,
    /// `SO_REUSEADDR`.
    pub reuse_address: bool,
    /// `SO_KEEPALIVE`.
    pub keep_alive: bool,
}

/// The half of a socket that can outlast its file. Its methods may be called in a softirq.
///
/// An `ARef<Sock>` keeps the namespace alive and the module loaded.
///
/// # Invariants
///
/// The wrapped `struct sock` comes from `rxe_shim_sk_alloc`, and has a reference.
#[repr(transparent)]
pub struct Sock(Opaque<sys::sock>);

// SAFETY: Any thread may drop the last reference to a `struct sock`.
unsafe impl Send for Sock {}

// SAFETY: The methods touch only what the network stack also touches without the socket's lock.
unsafe impl Sync for Sock {}

impl Sock {
    pub(crate) fn as_raw(&self) -> *mut sys::sock {
        self.0.get()
    }

    /// Returns the namespace in which the socket was made.
    pub fn namespace(&self) -> &Namespace {
        // SAFETY: `Namespace` is transparent, and a user's socket holds an active reference to it.
        unsafe { &*sys::rxe_shim_sock_net(self.as_raw()).cast() }
    }

    pub(crate) fn raw_options(&self) -> sys::rxe_shim_sock_options {
        let mut raw = Default::default();
        // SAFETY: The socket is valid by the type invariant.
        unsafe { sys::rxe_shim_sk_get_options(self.as_raw(), &mut raw) };
        raw
    }

    /// Returns the options.
    #[inline]
    pub fn options(&self) -> Options {
        let raw = self.raw_options();
        Options {
            receive_timeout: Timeout::from_jiffies(raw.receive_timeout),
            send_timeout: Timeout::from_jiffies(raw.send_timeout),
            linger: (raw.linger).then(|| Timeout::from_jiffies(raw.linger_time as c_long)),
            receive_buffer: raw.receive_buffer as usize,
            send_buffer: raw.send_buffer as usize,
            low_water: raw.low_water as usize,
            interface: raw.interface as u32,
            reuse_address: raw.reuse_address,
            keep_alive: raw.keep_alive,
        }
    }

    /// Sets what `SO_ACCEPTCONN` says.
    pub fn set_listening(&self, listening: bool) {
        // SAFETY: The socket is valid by the type invariant.
        unsafe { sys::rxe_shim_sk_set_listening(self.as_raw(), listening) };
    }

    /// Leaves an error for the next call, or for `SO_ERROR`.
    pub fn set_error(&self, error: Error) {
        // SAFETY: The socket is valid by the type invariant.
        unsafe { sys::rxe_shim_sk_set_err(self.as_raw(), error.to_errno().wrapping_neg()) };
    }

    /// Fails with the error that was left, once.
    pub fn take_error(&self) -> Result {
        // SAFETY: The socket is valid by the type invariant.
        to_result(unsafe { sys::rxe_shim_sock_error(self.as_raw()) })
    }

    pub(crate) fn has_error(&self) -> bool {
        // SAFETY: The socket is valid by the type invariant.
        unsafe { sys::rxe_shim_sk_err(self.as_raw()) != 0 }
    }

    /// Wakes the calls that wait, the pollers that want one of `events`, and the owner of `SIGIO`.
    #[inline]
    pub fn wake(&self, events: Events) {
        let band = match events.0 & sys::POLLIN {
            0 => sys::POLL_OUT,
            _ => sys::POLL_IN,
        };
        // SAFETY: The socket is valid by the type invariant.
        unsafe { sys::rxe_shim_sk_wake(self.as_raw(), events.0, band as c_int) };
    }
}

// SAFETY: A `struct sock` is not freed until its reference count has dropped to zero.
unsafe impl AlwaysRefCounted for Sock {
    fn inc_ref(&self) {
        // SAFETY: The socket is valid by the type invariant.
        unsafe { sys::rxe_shim_sock_hold(self.as_raw()) }
    }

    unsafe fn dec_ref(obj: NonNull<Self>) {
        // SAFETY: The caller gives up a reference that it owns.
        unsafe { sys::rxe_shim_sock_put(obj.as_ptr().cast()) }
    }
}

/// A socket for the length of one system call, in which the caller may [wait](Self::wait).
///
/// # Invariants
///
/// The [`Sock`] is not orphaned during `'a`, so it keeps its wait queue.
#[derive(Clone, Copy)]
pub struct Socket<'a>(pub(crate) &'a Sock);

impl Deref for Socket<'_> {
    type Target = Sock;

    #[inline]
    fn deref(&self) -> &Sock {
        self.0
    }
}
