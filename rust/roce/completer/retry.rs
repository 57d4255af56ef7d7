// SPDX-License-Identifier: GPL-2.0

//! When to send again, and when to give up.
//!
//! Two clocks run while a packet is unacknowledged. The probe fires after a few round trips, costs
//! no retry, and mends a lost tail quickly. The timeout is the one of the verbs, but backs off, so
//! that a peer in a stalled virtual machine is not taken for dead.

use crate::units::{ack_wait, doubled, rnr_wait, MILLISECOND};
use crate::{Attributes, Nanos, Psn};

/// The least wait before the first retry, as a `timeout` code: 67 ms. It doubles with each retry.
const FIRST_BACKOFF: u8 = 14;
/// The code at which the doubling ends: 1.07 s. Seven retries then last 5.3 s.
const LAST_BACKOFF: u8 = 18;

/// The wait before a probe while the round trip is unknown.
const INITIAL_PROBE: Nanos = 32 * MILLISECOND;
/// Below this, a late answer says more about the peer's scheduler than about the path.
const MIN_PROBE: Nanos = MILLISECOND;

/// The `rnr_retry` that never runs out.
const UNLIMITED: u8 = 7;

pub(super) enum Expiry {
    /// An answer is later than the round trip explains.
    Overdue,
    /// The acknowledgement timeout has passed.
    Timeout,
}

#[derive(Clone, Copy, Default)]
enum Clock {
    #[default]
    Stopped,
    Running {
        probe: Nanos,
        timeout: Nanos,
    },
    /// Waiting out an RNR NAK.
    Paused {
        until: Nanos,
    },
}

#[derive(Default)]
pub(super) struct RetryTimer {
    clock: Clock,
    /// Retries, RNR retries and probes since the last progress.
    retries: u8,
    rnr_retries: u8,
    probes: u8,
    round_trip: RoundTrip,
}

impl RetryTimer {
    #[inline]
    pub(super) fn deadline(&self) -> Option<Nanos> {
        match self.clock {
            Clock::Stopped => None,
            Clock::Running { probe, timeout } => Some(probe.min(timeout)),
            Clock::Paused { until } => Some(until),
        }
    }

    #[inline]
    pub(super) fn is_paused(&self) -> bool {
        matches!(self.clock, Clock::Paused { .. })
    }

    /// The retries and the RNR retries since the last progress.
    pub(super) fn spent(&self) -> (u8, u8) {
        (self.retries, self.rnr_retries)
    }

    pub(super) fn round_trip(&self) -> Option<Nanos> {
        self.round_trip.smoothed
    }

    /// A packet awaits an answer.
    #[inline]
    pub(super) fn sent(&mut self, now: Nanos, attributes: &Attributes, timed: Option<Psn>) {
        if let (Some(psn), None) = (timed, self.round_trip.sample) {
            self.round_trip.sample = Some((psn, now));
        }
        if matches!(self.clock, Clock::Stopped) {
            self.start(now, attributes);
        }
    }

    /// The peer has confirmed everything before `unacknowledged`.
    #[inline]
    pub(super) fn progressed(&mut self, now: Nanos, unacknowledged: Psn) {
        self.round_trip.measure(now, unacknowledged);
        self.clock = Clock::Stopped;
        self.retries = 0;
        self.rnr_retries = 0;
        self.probes = 0;
    }

    /// Stops waiting for an answer, but not for the end of a pause.
    pub(super) fn stop(&mut self) {
        if !self.is_paused() {
            self.clock = Clock::Stopped;
        }
    }

    /// The answer to a packet that is sent twice measures nothing.
    #[inline]
    pub(super) fn forget_sample(&mut self) {
        self.round_trip.sample = None;
    }

    /// Spends a retry, if one is left.
    pub(super) fn retry(&mut self, now: Nanos, attributes: &Attributes) -> bool {
        self.retries = self.retries.saturating_add(1);
        self.start(now, attributes);
        self.retries <= attributes.retry_count
    }

    /// Spends an RNR retry, if one is left, and starts the wait that `code` names.
    pub(super) fn pause(&mut self, now: Nanos, attributes: &Attributes, code: u8) -> bool {
        let until = now.saturating_add(rnr_wait(code));
        self.clock = Clock::Paused { until };
        // The peer lives.
        self.retries = 0;
        self.probes = 0;
        self.rnr_retries = self.rnr_retries.saturating_add(1);
        attributes.rnr_retry == UNLIMITED || self.rnr_retries <= attributes.rnr_retry
    }

    #[inline]
    pub(super) fn expire(&mut self, now: Nanos) -> Option<Expiry> {
        match self.clock {
            Clock::Paused { until } if now >= until => self.clock = Clock::Stopped,
            Clock::Running { timeout, .. } if now >= timeout => return Some(Expiry::Timeout),
            Clock::Running { probe, timeout } if now >= probe => {
                self.probes = self.probes.saturating_add(1);
                self.round_trip.back_off();
                let probe = self.next_probe(now);
                self.clock = Clock::Running { probe, timeout };
                return Some(Expiry::Overdue);
            }
            _ => {}
        }
        None
    }

    #[inline]
    fn start(&mut self, now: Nanos, attributes: &Attributes) {
        if attributes.timeout == 0 {
            return;
        }
        let longest = match attributes.timeout {
            ..=FIRST_BACKOFF => LAST_BACKOFF,
            // A user who has chosen a longer one hears within twice the time that it stands for.
            chosen => chosen.saturating_add(1).min(LAST_BACKOFF),
        };
        let backoff = FIRST_BACKOFF.saturating_add(self.retries).min(longest);
        let wait = ack_wait(attributes.timeout.max(backoff));
        self.clock = Clock::Running {
            probe: if attributes.allows_probes() {
                self.next_probe(now)
            } else {
                Nanos::MAX
            },
            timeout: now.saturating_add(wait),
        };
    }

    #[inline]
    fn next_probe(&self, now: Nanos) -> Nanos {
        now.saturating_add(doubled(self.round_trip.patience(), self.probes))
    }
}

/// An estimate of the round trip, after RFC 6298.
#[derive(Default)]
struct RoundTrip {
    /// The packet being timed, and when it left.
    sample: Option<(Psn, Nanos)>,
    smoothed: Option<Nanos>,
    deviation: Nanos,
}

impl RoundTrip {
    #[inline]
    fn measure(&mut self, now: Nanos, unacknowledged: Psn) {
        let Some((_, sent)) = self.sample.take_if(|(psn, _)| psn.precedes(unacknowledged)) else {
            return;
        };
        let taken = now.saturating_sub(sent);
        let smoothed = self.smoothed.unwrap_or(taken);
        self.deviation = blend::<4>(self.deviation, smoothed.abs_diff(taken));
        self.smoothed = Some(blend::<8>(smoothed, taken));
    }

    /// A path that has become slower gives no sample while every packet is probed for, so each
    /// probe widens the estimate, and samples narrow it again.
    fn back_off(&mut self) {
        self.deviation = (self.patience() / 4).min(INITIAL_PROBE * 8);
    }

    #[inline]
    fn patience(&self) -> Nanos {
        self.smoothed.map_or(INITIAL_PROBE, |smoothed| {
            let expected = smoothed.saturating_mul(2).max(MIN_PROBE);
            expected.saturating_add(self.deviation.saturating_mul(4))
        })
    }
}

/// Moves `average` by one `PARTS`th of the way towards `sample`.
#[inline]
fn blend<const PARTS: Nanos>(average: Nanos, sample: Nanos) -> Nanos {
    let part = |value: Nanos| value.checked_div(PARTS).unwrap_or(value);
    (average.saturating_sub(part(average))).saturating_add(part(sample))
}
