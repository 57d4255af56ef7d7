// SPDX-License-Identifier: GPL-2.0

//! The memory of a ring, and how user space comes to map it.
//!
//! The core's `rdma_user_mmap_entry` does not fit: removing one sleeps and needs the context to be
//! alive, whereas the last reference to a ring may be dropped in softirq context a grace period
//! after its context has closed.

use crate::{context, object::errno};
use core::ptr::NonNull;
use kernel::{
    error::to_result,
    mm::virt::{flags, VmaNew},
    new_spinlock_irq,
    page::{page_align, PAGE_SHIFT, PAGE_SIZE},
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::{Arc, SpinLockIrq},
};
use zerocopy_derive::Immutable;

/// Where and how much of the uverbs file to map for a ring: `struct mminfo`.
#[derive(Clone, Copy, Default, IntoBytes, Immutable)]
#[repr(C)]
pub struct MmapInfo {
    offset: u64,
    size: u32,
    padding: u32,
}

/// Zeroed pages. A mapping takes its own reference to each, so they last until it is gone.
///
/// # Invariants
///
/// `base` is a `vmalloc` allocation of `size` bytes, which is a multiple of the page size.
struct Pages {
    base: NonNull<u8>,
    size: u32,
}

// SAFETY: Any thread may map or free `vmalloc` memory.
unsafe impl Send for Pages {}
// SAFETY: Shared access only reads the two fields.
unsafe impl Sync for Pages {}

impl Pages {
    fn new(size: usize) -> Result<Self> {
        let size = page_align(size).ok_or(EINVAL)?;
        let size = u32::try_from(size).map_err(|_| EINVAL)?;
        let gfp = sys::GFP_KERNEL_ACCOUNT | sys::__GFP_ZERO | sys::__GFP_NOWARN;
        // SAFETY: Any size may be asked for. Unlike `vmalloc_user`, this charges the caller.
        let base = unsafe { sys::rxe_shim_vmalloc(size as usize, gfp) };
        let base = NonNull::new(base.cast()).ok_or(ENOMEM)?;
        Ok(Self { base, size })
    }

    fn map(&self, vma: &VmaNew) -> Result {
        let len = vma.end().wrapping_sub(vma.start());
        if len > self.size as usize {
            return Err(EINVAL);
        }
        vma.set_dontexpand();
        vma.set_dontdump();
        vma.set_mixedmap();

        for n in 0..len / PAGE_SIZE {
            let offset = n.wrapping_mul(PAGE_SIZE);
            // SAFETY: The offset lies within both the allocation and the VMA, which is a mixed map
            // that is being set up under the mmap write lock.
            to_result(unsafe {
                let page = sys::vmalloc_to_page(self.base.add(offset).cast().as_ptr());
                sys::vm_insert_page(vma.as_ptr(), vma.start().wrapping_add(offset), page)
            })?;
        }
        Ok(())
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: The allocation is ours. In softirq context `vfree` defers the work.
        unsafe { sys::vfree(self.base.cast().as_ptr()) }
    }
}

struct Directory {
    by_offset: RBTree<u64, Arc<Pages>>,
    /// Offsets are never reused, so a stale one cannot name another ring.
    next_offset: u64,
}

/// The rings that one user context may map.
#[pin_data]
pub(crate) struct Offers {
    #[pin]
    directory: SpinLockIrq<Directory>,
}

impl Offers {
    pub(crate) fn new() -> Result<Arc<Self>> {
        let directory = Directory {
            by_offset: RBTree::new(),
            next_offset: PAGE_SIZE as u64,
        };
        Arc::pin_init(
            pin_init!(Self { directory <- new_spinlock_irq!(directory) }),
            GFP_KERNEL_ACCOUNT,
        )
    }
}

/// Memory that one context can map until this is dropped.
pub(super) struct Offer {
    offers: Arc<Offers>,
    pages: Arc<Pages>,
    offset: u64,
}

impl Offer {
    pub(super) fn new(offers: &Arc<Offers>, size: usize) -> Result<Self> {
        let pages = Arc::new(Pages::new(size)?, GFP_KERNEL_ACCOUNT)?;
        let node = RBTreeNodeReservation::new(GFP_KERNEL_ACCOUNT)?;

        let mut directory = offers.directory.lock();
        let offset = directory.next_offset;
        directory.next_offset = offset.checked_add(pages.size.into()).ok_or(ENOSPC)?;
        directory
            .by_offset
            .insert(node.into_node(offset, pages.clone()));
        Ok(Self {
            offers: offers.clone(),
            pages,
            offset,
        })
    }

    /// Returns the page-aligned start of at least as many bytes as were asked for.
    pub(super) fn memory(&self) -> NonNull<u8> {
        self.pages.base
    }

    pub(super) fn info(&self) -> MmapInfo {
        MmapInfo {
            offset: self.offset,
            size: self.pages.size,
            padding: 0,
        }
    }
}

impl Drop for Offer {
    fn drop(&mut self) {
        // `self.pages` keeps the memory from being freed under the lock.
        self.offers.directory.lock().by_offset.remove(&self.offset);
    }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::mmap`.
pub(crate) unsafe extern "C" fn mmap(
    context: *mut sys::ib_ucontext,
    vma: *mut sys::vm_area_struct,
) -> c_int {
    // SAFETY: The core keeps the context alive during the call, and the VMA is being set up.
    let (offers, page, vma) = unsafe {
        (
            context::offers(context),
            (*vma).vm_pgoff,
            VmaNew::from_raw(vma),
        )
    };
    errno(|| {
        if vma.flags() & flags::SHARED == 0 {
            return Err(EINVAL);
        }
        let offset = (page as u64).checked_mul(1 << PAGE_SHIFT).ok_or(EINVAL)?;
        let pages = offers.directory.lock().by_offset.get(&offset).cloned();
        pages.ok_or(EINVAL)?.map(vma)
    })
}
