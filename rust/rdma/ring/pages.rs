// SPDX-License-Identifier: GPL-2.0

//! The memory of a ring.

use core::ptr::{self, NonNull};
use kernel::{
    error::to_result,
    mm::virt::VmaNew,
    page::{page_align, PAGE_SIZE},
    prelude::*,
};

/// The largest ring that is looked for in the linear map, where it needs no page tables of its own.
const MAX_CONTIGUOUS: usize = 8 * PAGE_SIZE;

/// The start of a `vmalloc` area, which user space never maps. In softirq context `vfree` links the
/// area into a list through its first word, and a mapping can outlast its ring.
const PRIVATE: usize = PAGE_SIZE;

/// How many pages are mapped under one lock.
const MAP_BATCH: usize = 16;

/// Zeroed pages, charged to their user. A mapping takes its own reference to each, so they last
/// until it is gone.
///
/// # Invariants
///
/// `base` is the start of `size` bytes, which is a multiple of the page size. They come from
/// `alloc_pages_exact` if `is_contiguous`, and otherwise follow [`PRIVATE`] in a `vmalloc` area.
pub(super) struct Pages {
    base: NonNull<u8>,
    size: u32,
    is_contiguous: bool,
}

// SAFETY: Any thread may map or free the memory.
unsafe impl Send for Pages {}
// SAFETY: Shared access only reads the fields.
unsafe impl Sync for Pages {}

impl Pages {
    pub(super) fn new(size: usize) -> Result<Self> {
        let size = page_align(size).ok_or(EINVAL)?;
        let size = u32::try_from(size).map_err(|_| EINVAL)?;
        Self::contiguous(size).map_or_else(|| Self::scattered(size), Ok)
    }

    /// Takes a block if one is free. It is not worth reclaiming or compacting for.
    fn contiguous(size: u32) -> Option<Self> {
        let len = Some(size as usize).filter(|&len| len <= MAX_CONTIGUOUS)?;
        let gfp = sys::GFP_KERNEL_ACCOUNT & !sys::GFP_KERNEL | sys::__GFP_NOWARN;
        // SAFETY: Any size may be asked for.
        let base = NonNull::new(unsafe { sys::rxe_shim_alloc_pages_exact(len, gfp) })?;
        // `__GFP_ZERO` would also clear the rest of the block, which has been given back.
        // SAFETY: The pages are ours.
        unsafe { sys::rxe_shim_clear_pages(base.as_ptr(), (len / PAGE_SIZE) as c_uint) };
        Some(Self {
            base: base.cast(),
            size,
            is_contiguous: true,
        })
    }

    fn scattered(size: u32) -> Result<Self> {
        // A ring is in nobody's OOM score, so the killer would pick somebody else.
        let may_fail = 1 << sys::___GFP_RETRY_MAYFAIL_BIT;
        let gfp = sys::GFP_KERNEL_ACCOUNT | sys::__GFP_ZERO | sys::__GFP_NOWARN | may_fail;
        let len = (size as usize).checked_add(PRIVATE).ok_or(EINVAL)?;
        // SAFETY: Any size may be asked for. Unlike `vmalloc_user`, this charges the caller.
        let area = NonNull::new(unsafe { sys::rxe_shim_vmalloc(len, gfp) }).ok_or(ENOMEM)?;
        let base = area.as_ptr().wrapping_byte_add(PRIVATE);
        Ok(Self {
            base: NonNull::new(base.cast()).ok_or(ENOMEM)?,
            size,
            is_contiguous: false,
        })
    }

    /// Returns the page-aligned start of at least as many bytes as were asked for.
    #[inline]
    pub(super) fn base(&self) -> NonNull<u8> {
        self.base
    }

    pub(super) fn size(&self) -> u32 {
        self.size
    }

    /// # Safety
    ///
    /// `offset` must be less than the size.
    unsafe fn page_at(&self, offset: usize) -> *mut sys::page {
        // SAFETY: The address lies within the allocation, which is of the kind that the flag says.
        unsafe {
            let addr = self.base.add(offset).cast().as_ptr();
            if self.is_contiguous {
                sys::rxe_shim_virt_to_page(addr)
            } else {
                sys::vmalloc_to_page(addr)
            }
        }
    }

    pub(super) fn map(&self, vma: &VmaNew) -> Result {
        let len = vma.end().wrapping_sub(vma.start());
        if len > self.size as usize {
            return Err(EINVAL);
        }
        vma.set_dontexpand();
        vma.set_dontdump();
        vma.set_mixedmap();

        let mut offset = 0;
        while offset < len {
            let start = vma.start().wrapping_add(offset);
            let mut batch = [ptr::null_mut(); MAP_BATCH];
            let mut count = (len.wrapping_sub(offset) / PAGE_SIZE).clamp(1, MAP_BATCH);
            for page in batch.iter_mut().take(count) {
                // SAFETY: `offset < len`, which has been checked against the size.
                *page = unsafe { self.page_at(offset) };
                offset = offset.wrapping_add(PAGE_SIZE);
            }
            // SAFETY: There are `count` pages, and room for them in the VMA, which is a mixed map
            // that is being set up under the mmap write lock.
            to_result(unsafe {
                sys::vm_insert_pages(vma.as_ptr(), start, batch.as_mut_ptr(), &mut count)
            })?;
        }
        Ok(())
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        let base = self.base.cast::<c_void>().as_ptr();
        // SAFETY: The allocation is ours, and of the kind that the flag says. In softirq context
        // `vfree` defers the work.
        unsafe {
            if self.is_contiguous {
                sys::free_pages_exact(base, self.size as usize);
            } else {
                sys::vfree(base.byte_sub(PRIVATE));
            }
        }
    }
}
