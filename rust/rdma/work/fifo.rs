// SPDX-License-Identifier: GPL-2.0

//! A bounded queue that allocates only when it is made.

use crate::mem::charged;
use kernel::prelude::*;

/// The slot `steps` after `index` in a ring of `size`, for `index < size` and `steps <= size`.
#[inline]
pub(super) fn advance(index: usize, steps: usize, size: usize) -> usize {
    let index = index.wrapping_add(steps);
    index.checked_sub(size).unwrap_or(index)
}

/// A first-in, first-out queue of fixed capacity.
pub(super) struct Fifo<T> {
    slots: KVVec<Option<T>>,
    head: usize,
    len: usize,
}

impl<T> Fifo<T> {
    pub(super) fn new(capacity: usize) -> Result<Self> {
        let mut slots = KVVec::with_capacity(capacity, charged())?;
        for _ in 0..capacity {
            slots.push_within_capacity(None).map_err(|_| ENOMEM)?;
        }
        Ok(Self {
            slots,
            head: 0,
            len: 0,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn front(&self) -> Option<&T> {
        self.slots.get(self.head)?.as_ref()
    }

    /// Fails with `ENOMEM` when full.
    pub(super) fn push(&mut self, value: T) -> Result {
        let tail = advance(self.head, self.len, self.slots.len());
        let slot = self.slots.get_mut(tail).filter(|slot| slot.is_none());
        *slot.ok_or(ENOMEM)? = Some(value);
        self.len = self.len.wrapping_add(1);
        Ok(())
    }

    pub(super) fn pop(&mut self) -> Option<T> {
        let value = self.slots.get_mut(self.head)?.take()?;
        self.head = advance(self.head, 1, self.slots.len());
        self.len = self.len.wrapping_sub(1);
        Some(value)
    }
}
