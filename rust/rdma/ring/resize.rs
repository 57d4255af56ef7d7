// SPDX-License-Identifier: GPL-2.0

//! Moving the entries of a ring that is in use to another.

use super::{Consumer, Producer, Ring, CONSUMER, PRODUCER};
use core::{mem, ops::Range, ptr};
use kernel::{prelude::*, task::might_sleep};

/// The most that one step copies, in bytes.
const STEP: u32 = 32 << 10;

/// A move in progress.
///
/// User space decides how much there is to copy, and the old ring is behind a spin lock. So the
/// move goes in short steps, between which the lock is free and entries come and go.
#[derive(Default)]
pub struct Resize {
    /// The index of the oldest entry at the last step, in the old ring and in the new one.
    old_head: u32,
    new_head: u32,
    /// How many entries from there on are in the new ring.
    copied: u32,
    /// How many have been copied in all.
    spent: u32,
}

impl Resize {
    /// Calls `step`, which takes the lock and a step, until that is done or fails. Sleeps.
    pub fn run(mut step: impl FnMut(&mut Self) -> Result<bool>) -> Result {
        let mut resize = Self::default();
        while !step(&mut resize)? {
            might_sleep();
        }
        Ok(())
    }

    /// Copies some more of the `live` entries of `old`. If that was all, returns their new indices.
    fn step(&mut self, old: &Ring, live: Range<u32>, new: &Ring) -> Result<Option<Range<u32>>> {
        let count = old.distance(live.start, live.end);
        if count > new.mask || new.slot_shift != old.slot_shift {
            return Err(EINVAL);
        }
        let gone = old.distance(self.old_head, live.start).min(self.copied);
        self.old_head = live.start;
        self.new_head = new.step(self.new_head, gone);
        let from = self.copied.wrapping_sub(gone).min(count);
        let most = STEP.wrapping_shr(old.slot_shift).max(1);
        self.copied = from.saturating_add(most).min(count);

        // Only a user who works the ring while resizing it can have more copied than it holds.
        self.spent = self.spent.saturating_add(self.copied.wrapping_sub(from));
        if self.spent > old.mask {
            return Err(EBUSY);
        }
        for n in from..self.copied {
            let source = old.slot(old.step(self.old_head, n));
            let target = new.slot(new.step(self.new_head, n));
            // SAFETY: Both are whole slots of the same size. Nothing looks at the bytes, so a race
            // can only garble the entry.
            unsafe { ptr::copy(source, target, new.slot_size()) };
        }
        if self.copied < count {
            return Ok(None);
        }
        let tail = new.step(self.new_head, count);
        new.publish::<CONSUMER>(self.new_head);
        new.publish::<PRODUCER>(tail);
        Ok(Some(self.new_head..tail))
    }
}

impl Consumer {
    /// Takes a step of copying the unconsumed entries into `new`. After the last, for which it
    /// returns `true`, the two rings have changed places.
    ///
    /// Fails with `EINVAL`, leaving `self` as it is, if they do not fit or the slots differ in size.
    pub fn resize(&mut self, new: &mut Self, resize: &mut Resize) -> Result<bool> {
        let live = self.index..self.ring.peer_index::<PRODUCER>();
        let Some(moved) = resize.step(&self.ring, live, &new.ring)? else {
            return Ok(false);
        };
        new.index = moved.start;
        mem::swap(self, new);
        Ok(true)
    }
}

impl Producer {
    /// As [`Consumer::resize`], for the unread entries.
    pub fn resize(&mut self, new: &mut Self, resize: &mut Resize) -> Result<bool> {
        let live = self.ring.peer_index::<CONSUMER>()..self.index;
        let Some(moved) = resize.step(&self.ring, live, &new.ring)? else {
            return Ok(false);
        };
        new.index = moved.end;
        mem::swap(self, new);
        Ok(true)
    }
}
