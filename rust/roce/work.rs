// SPDX-License-Identifier: GPL-2.0

//! Work requests and completions, as far as the transport needs to know them.

use crate::wire::{Atomic, Flush, Service, Trailer};
use crate::{Iova, Mtu, Qpn, Rkey};

/// The longest message, in bytes.
pub const MAX_MESSAGE: u32 = 1 << 31;

/// What a send work request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Operation {
    /// A SEND on a connection.
    Send(Trailer),
    /// A SEND to any queue pair. The address is the business of the [`Sink`](crate::Sink).
    Datagram {
        qpn: Qpn,
        qkey: u32,
        immediate: Option<u32>,
    },
    /// RDMA WRITE.
    Write {
        rkey: Rkey,
        iova: Iova,
        immediate: Option<u32>,
    },
    /// RDMA READ.
    Read { rkey: Rkey, iova: Iova },
    /// Compare-and-swap or fetch-and-add.
    Atomic {
        rkey: Rkey,
        iova: Iova,
        atomic: Atomic,
    },
    /// ATOMIC WRITE of the eight bytes as they are to lie in memory.
    AtomicWrite {
        rkey: Rkey,
        iova: Iova,
        value: [u8; 8],
    },
    /// FLUSH of as many bytes as the request is long.
    Flush {
        rkey: Rkey,
        iova: Iova,
        flush: Flush,
    },
    /// Registers a region or binds a window, with no packet.
    Grant,
    /// Invalidates a local key, with no packet. It waits for all earlier requests, which may need
    /// that key again.
    Revoke,
}

/// A send work request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendRequest {
    /// What to do.
    pub operation: Operation,
    /// The length of its buffer in bytes.
    pub length: u32,
    /// Whether it waits for the responses to earlier READs and atomics.
    pub fence: bool,
    /// Whether its receive completion is to wake the peer.
    pub solicited: bool,
}

impl SendRequest {
    /// How many PSNs it takes.
    #[inline]
    pub(crate) fn packets(&self, mtu: Mtu) -> u32 {
        match self.operation {
            Operation::Send(_) | Operation::Write { .. } | Operation::Read { .. } => {
                mtu.packets(self.length)
            }
            Operation::Grant | Operation::Revoke => 0,
            _ => 1,
        }
    }

    /// Whether only a response of its own completes it, and no plain ACK.
    #[inline]
    pub(crate) fn awaits_response(&self) -> bool {
        matches!(
            self.operation,
            Operation::Read { .. }
                | Operation::Atomic { .. }
                | Operation::AtomicWrite { .. }
                | Operation::Flush { .. }
        )
    }

    #[inline]
    pub(crate) fn suits(&self, service: Service) -> bool {
        match self.operation {
            Operation::Datagram { .. } => service == Service::Ud,
            Operation::Send(Trailer::Invalidate(_)) => service == Service::Rc,
            _ if self.awaits_response() => service == Service::Rc,
            _ => service != Service::Ud,
        }
    }
}

/// The kind of message that consumed a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// A SEND on a connection.
    Send,
    /// A SEND from the given datagram queue pair.
    Datagram(Qpn),
    /// An RDMA WRITE with immediate data.
    Write,
}

/// A successful receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    /// What arrived.
    pub arrival: Arrival,
    /// Its length in bytes; a datagram's includes the route header.
    pub length: u32,
    /// Its immediate data, or the key that it invalidated.
    pub trailer: Trailer,
    /// Whether the sender asked for a wake-up.
    pub solicited: bool,
}
