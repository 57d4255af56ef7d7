// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers for an upper-layer protocol: a consumer of reliable connections on RoCE devices.
//!
//! A module implements [`Client`] and keeps a [`Registration`]. A caller finds a [`Route`] with a
//! [`Resolver`], and a server hears a [`Request`] from a [`Listener`]. Either leads to a [`CmId`],
//! which connects a [`QueuePair`].
//!
//! Memory that the device may touch belongs to the queue pair for as long as it may, and no key or
//! address of ours is ever taken from the caller. Everything here holds its [`Device`], whose
//! removal waits for that to end. Making or dropping anything but a [`Buffer`] sleeps.
//!
//! As the core does, this takes it that a driver never fails to destroy a kernel user's object.
//!
//! C headers: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h),
//! [`include/rdma/ib_cm.h`](srctree/include/rdma/ib_cm.h),
//! [`include/rdma/rdma_cm.h`](srctree/include/rdma/rdma_cm.h)

mod buffer;
mod cm;
mod cq;
mod device;
mod listener;
mod qp;
mod region;
mod resolver;

pub use buffer::Buffer;
pub use cm::{Call, CmEvent, CmHandler, CmId};
pub use cq::CompletionHandler;
pub use device::{Client, Device, Domain, Registration};
pub use listener::{Listener, Refusal, Request, RequestHandler};
pub use qp::{Completion, QueuePair, Remote, Role};
pub use region::Region;
pub use resolver::{Query, Resolver, Route, RouteHandler};

use core::net::{IpAddr, Ipv6Addr};

/// Returns the address that a RoCE GID stands for.
fn ip_of(gid: &sys::ib_gid) -> IpAddr {
    // SAFETY: Every member of the union is plain bits.
    Ipv6Addr::from(unsafe { gid.raw }).to_canonical()
}
