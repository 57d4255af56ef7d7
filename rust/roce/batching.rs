// SPDX-License-Identifier: GPL-2.0

//! Notices a path that delivers single packets and no batches.
//!
//! A NIC that splits a batch without the IPv4 IDs we predicted breaks every ICRC but the first,
//! and a peer may drop all packets that have a UDP checksum, as those of a batch must.
//! Retransmissions leave singly, so the connection lives; this keeps it from crawling.

use crate::transport::Context;
use crate::units::MILLISECOND;
use crate::{Counter, Host, Nanos, Psn, Sent};

/// How many batches in a row must fail.
const STRIKES: u8 = 6;
/// How long batching stays off before one more batch is tried.
const SUSPENSION: Nanos = 30_000 * MILLISECOND;

/// Follows one batched packet at a time to its fate: it arrives, or has to be sent again.
#[derive(Default)]
pub(crate) struct BatchTrial {
    /// The second packet of a batch, not yet known to have arrived.
    witness: Option<Psn>,
    strikes: u8,
    suspended_until: Nanos,
}

impl BatchTrial {
    #[inline]
    pub(crate) fn allows_batches(&self, now: Nanos) -> bool {
        now >= self.suspended_until
    }

    #[inline]
    pub(crate) fn sent<H: Host>(&mut self, psn: Psn, how: Sent, cx: &mut Context<'_, H>) {
        match self.witness {
            None if how == Sent::Joined => self.witness = Some(psn),
            Some(witness) if witness == psn => self.strike(cx),
            _ => {}
        }
    }

    fn strike<H: Host>(&mut self, cx: &mut Context<'_, H>) {
        self.witness = None;
        self.strikes = self.strikes.saturating_add(1);
        if self.strikes >= STRIKES {
            self.suspended_until = cx.now.saturating_add(SUSPENSION);
            cx.host.count(Counter::BatchingSuspended);
        }
    }

    /// Everything before `psn` has arrived.
    #[inline]
    pub(crate) fn delivered(&mut self, psn: Psn) {
        if self.witness.is_some_and(|witness| witness.precedes(psn)) {
            self.witness = None;
            self.strikes = 0;
        }
    }

    /// What was sent is sent again, and so says nothing about batches.
    #[inline]
    pub(crate) fn abandon(&mut self) {
        self.witness = None;
    }

    /// The peer has everything before `psn`, and misses that.
    pub(crate) fn missed(&mut self, psn: Psn) {
        self.delivered(psn);
        // Whatever follows an earlier loss is sent again, whether it arrived or not. But a path may
        // drop a batch whole, from the packet before the witness on.
        self.witness = self.witness.filter(|&witness| witness.since(psn) <= 1);
    }
}
