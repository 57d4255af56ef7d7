// SPDX-License-Identifier: GPL-2.0

//! Bytes that wait in the buffers in which they arrived.

use core::ops::Range;
use kernel::prelude::*;
use kext::Fifo;
use ulp::Buffer;

/// A payload up to this long is moved to the end of the one before it, which frees its buffer.
const WORTH_MOVING: usize = 2048;

/// The part of a buffer that has bytes of the stream.
pub(crate) struct Segment {
    pub(crate) buffer: Buffer,
    pub(crate) range: Range<usize>,
}

impl Segment {
    pub(crate) fn bytes(&self) -> &[u8] {
        self.buffer.get(self.range.clone()).unwrap_or_default()
    }

    /// Returns the room after the bytes, up to `limit` in the buffer.
    pub(crate) fn room(&mut self, limit: usize) -> &mut [u8] {
        (self.buffer.get_mut(self.range.end..limit)).unwrap_or_default()
    }

    pub(crate) fn grow(&mut self, length: usize) {
        self.range.end = self.range.end.saturating_add(length);
    }

    pub(crate) fn consume(&mut self, length: usize) {
        self.range.start = self.range.start.saturating_add(length);
    }

    fn absorb(&mut self, bytes: &[u8]) -> Option<()> {
        let room = self.room(self.buffer.len()).get_mut(..bytes.len())?;
        room.iter_mut()
            .zip(bytes)
            .for_each(|(to, from)| *to = *from);
        self.grow(bytes.len());
        Some(())
    }
}

pub(crate) struct Inbox(pub(crate) Fifo<Segment>);

impl Inbox {
    pub(crate) fn new(buffers: u16) -> Result<Self> {
        Fifo::new(buffers.into()).map(Self)
    }

    /// Adds a segment, and gives its buffer back if that is not needed.
    pub(crate) fn append(&mut self, segment: Segment) -> Result<Option<Buffer>> {
        let bytes = segment.bytes();
        let last = self.0.back_mut().filter(|_| bytes.len() <= WORTH_MOVING);
        match last.and_then(|last| last.absorb(bytes)) {
            Some(()) => Ok(Some(segment.buffer)),
            None => self.0.push(segment).map(|()| None),
        }
    }
}
