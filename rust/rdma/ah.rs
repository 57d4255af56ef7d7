// SPDX-License-Identifier: GPL-2.0

//! Address handles.

use crate::{
    device,
    object::{errno, Object},
    pd::Pd,
    AddressVector, Driver, Udata,
};
use kernel::{alloc::Flags, prelude::*, sync::Arc};

/// What an address handle is created from.
pub struct AhInit<'a, D: Driver> {
    /// The protection domain.
    pub pd: &'a D::Pd,
    /// The path.
    pub path: AddressVector,
    /// How to allocate. It is `GFP_ATOMIC` unless the caller may sleep.
    pub flags: Flags,
    /// The system call, unless the caller is the kernel.
    pub udata: Option<Udata<'a>>,
}

/// An address handle.
///
/// Every method, and dropping the value when the handle is destroyed, can happen in any context.
/// A handle in the protection domain of a process is dropped only where it may sleep.
pub trait AddressHandle<D: Driver>: Send + Sync + Sized {
    /// Creates an address handle.
    fn create(device: &Arc<D>, init: AhInit<'_, D>) -> Result<Self>;

    /// Returns the number that stands for this handle in a work request.
    fn number(&self) -> u32;

    /// Returns the path.
    fn path(&self) -> AddressVector;

    /// Replaces the path. Optional: user space cannot ask for it, and no ULP in the kernel does.
    fn modify(&self, _path: AddressVector) -> Result {
        Err(EOPNOTSUPP)
    }
}

pub(crate) type Ah<D> = Object<sys::ib_ah, <D as Driver>::Ah>;

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::create_ah` or `create_user_ah`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    ah: *mut sys::ib_ah,
    attr: *mut sys::rdma_ah_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    errno(|| {
        // SAFETY: The core has set the device and the PD, and all is valid during the call.
        let (device, init) = unsafe {
            let flags = match (*attr).flags & sys::RDMA_CREATE_AH_SLEEPABLE {
                0 => GFP_ATOMIC,
                _ => GFP_KERNEL_ACCOUNT,
            };
            let init = AhInit {
                pd: Pd::<D>::get((*ah).pd),
                path: AddressVector::from_raw(&*(*attr).ah_attr)?,
                flags,
                udata: Udata::from_raw(udata),
            };
            (device::driver::<D>((*ah).device), init)
        };
        let value = D::Ah::create(device, init)?;
        // SAFETY: The core has just allocated `Ah::SIZE` bytes.
        unsafe { Ah::<D>::init(ah, value) };
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::modify_ah`.
pub(crate) unsafe extern "C" fn modify<D: Driver>(
    ah: *mut sys::ib_ah,
    attr: *mut sys::rdma_ah_attr,
) -> c_int {
    // SAFETY: The core passes a live handle, and attributes whose source it has resolved.
    errno(|| unsafe { Ah::<D>::get(ah).modify(AddressVector::from_raw(&*attr)?) })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::query_ah`.
pub(crate) unsafe extern "C" fn query<D: Driver>(
    ah: *mut sys::ib_ah,
    out: *mut sys::rdma_ah_attr,
) -> c_int {
    // SAFETY: The core passes a live handle and room for the answer.
    unsafe { out.write(Ah::<D>::get(ah).path().to_raw()) };
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::destroy_ah`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(ah: *mut sys::ib_ah, _flags: u32) -> c_int {
    // SAFETY: This is the last use of the handle.
    drop(unsafe { Ah::<D>::take(ah) });
    0
}
