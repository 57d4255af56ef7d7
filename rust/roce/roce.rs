// SPDX-License-Identifier: GPL-2.0

//! The RoCEv2 transport: wire formats, requester, completer and responder.
//!
//! This crate does no I/O, reads no clock and allocates nothing. A [`Transport`] is one queue
//! pair's protocol state. Its owner feeds it packets with [`Transport::receive`], lets it speak
//! with [`Transport::transmit`], and calls that again at [`Transport::deadline`]. Queues and memory
//! are reached through [`Host`], the network through [`Sink`].

// Kbuild passes `no_std` by itself, and only cargo sets this feature.
#![cfg_attr(feature = "host", no_std)]
#![forbid(unsafe_code)]

mod attributes;
mod batching;
mod completer;
mod congestion;
mod ecn;
mod failure;
mod host;
mod requester;
mod responder;
mod snapshot;
mod transport;
mod units;
pub mod wire;
mod work;

pub use attributes::{Attributes, Identity, Receives, Rights, State};
pub use failure::{Discard, Event, Fault, Reason, Rejected, Status};
pub use host::{Buffer, Counter, Host, Memory, Outgoing, Payload, Queues, SendError, Sent, Sink};
pub use responder::Reply;
pub use snapshot::Snapshot;
pub use transport::{Progress, Transport};
pub use units::{Iova, Mtu, Nanos, Psn, Qpn, Rkey};
pub use work::{Arrival, Operation, Received, SendRequest, MAX_MESSAGE};
