// SPDX-License-Identifier: GPL-2.0

//! What the verbs say about a queue pair.

use crate::wire::Service;
use crate::{Mtu, Qpn};

/// The state of a queue pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// Just created, or wiped.
    #[default]
    Reset,
    /// Receives may be posted.
    Init,
    /// Ready to receive.
    Rtr,
    /// Ready to send.
    Rts,
    /// Send queue drain: requests already begun finish, and no other begins.
    Sqd,
    /// Send queue error: an unreliable queue pair flushes its sends and still receives.
    Sqe,
    /// Both queues are flushed.
    Error,
}

impl State {
    /// Whether packets are taken in this state.
    #[inline]
    pub fn receives(self) -> bool {
        matches!(self, Self::Rtr | Self::Rts | Self::Sqd | Self::Sqe)
    }
}

/// Where a queue pair's receives come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Receives {
    /// Its own queue, whose poster calls [`transmit`](crate::Transport::transmit) when in error.
    Announced,
    /// Its own queue, where they appear without notice.
    Silent,
    /// A shared receive queue, which outlives this queue pair's errors.
    Shared,
}

/// What is fixed when a queue pair is created.
#[derive(Clone, Copy, Debug)]
pub struct Identity {
    /// Its number.
    pub qpn: Qpn,
    /// Its transport service.
    pub service: Service,
    /// The source of its receives.
    pub receives: Receives,
}

/// Things that a peer may do to memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rights(u8);

impl Rights {
    /// Nothing.
    pub const NONE: Self = Self(0);
    /// RDMA READ.
    pub const READ: Self = Self(1);
    /// RDMA WRITE and ATOMIC WRITE.
    pub const WRITE: Self = Self(2);
    /// Compare-and-swap and fetch-and-add.
    pub const ATOMIC: Self = Self(4);
    /// FLUSH to global visibility.
    pub const FLUSH_GLOBAL: Self = Self(8);
    /// FLUSH to persistence.
    pub const FLUSH_PERSISTENT: Self = Self(16);

    /// These rights, and `other` too if `granted`.
    #[inline]
    pub const fn with(self, other: Self, granted: bool) -> Self {
        Self(if granted { self.0 | other.0 } else { self.0 })
    }

    /// Whether all of `other` is among these.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// What modifying a queue pair can change, apart from its state and PSNs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes {
    /// The other end of a connection.
    pub peer: Qpn,
    /// The path MTU; for datagrams, the port's.
    pub mtu: Mtu,
    /// The key that a datagram must carry to be received.
    pub qkey: u32,
    /// The operations that the responder serves.
    pub rights: Rights,
    /// The wait for an acknowledgement is at least 4.096 us * 2^`timeout`; 0 waits for ever.
    pub timeout: u8,
    /// How often a request is tried again without progress.
    pub retry_count: u8,
    /// How often a request is tried again after an RNR NAK; 7 has no limit.
    pub rnr_retry: u8,
    /// The code for the wait that our RNR NAKs ask for.
    pub min_rnr_timer: u8,
    /// How many READ, atomic and FLUSH requests may await their responses.
    pub max_rd_atomic: u8,
}

impl Attributes {
    /// Whether a packet may be sent again before its timeout.
    #[inline]
    pub(crate) fn allows_probes(&self) -> bool {
        self.timeout > 0 && self.retry_count > 0
    }
}
