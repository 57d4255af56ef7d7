// SPDX-License-Identifier: GPL-2.0

//! How user space comes to map a ring.
//!
//! The core's `rdma_user_mmap_entry` does not fit: removing one sleeps and needs the context to be
//! alive, whereas the last reference to a ring may be dropped in softirq context a grace period
//! after its context has closed.

use super::pages::Pages;
use crate::{context, object::errno};
use kernel::{
    mm::virt::{flags, VmaNew},
    new_spinlock_irq,
    page::{PAGE_SHIFT, PAGE_SIZE},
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
        directory.next_offset = offset.checked_add(pages.size().into()).ok_or(ENOSPC)?;
        directory
            .by_offset
            .insert(node.into_node(offset, pages.clone()));
        Ok(Self {
            offers: offers.clone(),
            pages,
            offset,
        })
    }

    pub(super) fn pages(&self) -> &Arc<Pages> {
        &self.pages
    }

    pub(super) fn info(&self) -> MmapInfo {
        MmapInfo {
            offset: self.offset,
            size: self.pages.size(),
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
