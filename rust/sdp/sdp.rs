// SPDX-License-Identifier: GPL-2.0

//! The Sockets Direct Protocol: a byte stream over one reliable queue pair.
//!
//! This crate does no I/O, reads no clock and holds no data. An [`Endpoint`] is one end of a
//! connection. Its owner keeps the buffers, passes on each message that arrives
//! ([`Endpoint::receive`]), and after every change sends what [`Endpoint::transmit`] gives it.

// Kbuild passes `no_std` by itself, and only cargo sets this feature.
#![cfg_attr(feature = "host", no_std)]
#![forbid(unsafe_code)]

mod bytes;
mod credits;
mod endpoint;
mod hello;
mod message;
mod sink;
mod source;

pub use credits::MIN_BUFFERS;
pub use endpoint::{Endpoint, Queued};
pub use hello::{service_id, Hello, Offer};
pub use message::{Advert, Body, Message, ADVERT_HEAD, DATA_HEAD};

/// The way in which a peer has broken the protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Violation {
    /// A message is too short or too long, or is not as long as it says.
    Length,
    /// A kind of message, a version or an offer that we cannot work with.
    Unsupported,
    /// A message is not the next one, or acknowledges one that was never sent.
    Sequence,
    /// A message was sent without the credit for it, or takes back credit that has been used.
    Credit,
    /// Bytes, or the end of the stream, came where the stream cannot have them.
    Order,
    /// An advert or a report describes bytes that cannot exist.
    Range,
}
