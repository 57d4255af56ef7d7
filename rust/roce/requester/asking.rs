// SPDX-License-Identifier: GPL-2.0

//! Which packets ask for an acknowledgement.
//!
//! An ACK costs as much as a small request. So in a stream of requests whose completion nobody
//! awaits, only some ask. If the stream ends on one that did not, its last packet is sent again.

use crate::units::MICROSECOND;
use crate::Nanos;

/// Messages that follow each other this closely are a stream.
const STREAM_GAP: Nanos = 200 * MICROSECOND;

#[derive(Default)]
pub(super) struct Asking {
    /// The packets sent since the last that asked.
    unasked: u32,
    /// A whole message is among them.
    has_deferred: bool,
    /// Until when the next message counts as part of a stream.
    streaming_until: Nanos,
}

impl Asking {
    #[inline]
    pub(super) fn unasked(&self) -> u32 {
        self.unasked
    }

    #[inline]
    pub(super) fn has_deferred(&self) -> bool {
        self.has_deferred
    }

    #[inline]
    pub(super) fn is_streaming(&self, now: Nanos) -> bool {
        now < self.streaming_until
    }

    /// `count` packets have been sent, of which the last `asked` or did not.
    #[inline]
    pub(super) fn sent(&mut self, now: Nanos, count: u32, asked: bool, ends_message: bool) {
        self.unasked = if asked {
            0
        } else {
            self.unasked.saturating_add(count)
        };
        self.has_deferred = !asked && (self.has_deferred || ends_message);
        self.streaming_until = now.saturating_add(STREAM_GAP);
    }

    /// Packets are to be sent again, and the one that asked may be among them.
    pub(super) fn withdrawn(&mut self) {
        self.unasked = self.unasked.max(1);
    }

    /// The peer has confirmed everything.
    #[inline]
    pub(super) fn settled(&mut self) {
        self.has_deferred = false;
    }
}
