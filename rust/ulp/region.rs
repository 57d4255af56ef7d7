// SPDX-License-Identifier: GPL-2.0

//! Memory regions for pinned user pages.

use crate::Domain;
use core::ptr;
use kernel::{
    error::{from_err_ptr, to_result},
    page::{PAGE_MASK, PAGE_SIZE},
    prelude::*,
    sync::Arc,
};
use sock::Pinned;

/// Pages, and their addresses for a device.
///
/// # Invariants
///
/// `table` is allocated and lists `pages`. If `is_mapped`, it is mapped for the domain's device.
struct Mapping {
    table: sys::sg_table,
    is_mapped: bool,
    domain: Arc<Domain>,
    pages: Pinned,
}

impl Mapping {
    fn new(domain: Arc<Domain>, pages: Pinned) -> Result<Self> {
        let mut table = sys::sg_table::default();
        // SAFETY: By the invariants of `Pinned`, the run lies in these pages. The list is only read.
        to_result(unsafe {
            sys::sg_alloc_table_from_pages_segment(
                &mut table,
                pages.pages().as_ptr().cast_mut(),
                pages.pages().len() as c_uint,
                pages.offset() as c_uint,
                pages.length(),
                sys::rxe_shim_ib_dma_max_seg_size(domain.device()),
                sys::GFP_KERNEL,
            )
        })?;
        let mut this = Self {
            table,
            is_mapped: false,
            domain,
            pages,
        };
        let (device, direction) = (this.domain.device(), this.direction());
        // SAFETY: The device and the table are valid.
        to_result(unsafe { sys::rxe_shim_ib_dma_map_table(device, &mut this.table, direction) })?;
        this.is_mapped = true;
        Ok(this)
    }

    fn direction(&self) -> sys::dma_data_direction {
        match self.pages.is_writable() {
            true => sys::DMA_FROM_DEVICE,
            false => sys::DMA_TO_DEVICE,
        }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        let (device, direction) = (self.domain.device(), self.direction());
        // SAFETY: The table is allocated, and mapped if it says so, by the type invariant.
        unsafe {
            if self.is_mapped {
                sys::rxe_shim_ib_dma_unmap_table(device, &mut self.table, direction);
            }
            sys::sg_free_table(&mut self.table);
        }
    }
}

/// A region that can be filled with pages again and again. Its methods sleep.
///
/// Its key opens the pages only while a [`QueuePair`](crate::QueuePair) has the region.
///
/// # Invariants
///
/// `raw` is a fast-registration region of `domain`, and is ours to free. If there is a `mapping`,
/// `raw` lists exactly its bytes.
pub struct Region {
    raw: *mut sys::ib_mr,
    mapping: Option<Mapping>,
    domain: Arc<Domain>,
}

// SAFETY: Neither a region nor a scatterlist belongs to a thread.
unsafe impl Send for Region {}

impl Region {
    /// Makes an empty region.
    pub fn new(domain: Arc<Domain>) -> Result<Self> {
        let pages = domain.region_pages();
        // SAFETY: The domain is valid by its type invariant.
        let raw = unsafe { sys::ib_alloc_mr(domain.as_raw(), sys::IB_MR_TYPE_MEM_REG, pages) };
        Ok(Self {
            raw: from_err_ptr(raw)?,
            mapping: None,
            domain,
        })
    }

    /// Puts `pages` in place of any that it has.
    pub fn fill(&mut self, pages: Pinned) -> Result {
        self.empty();
        let mapping = Mapping::new(self.domain.clone(), pages)?;
        let (list, count) = (mapping.table.sgl, mapping.table.nents as c_int);
        // SAFETY: No queue pair has the region, so it is ours to change. The list is mapped.
        unsafe {
            let taken = sys::ib_map_mr_sg(self.raw, list, count, ptr::null_mut(), PAGE_SIZE as u32);
            if taken != count || (*self.raw).length != mapping.pages.length() as u64 {
                return Err(EINVAL);
            }
            // The peer is told this address, which a software device takes from the kernel's own.
            (*self.raw).iova &= !PAGE_MASK as u64;
        }
        self.mapping = Some(mapping);
        Ok(())
    }

    /// Unpins the pages.
    pub fn empty(&mut self) {
        self.mapping = None;
    }

    /// Returns the region, if it is of `domain` and has pages that are writable or not as asked.
    pub(crate) fn filled(&self, domain: &Domain, is_writable: bool) -> Option<*mut sys::ib_mr> {
        let pages = &self.mapping.as_ref()?.pages;
        (ptr::eq(&*self.domain, domain) && pages.is_writable() == is_writable).then_some(self.raw)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        // SAFETY: The region is ours, and no request names it. The pages are unpinned after this.
        unsafe { sys::ib_dereg_mr_user(self.raw, ptr::null_mut()) };
    }
}
