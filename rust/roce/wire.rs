// SPDX-License-Identifier: GPL-2.0

//! The packets of RoCEv2, from the base transport header to the invariant CRC.
//!
//! A [`Header`] is the parsed value of all transport headers. [`decode`] and [`Frame`] convert
//! between it and the payload of a UDP datagram.

mod decode;
mod encode;
mod icrc;
mod opcode;

pub use decode::{decode, destination, Glimpse};
pub use encode::Frame;
pub use icrc::Crc32;

use crate::{Iova, Psn, Qpn, Rights, Rkey};

/// The UDP destination port of RoCEv2.
pub const UDP_PORT: u16 = 4791;
/// The length of the base transport header.
pub const BTH_LEN: usize = 12;
/// The length of the route header at the start of a datagram's receive buffer.
pub const GRH_LEN: usize = 40;
/// The most that IPv6, UDP, the transport headers and the ICRC add to a full payload.
pub const MAX_OVERHEAD: u32 = 40 + 8 + 12 + 16 + 4;
/// The key of the default partition, the only one in RoCE.
pub const DEFAULT_PKEY: u16 = 0xffff;

const ICRC_LEN: usize = 4;

/// A transport service.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    /// Reliable connection.
    Rc,
    /// Unreliable connection.
    Uc,
    /// Unreliable datagram.
    Ud,
}

/// The place of a packet in its message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// No packet comes before it.
    pub first: bool,
    /// No packet comes after it.
    pub last: bool,
}

impl Position {
    /// The first of several.
    pub const FIRST: Self = Self::new(true, false);
    /// Between two others.
    pub const MIDDLE: Self = Self::new(false, false);
    /// The last of several.
    pub const LAST: Self = Self::new(false, true);
    /// A whole message.
    pub const ONLY: Self = Self::new(true, true);

    #[inline]
    pub(crate) const fn new(first: bool, last: bool) -> Self {
        Self { first, last }
    }
}

/// What the last packet of a message carries beside its payload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trailer {
    /// Nothing.
    None,
    /// Immediate data, as a number in host order.
    Immediate(u32),
    /// A key for the responder to invalidate.
    Invalidate(Rkey),
}

impl From<Option<u32>> for Trailer {
    #[inline]
    fn from(immediate: Option<u32>) -> Self {
        immediate.map_or(Self::None, Self::Immediate)
    }
}

/// A range of the responder's memory: the RDMA extended transport header.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Reth {
    pub iova: Iova,
    pub rkey: Rkey,
    pub length: u32,
}

impl Reth {
    /// What remains after the first `bytes`.
    #[inline]
    pub fn skip(self, bytes: u32) -> Self {
        Self {
            iova: self.iova.after(bytes),
            rkey: self.rkey,
            length: self.length.saturating_sub(bytes),
        }
    }
}

/// An operation on a 64-bit word that returns the word's original value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Atomic {
    CompareSwap { compare: u64, swap: u64 },
    FetchAdd(u64),
}

/// What a FLUSH asks for: its extended transport header.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flush {
    /// Make earlier writes visible to every reader.
    pub global: bool,
    /// Make earlier writes survive a loss of power.
    pub persistent: bool,
    /// Flush the whole region, whatever the range says.
    pub whole_region: bool,
}

impl Flush {
    /// The rights that it needs.
    #[inline]
    pub fn rights(self) -> Rights {
        Rights::NONE
            .with(Rights::FLUSH_GLOBAL, self.global)
            .with(Rights::FLUSH_PERSISTENT, self.persistent)
    }
}

/// A packet from a requester.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Request {
    /// Only the last packet has a trailer.
    Send {
        position: Position,
        trailer: Trailer,
    },
    Datagram {
        qkey: u32,
        source: Qpn,
        immediate: Option<u32>,
    },
    /// The first packet has the `target`, and only the last has immediate data.
    Write {
        target: Option<Reth>,
        last: bool,
        immediate: Option<u32>,
    },
    Read(Reth),
    Atomic {
        rkey: Rkey,
        iova: Iova,
        atomic: Atomic,
    },
    AtomicWrite {
        target: Reth,
        value: [u8; 8],
    },
    Flush {
        range: Reth,
        flush: Flush,
    },
}

/// Why a responder refuses a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Nak {
    /// No receive is posted: try again after the wait that this code names.
    ReceiverNotReady(u8),
    /// A packet is missing.
    Sequence,
    /// The request makes no sense.
    InvalidRequest,
    /// The remote key does not grant it.
    RemoteAccess,
    /// The responder itself has failed.
    RemoteOperation,
}

/// A packet from a responder. `msn` counts the messages that it has completed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Response {
    Ack {
        msn: u32,
    },
    Nak {
        msn: u32,
        nak: Nak,
    },
    /// Answers ATOMIC WRITE and FLUSH too, with no payload. A middle packet has no `msn`: it is 0.
    Read {
        msn: u32,
        position: Position,
    },
    Atomic {
        msn: u32,
        original: u64,
    },
}

/// The opcode and extended headers of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Body {
    Request(Request),
    Response(Response),
    /// A CNP: packets of ours have met congestion on their way to the peer.
    CongestionNotice,
}

/// All transport headers of a packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// The service that the opcode belongs to.
    pub service: Service,
    /// The queue pair that it is for.
    pub destination: Qpn,
    /// Its sequence number.
    pub psn: Psn,
    /// The receive completion is to wake the application.
    pub solicited: bool,
    /// The requester wants an acknowledgement.
    pub ack_request: bool,
    /// The rest.
    pub body: Body,
}
