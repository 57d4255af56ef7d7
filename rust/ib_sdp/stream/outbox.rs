// SPDX-License-Identifier: GPL-2.0

//! Bytes that have been accepted for sending, in the buffers in which they will leave.

use super::Segment;
use kernel::prelude::*;
use kext::Fifo;
use sdp::{Queued, DATA_HEAD};
use ulp::Buffer;

/// After so many partial segments with no read between them, a pause follows each, in which the
/// next gathers more writes. A lone request never waits.
const BURST: u8 = 4;

#[derive(PartialEq, Eq)]
enum Pause {
    None,
    Due,
    Timed,
}

/// What a sender may fill, outside the lock. It has to be [given back](Outbox::give_back).
pub(crate) struct Loan {
    /// `None` if the sender has to allocate the buffer.
    pub(crate) segment: Option<Segment>,
    /// The length of the longest message.
    pub(crate) limit: usize,
}

pub(crate) struct Outbox {
    full: Fifo<Segment>,
    /// The last segment, to which bytes can be added until it leaves.
    partial: Option<Segment>,
    spare: Fifo<Buffer>,
    capacity: u16,
    /// The buffers that are not full, partial, lent or in flight. They are allocated when needed.
    free: u16,
    burst: u8,
    pause: Pause,
    pub(super) limit: usize,
    pub(crate) unsent: usize,
}

impl Segment {
    /// Returns an empty one, with room for the header.
    pub(crate) fn outgoing(buffer: Buffer) -> Self {
        let range = DATA_HEAD..DATA_HEAD;
        Self { buffer, range }
    }
}

impl Outbox {
    pub(super) fn new(capacity: u16, limit: usize) -> Result<Self> {
        Ok(Self {
            full: Fifo::new(capacity.into())?,
            partial: None,
            spare: Fifo::new(capacity.into())?,
            capacity,
            free: capacity,
            burst: 0,
            pause: Pause::None,
            limit,
            unsent: 0,
        })
    }

    /// Returns whether enough is free to be worth waking a sender for.
    pub(super) fn is_roomy(&self) -> bool {
        self.free > self.capacity / 3
    }

    pub(crate) fn has_backlog(&self) -> bool {
        !self.full.is_empty()
    }

    pub(super) fn lend(&mut self) -> Option<Loan> {
        let mut segment = self.partial.take();
        if segment.is_none() {
            self.free = self.free.checked_sub(1)?;
            segment = self.spare.pop().map(Segment::outgoing);
        }
        let limit = self.limit;
        Some(Loan { segment, limit })
    }

    /// Ends a loan, in which `added` bytes were written.
    pub(crate) fn give_back(&mut self, loan: Loan, added: usize) {
        self.unsent = self.unsent.saturating_add(added);
        match loan.segment {
            None => self.free = self.free.saturating_add(1),
            Some(segment) if segment.range.is_empty() => self.recycle(segment.buffer),
            Some(segment) if segment.range.end < self.limit => self.partial = Some(segment),
            // There is a place for each buffer.
            Some(segment) => drop(self.full.push(segment)),
        }
    }

    pub(super) fn recycle(&mut self, buffer: Buffer) {
        self.free = self.free.saturating_add(1);
        // There is a place for each buffer.
        let _ = self.spare.push(buffer);
    }

    /// Says what there is to send. Unless it is urgent, a partial segment waits out a pause.
    pub(super) fn queued(&self, is_urgent: bool) -> Queued {
        let may_leave = is_urgent || self.pause == Pause::None;
        match (self.full.front()).or(self.partial.as_ref().filter(|_| may_leave)) {
            Some(segment) => Queued::Ready(segment.bytes().len() as u32),
            None if self.unsent > 0 => Queued::Held,
            None => Queued::Nothing,
        }
    }

    /// Takes the segment that [`queued`](Self::queued) has announced.
    pub(super) fn pop(&mut self) -> Option<Buffer> {
        let segment = self.full.pop().or_else(|| {
            self.burst = self.burst.saturating_add(1);
            if self.burst >= BURST && self.pause == Pause::None {
                self.pause = Pause::Due;
            }
            self.partial.take()
        })?;
        self.unsent = self.unsent.saturating_sub(segment.bytes().len());
        Some(segment.buffer)
    }

    /// Returns whether the caller has to time a pause, and then [`resume`](Self::resume).
    pub(crate) fn start_pause(&mut self) -> bool {
        let is_due = self.pause == Pause::Due;
        if is_due {
            self.pause = Pause::Timed;
        }
        is_due
    }

    pub(crate) fn resume(&mut self) {
        self.pause = Pause::None;
    }

    /// Takes note that the program has turned to reading, and may be waiting for an answer.
    pub(super) fn end_burst(&mut self) {
        self.burst = 0;
        self.resume();
    }
}
