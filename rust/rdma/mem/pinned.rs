// SPDX-License-Identifier: GPL-2.0

//! Pinned user memory.

use super::{
    locate,
    pages::PageList,
    span::{Map, Run, Traits},
    Access, Fault, Span,
};
use kernel::{error::from_err_ptr, page::PAGE_SIZE, prelude::*};

/// Where the bytes are.
enum Layout {
    /// Within one run of pages, they need no table.
    Together(Run),
    Scattered(PageList),
}

/// A user's pages, which are dirtied and unpinned on drop. That sleeps.
///
/// # Invariants
///
/// `umem` is ours, and pins the bytes of `layout`, which have `traits`. We hold a reference to
/// its device, which releasing it reads, and which has no DMA device.
pub(super) struct Pinned {
    umem: *mut sys::ib_umem,
    layout: Layout,
    traits: Traits,
}

// SAFETY: Any thread may release a umem.
unsafe impl Send for Pinned {}

// SAFETY: Shared references only read the umem's table, which never changes.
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
            layout: Layout::Together(Run { addr: 0, len: 0 }),
            traits: access.into(),
        };

        let is_persistent = |run: Run| {
            // SAFETY: The run is in the linear map.
            unsafe { sys::rxe_shim_is_pmem(run.addr as *const c_void, run.len) }
        };
        if this.traits.persistent && !this.runs().all(is_persistent) {
            return Err(EINVAL);
        }
        this.layout = this.lay_out(addr % PAGE_SIZE, length)?;
        Ok(this)
    }

    /// The pinned pages, in order.
    fn runs(&self) -> impl Iterator<Item = Run> + '_ {
        // SAFETY: The umem is valid, and its table never changes.
        let table = unsafe { &(*self.umem).sgt_append.sgt };
        let mut sg = table.sgl;
        // SAFETY: `sg` is one of the table's entries, each of which is a run of whole pages. With
        // no DMA device, its DMA address is its kernel address.
        (0..table.orig_nents).map(move |_| unsafe {
            let (addr, len) = ((*sg).dma_address as usize, (*sg).length as usize);
            sg = sys::sg_next(sg);
            Run { addr, len }
        })
    }

    /// Finds the `length` bytes that start `offset` bytes into the first page.
    fn lay_out(&self, offset: usize, length: usize) -> Result<Layout> {
        let extent = length.checked_add(offset).ok_or(EINVAL)?;
        if let Some(run) = self.runs().next().filter(|run| extent <= run.len) {
            let addr = run.addr.wrapping_add(offset);
            return Ok(Layout::Together(Run { addr, len: length }));
        }
        let mut pages = PageList::with_capacity(extent.div_ceil(PAGE_SIZE))?;
        for run in self.runs() {
            for page in 0..run.len / PAGE_SIZE {
                pages.push(run.addr.wrapping_add(page.wrapping_mul(PAGE_SIZE)))?;
            }
        }
        pages.set_range(PAGE_SIZE, offset as u64, length as u64)?;
        Ok(Layout::Scattered(pages))
    }

    #[inline]
    pub(super) fn span(&self, offset: u64, len: usize) -> Result<Span<'_>, Fault> {
        match &self.layout {
            Layout::Together(run) => {
                let start = locate(run.addr, run.len, offset, len)?;
                // SAFETY: The bytes lie within the run, which is pinned by the invariants.
                Ok(unsafe { Span::new(Map::Identity, start, len, self.traits) })
            }
            // SAFETY: By the invariants.
            Layout::Scattered(pages) => unsafe { pages.span(offset, len, self.traits) },
        }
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
