// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers of the RDMA core, for a software RoCEv2 provider.
//!
//! A driver implements [`Driver`] on its per-device data, and one trait for each kind of verbs
//! object on a type of its own. It then keeps a [`Registration`] for as long as it is loaded.
//!
//! # Lifetimes
//!
//! The core frees an object as soon as its destructor returns, with no grace period, so the driver
//! never sees the core's structures. It gives the core a value to keep, borrows it in each verb,
//! and gets it back to destroy. Whatever timers, workers or other objects need belongs in an `Arc`
//! inside that value. The ways back to the core ([`DeviceHandle`], [`CqEvents`], [`QpEvents`] and
//! [`SrqEvents`]) go dead with their object.
//!
//! A creation that fails gets no call of `destroy`: dropping what was built so far has to undo it.
//!
//! # Contexts
//!
//! Verbs run concurrently, even on one object. Posting, polling, arming, staging a fast
//! registration and everything about address handles can happen in any context, interrupt handlers
//! included. All other verbs may sleep.
//!
//! C header: [`include/rdma/ib_verbs.h`](srctree/include/rdma/ib_verbs.h)

mod address;
mod ah;
mod context;
mod cq;
mod device;
mod events;
pub mod mem;
mod mr;
mod mw;
mod object;
mod pd;
mod post;
mod qp;
pub mod ring;
mod srq;
pub mod work;

pub use address::{AddressVector, Gid};
pub use ah::{AddressHandle, AhInit};
pub use context::Udata;
pub use cq::{Arm, CompletionQueue, CqInit};
pub use device::{
    AtomicScope, Capabilities, Capability, DeviceAttributes, DeviceHandle, Driver, DriverId,
    Identity, Mad, MadOutcome, Mtu, NewLink, OdpCapabilities, OdpOperation, OdpOperations,
    PortAttributes, Registration,
};
pub use events::{CqEvents, QpEvent, QpEvents, SrqEvents};
pub use mr::{MemoryRegion, MrKind, MrRequest};
pub use mw::{MemoryWindow, MwType};
pub use pd::{Advice, ProtectionDomain};
pub use post::{ReceiveList, SendList};
pub use qp::{
    Details, QpAttributes, QpChanges, QpInit, QpLimits, QpModify, QpOwner, QpState, QpType,
    QueuePair,
};
pub use srq::{SharedReceiveQueue, SrqAttributes, SrqChanges, SrqInit};
