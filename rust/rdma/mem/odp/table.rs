// SPDX-License-Identifier: GPL-2.0

//! A sparse page table, indexed by the number of the user's page.

use super::width;
use crate::mem::{
    charged,
    pages::first_run,
    span::{Run, Traits},
};
use core::{mem, ops::Range};
use kernel::{
    page::{PAGE_MASK, PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
};

pub(super) const LEAF_PAGES: usize = 512;

/// With pages of 4 KiB, 128 MiB of leaves that map 64 GiB.
const MAX_LEAVES: usize = 1 << 15;

pub(super) const EVERY_PAGE: Range<usize> = 0..usize::MAX;

/// A page's kernel address with its traits in the low bits, or zero if it is absent.
#[derive(Clone, Copy, Default, PartialEq, Eq, Zeroable)]
#[repr(transparent)]
pub(super) struct Entry(usize);

impl Entry {
    const WRITABLE: usize = 1;
    const PERSISTENT: usize = 2;

    pub(super) fn new(addr: usize, traits: Traits) -> Self {
        let flag = |set, bit| if set { bit } else { 0 };
        Self(
            addr | flag(traits.writable, Self::WRITABLE)
                | flag(traits.persistent, Self::PERSISTENT),
        )
    }

    fn is_present(self) -> bool {
        self.0 != 0
    }

    pub(super) fn addr(self) -> usize {
        self.0 & PAGE_MASK
    }

    pub(super) fn traits(self) -> Traits {
        Traits {
            writable: self.0 & Self::WRITABLE != 0,
            persistent: self.0 & Self::PERSISTENT != 0,
        }
    }
}

pub(super) type Leaf = [Entry; LEAF_PAGES];

pub(super) fn new_leaf() -> Result<KBox<Leaf>> {
    KBox::init(pin_init::init_zeroed(), charged())
}

/// The memory for one more leaf, allocated ahead of the locks.
pub(super) struct Spare(RBTreeNodeReservation<usize, KBox<Leaf>>, KBox<Leaf>);

impl Spare {
    pub(super) fn new() -> Result<Self> {
        Ok(Self(RBTreeNodeReservation::new(charged())?, new_leaf()?))
    }
}

/// Cuts `pages` into parts that each lie within one leaf.
pub(super) fn parts(mut pages: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    core::iter::from_fn(move || {
        let end = (pages.start | (LEAF_PAGES - 1))
            .saturating_add(1)
            .min(pages.end);
        let part = mem::replace(&mut pages.start, end)..end;
        (!part.is_empty()).then_some(part)
    })
}

/// The key of the leaf that holds `part`, and the part's indices in it.
fn position(part: Range<usize>) -> (usize, Range<usize>) {
    let first = part.start % LEAF_PAGES;
    (
        part.start / LEAF_PAGES,
        first..first.wrapping_add(width(&part)),
    )
}

/// The leaves that have had a page since they were last emptied.
pub(in crate::mem) struct Table {
    leaves: RBTree<usize, KBox<Leaf>>,
    count: usize,
}

impl Table {
    pub(super) fn new() -> Self {
        Self {
            leaves: RBTree::new(),
            count: 0,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.count >= MAX_LEAVES
    }

    /// The longest run of at most `limit` bytes at the user's address `addr`, which is present.
    pub(in crate::mem) fn run(&self, addr: usize, limit: usize) -> Option<Run> {
        let page = addr >> PAGE_SHIFT;
        let leaf = self.leaves.get(&(page / LEAF_PAGES))?;
        let pages = leaf
            .get(page % LEAF_PAGES..)?
            .iter()
            .map(|entry| entry.addr());
        first_run(pages, PAGE_SIZE, addr % PAGE_SIZE, limit)
    }

    /// The traits that all of `pages` have, or `None` if one is absent.
    pub(super) fn common_traits(&self, pages: Range<usize>) -> Option<Traits> {
        let mut common = usize::MAX;
        for (key, indices) in parts(pages).map(position) {
            for entry in self.leaves.get(&key)?.get(indices)? {
                common &= entry.is_present().then_some(entry.0)?;
            }
        }
        Some(Entry(common).traits())
    }

    /// The first part of `pages` for which there is a leaf.
    pub(super) fn next_part(&self, pages: Range<usize>) -> Option<Range<usize>> {
        let cursor = self
            .leaves
            .cursor_lower_bound(&(pages.start / LEAF_PAGES))?;
        let leaf_start = cursor.current().0.wrapping_mul(LEAF_PAGES);
        parts(pages.start.max(leaf_start)..pages.end).next()
    }

    /// Adds `entries` for `part`, using up `spare` if that takes a new leaf.
    ///
    /// A page that is already there is the same page, or it would have been withdrawn. It keeps
    /// its traits, so that one that has been written is still dirtied.
    pub(super) fn add(&mut self, part: Range<usize>, entries: &Leaf, spare: &mut Option<Spare>) {
        let (key, indices) = position(part);
        let entries = entries.get(..width(&indices)).unwrap_or_default();
        if self.leaves.get(&key).is_none() && entries.iter().any(|entry| entry.is_present()) {
            if let Some(Spare(node, leaf)) = spare.take() {
                self.leaves.insert(node.into_node(key, leaf));
                self.count = self.count.wrapping_add(1);
            }
        }
        let slots = self
            .leaves
            .get_mut(&key)
            .and_then(|leaf| leaf.get_mut(indices));
        for (slot, entry) in slots.into_iter().flatten().zip(entries) {
            if slot.addr() == entry.addr() {
                slot.0 |= entry.0;
            } else if entry.is_present() {
                *slot = *entry;
            }
        }
    }

    /// Moves the entries of `part` to the front of `taken`.
    pub(super) fn take(&mut self, part: Range<usize>, taken: &mut Leaf) {
        let (key, indices) = position(part);
        let Some(leaf) = self.leaves.get_mut(&key) else {
            return;
        };
        for (slot, out) in leaf.get_mut(indices).into_iter().flatten().zip(taken) {
            *out = mem::take(slot);
        }
        if !leaf.iter().any(|entry| entry.is_present()) {
            self.leaves.remove_node(&key);
            self.count = self.count.wrapping_sub(1);
        }
    }
}
