// SPDX-License-Identifier: GPL-2.0

//! Flat page tables.

use super::{
    charged, locate,
    span::{Map, Run, Traits},
    Fault, Span,
};
use kernel::prelude::*;

/// The longest run of at most `limit` bytes that starts `offset` bytes into the first of `pages`.
///
/// `offset` must be less than `page_size`.
#[inline]
pub(super) fn first_run(
    mut pages: impl Iterator<Item = usize>,
    page_size: usize,
    offset: usize,
    limit: usize,
) -> Option<Run> {
    let addr = pages.next()?.wrapping_add(offset);
    let mut len = page_size.wrapping_sub(offset);
    while len < limit && pages.next() == Some(addr.wrapping_add(len)) {
        len = len.wrapping_add(page_size);
    }
    Some(Run {
        addr,
        len: len.min(limit),
    })
}

/// The kernel addresses of equal-sized pages, and a range of bytes in them.
///
/// A position counts bytes from the start of the first page.
///
/// # Invariants
///
/// `shift < usize::BITS`, and the `length` positions from `first` lie within `pages`.
#[derive(Default)]
pub(super) struct PageList {
    pages: KVVec<usize>,
    shift: u32,
    first: usize,
    length: usize,
}

impl PageList {
    /// An empty list that can grow to `capacity` pages without allocating. Sleeps.
    pub(super) fn with_capacity(capacity: usize) -> Result<Self> {
        Ok(Self {
            pages: KVVec::with_capacity(capacity, charged())?,
            ..Self::default()
        })
    }

    pub(super) fn clear(&mut self) {
        self.pages.clear();
        (self.first, self.length) = (0, 0);
    }

    #[inline]
    pub(super) fn push(&mut self, page: usize) -> Result {
        self.pages.push_within_capacity(page).map_err(|_| ENOMEM)
    }

    /// Says that the pages have `page_size` bytes, and that the range is `length` bytes at `addr`,
    /// of which only the offset into its page counts.
    pub(super) fn set_range(&mut self, page_size: usize, addr: u64, length: u64) -> Result {
        if !page_size.is_power_of_two() {
            return Err(EINVAL);
        }
        let first = addr as usize & page_size.wrapping_sub(1);
        let length = usize::try_from(length)?;
        let mapped = self.pages.len().checked_mul(page_size).ok_or(EINVAL)?;
        locate(0, mapped, first as u64, length).map_err(|_| EINVAL)?;
        (self.shift, self.first, self.length) = (page_size.trailing_zeros(), first, length);
        Ok(())
    }

    /// Becomes a copy of `other`, without allocating.
    pub(super) fn copy_from(&mut self, other: &Self) -> Result {
        self.clear();
        other.pages.iter().try_for_each(|&page| self.push(page))?;
        (self.shift, self.first, self.length) = (other.shift, other.first, other.length);
        Ok(())
    }

    /// The longest run of at most `limit` bytes at `position`.
    #[inline]
    pub(super) fn run(&self, position: usize, limit: usize) -> Option<Run> {
        let page_size = 1usize.wrapping_shl(self.shift);
        let pages = self.pages.get(position.wrapping_shr(self.shift)..)?;
        let offset = position & page_size.wrapping_sub(1);
        first_run(pages.iter().copied(), page_size, offset, limit)
    }

    /// The `len` bytes at `offset` into the range.
    ///
    /// # Safety
    ///
    /// The range must be memory with these `traits` for as long as `self` is borrowed.
    #[inline]
    pub(super) unsafe fn span(
        &self,
        offset: u64,
        len: usize,
        traits: Traits,
    ) -> Result<Span<'_>, Fault> {
        let start = locate(self.first, self.length, offset, len)?;
        // SAFETY: The positions lie within the range, for which the caller vouches.
        Ok(unsafe { Span::new(Map::Pages(self), start, len, traits) })
    }
}
