// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers of the MAD layer, and the C interface of a connection manager.
//!
//! A module implements [`Provider`] on its per-device data, defines the interface with [`export!`],
//! and keeps a [`Registration`] for as long as it is loaded. This crate takes plain values from the
//! `cm` crate, and leaves every decision to the provider.
//!
//! C headers: [`include/rdma/ib_mad.h`](srctree/include/rdma/ib_mad.h),
//! [`include/rdma/ib_cm.h`](srctree/include/rdma/ib_cm.h)

#[doc(hidden)]
pub mod abi;
mod address;
mod client;
mod counters;
mod device;
mod id;
mod received;
mod send;
mod trace;

pub use address::Address;
pub use client::{Exported, Provider, Registration, Slot};
pub use counters::Tally;
pub use device::{Device, Port};
pub use id::{Id, GSI_QPN};
pub use received::{Received, SenderKey};
pub use send::{Need, Request};
