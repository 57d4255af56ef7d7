// SPDX-License-Identifier: GPL-2.0

//! User pages that stay where they are for the length of one transfer.

use kernel::{page::PAGE_SIZE, prelude::*};

/// A run of bytes in pinned pages. Dropping it sleeps.
///
/// # Invariants
///
/// Each of `pages` has a pin of ours, for writing if `is_writable`. `length` is not zero, `offset`
/// is less than a page, and the run ends in the last page.
pub struct Pinned {
    pages: KVec<*mut sys::page>,
    offset: usize,
    length: usize,
    is_writable: bool,
}

// SAFETY: Any thread may unpin a page.
unsafe impl Send for Pinned {}

impl Pinned {
    /// # Safety
    ///
    /// `iter` must be valid, start with `length` bytes of user memory, which is not zero, and be a
    /// destination if and only if `is_writable`.
    pub(crate) unsafe fn new(
        iter: *const sys::iov_iter,
        length: usize,
        max_pages: u32,
        is_writable: bool,
    ) -> Result<Self> {
        if max_pages == 0 {
            return Err(EINVAL);
        }
        let mut pages = KVec::with_capacity(max_pages as usize, GFP_KERNEL | __GFP_NOWARN)?;
        let (room, mut offset) = (pages.as_mut_ptr(), 0);
        // SAFETY: The caller vouches for `iter`, and there is room for `max_pages` pointers.
        let pinned = unsafe {
            sys::rxe_shim_iov_iter_peek_pages(iter, room, length, max_pages, &mut offset)
        };
        let Ok(length @ 1..) = usize::try_from(pinned) else {
            return Err(EFAULT);
        };
        // SAFETY: The call has stored each page that the run touches, and no more than fit.
        unsafe { pages.inc_len(offset.wrapping_add(length).div_ceil(PAGE_SIZE)) };
        // INVARIANT: Pages of user memory are extracted with a pin, in the iterator's direction.
        Ok(Self {
            pages,
            offset,
            length,
            is_writable,
        })
    }

    /// Returns the pages, in order.
    pub fn pages(&self) -> &[*mut sys::page] {
        &self.pages
    }

    /// Returns where the run starts in the first page.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Returns the number of bytes.
    pub fn length(&self) -> usize {
        self.length
    }

    /// Returns whether the pages may be written.
    pub fn is_writable(&self) -> bool {
        self.is_writable
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let (pages, count) = (self.pages.as_mut_ptr(), self.pages.len());
        // SAFETY: Each page has a pin of ours by the type invariant.
        unsafe { sys::unpin_user_pages_dirty_lock(pages, count, self.is_writable) };
    }
}
