// SPDX-License-Identifier: GPL-2.0

//! Memory windows.

use crate::{
    device,
    object::{c_enum, errno, Object},
    pd::Pd,
    Driver,
};
use kernel::{prelude::*, sync::Arc};

c_enum! {
    /// How a window is bound.
    pub enum MwType {
        /// For the whole protection domain, until it is bound again.
        Type1 = IB_MW_TYPE_1,
        /// For one queue pair, until it is invalidated.
        Type2 = IB_MW_TYPE_2,
    }
}

/// A memory window. Only user space has them, and every method may sleep.
pub trait MemoryWindow<D: Driver>: Send + Sync + Sized {
    /// Creates an unbound window.
    fn create(device: &Arc<D>, pd: &D::Pd, kind: MwType) -> Result<Self>;

    /// Returns the key that the window starts with.
    fn rkey(&self) -> u32;

    /// Destroys the window.
    fn destroy(self) {}
}

pub(crate) type Mw<D> = Object<sys::ib_mw, <D as Driver>::Mw>;

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::alloc_mw`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    mw: *mut sys::ib_mw,
    _: *mut sys::ib_udata,
) -> c_int {
    errno(|| {
        // SAFETY: The core has set these fields, and keeps the PD alive during the call.
        let (device, pd, kind) = unsafe {
            let kind = MwType::from_raw((*mw).type_).ok_or(EINVAL)?;
            (
                device::driver::<D>((*mw).device),
                Pd::<D>::get((*mw).pd),
                kind,
            )
        };
        let value = D::Mw::create(device, pd, kind)?;
        // SAFETY: The core has just allocated `Mw::SIZE` bytes, and leaves the key to us.
        unsafe {
            (*mw).rkey = value.rkey();
            Mw::<D>::init(mw, value);
        }
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::dealloc_mw`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(mw: *mut sys::ib_mw) -> c_int {
    // SAFETY: This is the last use of the window.
    unsafe { Mw::<D>::take(mw) }.destroy();
    0
}
