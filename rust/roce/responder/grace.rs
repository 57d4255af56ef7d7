// SPDX-License-Identifier: GPL-2.0

//! Letting a request wait a moment for a receive, when an RNR NAK would cost far more.
//!
//! rdma_cm's default NAK stops the sender for 655 ms, though most receives are late only by one
//! turn of the scheduler. A waiting request holds up every packet behind it, the answers to our own
//! requests among them, so the waits are rationed in sum and not one by one.

use crate::units::{ack_wait, rnr_wait, MICROSECOND, MILLISECOND};
use crate::{Attributes, Nanos};

/// How often to look for a receive, since user space posts one without notice.
const INTERVAL: Nanos = 200 * MICROSECOND;
const LONGEST: Nanos = 16 * MILLISECOND;

#[derive(Default)]
pub(crate) struct Grace {
    /// When a request was last told to wait, until that wait has been charged.
    since: Option<Nanos>,
    /// When the waits so far will have been made up for, by as much time without one.
    repaid: Nanos,
}

impl Grace {
    /// Whether a request that has found no receive is to be offered again by the deadline.
    pub(super) fn allows(&mut self, now: Nanos, attributes: &Attributes) -> bool {
        self.charge(now);
        let is_allowed = self.repaid.max(now).saturating_add(INTERVAL)
            <= now.saturating_add(Self::limit(attributes));
        self.since = is_allowed.then_some(now);
        is_allowed
    }

    #[inline]
    pub(crate) fn deadline(&self) -> Option<Nanos> {
        self.since.map(|since| since.saturating_add(INTERVAL))
    }

    /// Ends the wait of a request that has not come back.
    #[inline]
    pub(crate) fn expire(&mut self, now: Nanos) {
        if self.deadline().is_some_and(|deadline| now >= deadline) {
            self.charge(now);
        }
    }

    fn charge(&mut self, now: Nanos) {
        if let Some(since) = self.since.take() {
            let waited = now.saturating_sub(since);
            self.repaid = (self.repaid.max(since)).saturating_add(waited.saturating_mul(2));
        }
    }

    /// The peer's timeout is not known, but both ends usually have the same.
    fn limit(attributes: &Attributes) -> Nanos {
        let limit = LONGEST.min(rnr_wait(attributes.min_rnr_timer) / 8);
        match attributes.timeout {
            0 => limit,
            code => limit.min(ack_wait(code) / 4),
        }
    }
}
