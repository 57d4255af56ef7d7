// SPDX-License-Identifier: GPL-2.0

//! Protection domains.

use crate::{
    device,
    object::{c_enum, errno, Object},
    work::Sge,
    Driver,
};
use core::slice;
use kernel::{prelude::*, sync::Arc};

c_enum! {
    /// What to do about pages of regions that are paged on demand.
    pub enum Advice {
        /// Fault them in for reading.
        Prefetch = IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH,
        /// Fault them in for writing.
        PrefetchWrite = IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_WRITE,
        /// Map those that the process has already.
        PrefetchNoFault = IB_UVERBS_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT,
    }
}

/// A protection domain. Every method may sleep.
pub trait ProtectionDomain<D: Driver>: Send + Sync + Sized {
    /// Creates a domain, for a ULP if `kernel` and otherwise for user space.
    fn create(device: &Arc<D>, kernel: bool) -> Result<Self>;

    /// Follows advice about `ranges`, which nobody has checked. Unless `wait`, the work may be done
    /// later or not at all.
    fn advise(&self, advice: Advice, wait: bool, ranges: &[Sge]) -> Result;

    /// Destroys a domain that has no objects left.
    fn destroy(self) {}
}

pub(crate) type Pd<D> = Object<sys::ib_pd, <D as Driver>::Pd>;

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::alloc_pd`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    pd: *mut sys::ib_pd,
    udata: *mut sys::ib_udata,
) -> c_int {
    errno(|| {
        // SAFETY: The core has set the device.
        let device = unsafe { device::driver::<D>((*pd).device) };
        let value = D::Pd::create(device, udata.is_null())?;
        // SAFETY: The core has just allocated `Pd::SIZE` bytes.
        unsafe { Pd::<D>::init(pd, value) };
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::advise_mr`.
pub(crate) unsafe extern "C" fn advise<D: Driver>(
    pd: *mut sys::ib_pd,
    advice: sys::ib_uverbs_advise_mr_advice,
    flags: u32,
    ranges: *mut sys::ib_sge,
    count: u32,
    _: *mut sys::uverbs_attr_bundle,
) -> c_int {
    let Some(advice) = Advice::from_raw(advice) else {
        return EOPNOTSUPP.to_errno();
    };
    let wait = flags & sys::IB_UVERBS_ADVISE_MR_FLAG_FLUSH != 0;
    // SAFETY: The core passes at least one range, in kernel memory, and `Sge` has their layout.
    let ranges = unsafe { slice::from_raw_parts(ranges.cast(), count as usize) };
    // SAFETY: The core keeps the domain alive during the call.
    errno(|| unsafe { Pd::<D>::get(pd) }.advise(advice, wait, ranges))
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::dealloc_pd`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    pd: *mut sys::ib_pd,
    _: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: This is the last use of the domain.
    unsafe { Pd::<D>::take(pd) }.destroy();
    0
}
