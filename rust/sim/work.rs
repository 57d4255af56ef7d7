// SPDX-License-Identifier: GPL-2.0

//! Work requests, and the rings that hold them.

use crate::{iova, List, RKEY};
use roce::wire::{Atomic, Trailer};
use roce::{Operation, SendRequest, Status};

/// A send work request.
#[derive(Clone, Copy, Debug)]
pub struct Work {
    /// What it asks for.
    pub request: SendRequest,
    /// The offset of its buffer. One outside the memory is denied when it is first touched.
    pub at: usize,
    /// Whether its completion can wait, as if it were unsignalled.
    pub patient: bool,
    /// Why it cannot be parsed.
    pub malformed: Option<Status>,
    /// Why it cannot be begun, as with a bad local key.
    pub refused: Option<Status>,
}

impl Work {
    /// Any operation, on `length` bytes at `at`.
    pub fn new(operation: Operation, at: usize, length: u32) -> Self {
        Self {
            request: SendRequest {
                operation,
                length,
                fence: false,
                solicited: false,
            },
            at,
            patient: false,
            malformed: None,
            refused: None,
        }
    }

    /// A SEND.
    pub fn send(at: usize, length: u32) -> Self {
        Self::new(Operation::Send(Trailer::None), at, length)
    }

    /// A WRITE to the peer's offset `to`.
    pub fn write(at: usize, to: usize, length: u32) -> Self {
        let operation = Operation::Write {
            rkey: RKEY,
            iova: iova(to),
            immediate: None,
        };
        Self::new(operation, at, length)
    }

    /// A READ from the peer's offset `from`.
    pub fn read(at: usize, from: usize, length: u32) -> Self {
        let (rkey, iova) = (RKEY, iova(from));
        Self::new(Operation::Read { rkey, iova }, at, length)
    }

    /// An atomic operation on the peer's offset `word`.
    pub fn atomic(at: usize, word: usize, atomic: Atomic) -> Self {
        let (rkey, iova) = (RKEY, iova(word));
        Self::new(Operation::Atomic { rkey, iova, atomic }, at, 8)
    }

    /// An ATOMIC WRITE to the peer's offset `word`.
    pub fn atomic_write(word: usize, value: u64) -> Self {
        let (rkey, iova, value) = (RKEY, iova(word), value.to_ne_bytes());
        Self::new(Operation::AtomicWrite { rkey, iova, value }, 0, 8)
    }

    /// The same, behind a fence.
    pub fn fenced(mut self) -> Self {
        self.request.fence = true;
        self
    }
}

/// A receive work request.
#[derive(Clone, Copy, Debug)]
pub struct Receive {
    /// The offset of its buffer.
    pub at: usize,
    /// The size of its buffer, or why it cannot be parsed.
    pub capacity: Result<u32, Status>,
}

/// A work queue whose slots are used again and again.
pub struct Ring<T> {
    slots: List<Option<T>>,
    /// How many entries have ever been added, and removed.
    pub(crate) produced: usize,
    pub(crate) consumed: usize,
}

impl<T: Copy> Ring<T> {
    pub(crate) fn new(depth: usize) -> Self {
        Self {
            slots: (0..depth).map(|_| None).collect(),
            produced: 0,
            consumed: 0,
        }
    }

    /// Whether nothing is queued.
    pub fn is_empty(&self) -> bool {
        self.produced == self.consumed
    }

    /// Whether no slot is free.
    pub fn is_full(&self) -> bool {
        self.produced - self.consumed == self.slots.len()
    }

    /// Without `%`, whose panic objtool does not know never to return.
    fn slot(&self, number: usize) -> usize {
        number.checked_rem(self.slots.len()).unwrap_or(0)
    }

    pub(crate) fn push(&mut self, entry: T) -> crate::Check {
        crate::ensure!(!self.is_full());
        let slot = self.slot(self.produced);
        self.slots[slot] = Some(entry);
        self.produced += 1;
        Ok(())
    }

    pub(crate) fn get(&self, index: usize) -> Option<T> {
        let number = self.consumed + index;
        self.slots[self.slot(number)].filter(|_| number < self.produced)
    }

    pub(crate) fn pop(&mut self) -> Option<T> {
        self.get(0).inspect(|_| self.consumed += 1)
    }
}
