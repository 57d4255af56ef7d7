// SPDX-License-Identifier: GPL-2.0

//! A bounded queue that allocates only when it is made.

use kernel::prelude::*;

/// The slot `steps` after `index` in a ring of `size`, for `index < size` and `steps <= size`.
#[inline]
pub fn advance(index: usize, steps: usize, size: usize) -> usize {
    let index = index.wrapping_add(steps);
    index.checked_sub(size).unwrap_or(index)
}

/// A first-in, first-out queue of fixed capacity.
pub struct Fifo<T> {
    slots: KVVec<Option<T>>,
    head: usize,
    len: usize,
}

impl<T> Fifo<T> {
    /// Makes an empty queue, at the calling task's expense. Sleeps.
    pub fn new(capacity: usize) -> Result<Self> {
        let mut slots = KVVec::with_capacity(capacity, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?;
        for _ in 0..capacity {
            slots.push_within_capacity(None).map_err(|_| ENOMEM)?;
        }
        Ok(Self {
            slots,
            head: 0,
            len: 0,
        })
    }

    /// Returns the number of values.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns whether there is none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Returns whether there is no room for another.
    pub fn is_full(&self) -> bool {
        self.len == self.slots.len()
    }

    /// Returns the values, from the oldest on.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len).filter_map(|steps| {
            let index = advance(self.head, steps, self.slots.len());
            self.slots.get(index)?.as_ref()
        })
    }

    /// Returns the newest value.
    pub fn back_mut(&mut self) -> Option<&mut T> {
        let last = advance(self.head, self.len.checked_sub(1)?, self.slots.len());
        self.slots.get_mut(last)?.as_mut()
    }

    /// Returns the oldest value.
    pub fn front_mut(&mut self) -> Option<&mut T> {
        self.slots.get_mut(self.head)?.as_mut()
    }

    /// Returns the oldest value.
    pub fn front(&self) -> Option<&T> {
        self.slots.get(self.head)?.as_ref()
    }

    /// Adds a value. Fails with `ENOMEM` when full.
    pub fn push(&mut self, value: T) -> Result {
        let tail = advance(self.head, self.len, self.slots.len());
        let slot = self.slots.get_mut(tail).filter(|slot| slot.is_none());
        *slot.ok_or(ENOMEM)? = Some(value);
        self.len = self.len.wrapping_add(1);
        Ok(())
    }

    /// Removes the oldest value.
    pub fn pop(&mut self) -> Option<T> {
        let value = self.slots.get_mut(self.head)?.take()?;
        self.head = advance(self.head, 1, self.slots.len());
        self.len = self.len.wrapping_sub(1);
        Some(value)
    }
}
