// SPDX-License-Identifier: GPL-2.0

//! The page lists of fast registration.

use super::pages::PageList;
use core::marker::PhantomData;
use kernel::{error::to_result, prelude::*};

/// The memory that a kernel ULP hands to `ib_map_mr_sg`.
///
/// # Invariants
///
/// The fields are the arguments of a `map_mr_sg` call that lasts for `'a`.
pub struct Scatterlist<'a> {
    mr: *mut sys::ib_mr,
    sg: *mut sys::scatterlist,
    count: c_int,
    offset: *mut c_uint,
    _call: PhantomData<&'a mut sys::ib_mr>,
}

/// `ib_sg_to_pages` gives its callback nothing but an `ib_mr`, of which it uses only the page size
/// and the range. This one stands in for the ULP's, and leads to the list.
#[repr(C)]
struct Collector<'a> {
    mr: sys::ib_mr,
    pages: &'a mut PageList,
}

/// # Safety
///
/// `mr` must point to a [`Collector`] that nothing else is using.
unsafe extern "C" fn collect(mr: *mut sys::ib_mr, page: u64) -> c_int {
    // SAFETY: The caller vouches for the pointer.
    let pages = unsafe { &mut *(*mr.cast::<Collector<'_>>()).pages };
    pages
        .push(page as usize)
        .map_or_else(Error::to_errno, |()| 0)
}

impl Scatterlist<'_> {
    /// # Safety
    ///
    /// The arguments must satisfy the type's invariants.
    pub(crate) unsafe fn from_raw(
        mr: *mut sys::ib_mr,
        sg: *mut sys::scatterlist,
        count: c_int,
        offset: *mut c_uint,
    ) -> Self {
        Self {
            mr,
            sg,
            count,
            offset,
            _call: PhantomData,
        }
    }

    /// Replaces `pages` with as much as fits without a gap, and returns how many entries that is.
    pub(super) fn collect_into(self, pages: &mut PageList) -> Result<u32> {
        pages.clear();
        // SAFETY: The region is valid, and the ULP leaves it to us during the call.
        let page_size = unsafe { (*self.mr).page_size };
        if !page_size.is_power_of_two() {
            return Err(EINVAL);
        }
        let mr = sys::ib_mr {
            page_size,
            ..Default::default()
        };
        let mut collector = Collector { mr, pages };
        let stand_in = (&raw mut collector).cast();
        // SAFETY: The list is valid by the invariants, and `collect` gets the pointer it expects.
        let mapped = unsafe {
            sys::ib_sg_to_pages(stand_in, self.sg, self.count, self.offset, Some(collect))
        };
        to_result(mapped)?;

        let (iova, length) = (collector.mr.iova, collector.mr.length);
        collector
            .pages
            .set_range(page_size as usize, iova, length)?;
        // SAFETY: As for the page size.
        unsafe { ((*self.mr).iova, (*self.mr).length) = (iova, length) };
        Ok(mapped as u32)
    }
}
