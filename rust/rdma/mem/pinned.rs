// SPDX-License-Identifier: GPL-2.0

//! Pinned user memory.

use super::{pages::PageList, span::Traits, Access, Fault, Span};
use kernel::{error::from_err_ptr, page::PAGE_SIZE, prelude::*};

/// A user's pages, which are dirtied and unpinned on drop. That sleeps.
///
/// # Invariants
///
/// `umem` is ours, and pins the range of `pages`, which has `traits`. We hold a reference to its
/// device, which releasing it reads.
pub(super) struct Pinned {
    umem: *mut sys::ib_umem,
    pages: PageList,
    traits: Traits,
}

// SAFETY: Any thread may release a umem.
unsafe impl Send for Pinned {}

// SAFETY: Shared references do not touch the umem.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// Pins `length` bytes at `addr` in the calling process.
    ///
    /// # Safety
    ///
    /// `device` must be valid, and have no DMA device.
    pub(super) unsafe fn new(
        device: *mut sys::ib_device,
        addr: usize,
        length: usize,
        access: Access,
    ) -> Result<Self> {
        // SAFETY: The device is valid, and the core checks the rest.
        let umem = unsafe { sys::rxe_shim_umem_get(device, addr, length, access.bits() as c_int) };
        let umem = from_err_ptr(umem)?;
        // SAFETY: The device is valid.
        unsafe { sys::get_device((&raw mut (*device).__bindgen_anon_1.dev).cast()) };
        let mut this = Self {
            umem,
            pages: PageList::default(),
            traits: access.into(),
        };

        let extent = length.checked_add(addr % PAGE_SIZE).ok_or(EINVAL)?;
        this.pages = PageList::with_capacity(extent.div_ceil(PAGE_SIZE))?;
        // SAFETY: The umem is valid, and its table never changes.
        let table = unsafe { &(*this.umem).sgt_append.sgt };
        let mut sg = table.sgl;
        for _ in 0..table.orig_nents {
            // SAFETY: `sg` is one of the table's entries, each of which is a run of whole pages.
            // With no DMA device, its DMA address is its kernel address.
            let (run, len) = unsafe { ((*sg).dma_address as *const c_void, (*sg).length as usize) };
            // SAFETY: The run is in the linear map.
            if this.traits.persistent && !unsafe { sys::rxe_shim_is_pmem(run, len) } {
                return Err(EINVAL);
            }
            for page in 0..len / PAGE_SIZE {
                let offset = page.wrapping_mul(PAGE_SIZE);
                this.pages.push((run as usize).wrapping_add(offset))?;
            }
            // SAFETY: `sg` is valid.
            sg = unsafe { sys::sg_next(sg) };
        }
        this.pages
            .set_range(PAGE_SIZE, addr as u64, length as u64)?;
        Ok(this)
    }

    #[inline]
    pub(super) fn span(&self, offset: u64, len: usize) -> Result<Span<'_>, Fault> {
        // SAFETY: By the invariants.
        unsafe { self.pages.span(offset, len, self.traits) }
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: The umem and the reference are ours, and no span borrows the pages any more.
        unsafe {
            let device = (*self.umem).ibdev;
            sys::rxe_shim_umem_release(self.umem);
            sys::put_device((&raw mut (*device).__bindgen_anon_1.dev).cast());
        }
    }
}
