// SPDX-License-Identifier: GPL-2.0

//! What a queue pair shows to somebody who looks for the cause of trouble.

use crate::{Nanos, Psn};

/// Where the requester stands. Beyond the first two, the fields mean something only if it is
/// reliable. They start afresh when the queue pair fails.
#[derive(Clone, Copy, Debug)]
pub struct Snapshot {
    /// The PSN of the next packet, which steps back for a retry.
    pub next: Psn,
    /// How many send requests have been begun and have not completed.
    pub outstanding: usize,
    /// The first PSN that the peer has not confirmed.
    pub unacknowledged: Psn,
    /// How many packets may be unacknowledged.
    pub window: u32,
    /// The smoothed round trip, once one has been measured.
    pub round_trip: Option<Nanos>,
    /// The retries spent since the peer last confirmed a packet.
    pub retries: u8,
    /// The RNR retries spent since then.
    pub rnr_retries: u8,
}
