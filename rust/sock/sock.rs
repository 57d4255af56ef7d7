// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for a family of stream sockets that have IP addresses.
//!
//! A module implements [`Protocol`] on its data for one socket, and keeps a [`Registration`] for as
//! long as it is loaded. The options at the level `SOL_SOCKET` are the kernel's business, and are
//! read through [`Sock::options`].
//!
//! C headers: [`include/linux/net.h`](srctree/include/linux/net.h),
//! [`include/net/sock.h`](srctree/include/net/sock.h)

mod address;
mod buffers;
mod family;
mod namespace;
mod ops;
mod pinned;
mod socket;
mod wait;

pub use address::Address;
pub use buffers::{Buffers, Incoming, Outgoing};
pub use family::{Flags, Name, Protocol, Queue, Registration};
pub use namespace::Namespace;
pub use pinned::Pinned;
pub use socket::{Events, Options, Sock, Socket};
pub use wait::{is_being_killed, is_exiting, Timeout};

/// The numbers of protocols, which are also the levels of their options, of those options,
/// and of the states that `TCP_INFO` reports.
pub mod numbers {
    pub use sys::{
        IPPROTO_IP, IPPROTO_IPV6, IPPROTO_TCP, IPV6_TCLASS, IPV6_V6ONLY, IP_TOS, TCP_CLOSE,
        TCP_CLOSE_WAIT, TCP_CORK, TCP_ESTABLISHED, TCP_FIN_WAIT2, TCP_INFO, TCP_KEEPCNT,
        TCP_KEEPIDLE, TCP_KEEPINTVL, TCP_LINGER2, TCP_LISTEN, TCP_MAXSEG, TCP_NODELAY,
        TCP_QUICKACK, TCP_SYNCNT, TCP_SYN_SENT,
    };
}
