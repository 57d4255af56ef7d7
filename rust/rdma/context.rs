// SPDX-License-Identifier: GPL-2.0

//! User contexts, and the driver's part of a system call made in one.

use crate::{
    object::{errno, Object},
    ring::Offers,
};
use core::{marker::PhantomData, ptr::NonNull};
use kernel::{error::to_result, prelude::*, sync::Arc, uaccess::UserSlice};
use zerocopy::Immutable;

pub(crate) type Context = Object<sys::ib_ucontext, Arc<Offers>>;

/// The driver's own request and response in a verb that user space called.
///
/// Its methods may sleep, as may every verb that is given one.
///
/// # Invariants
///
/// `raw` belongs to a system call that the current task is in for all of `'a`, and that has a
/// context on one of our devices.
pub struct Udata<'a> {
    raw: NonNull<sys::ib_udata>,
    call: PhantomData<&'a sys::ib_udata>,
}

impl Udata<'_> {
    /// Returns `None` if the caller is the kernel.
    ///
    /// # Safety
    ///
    /// `raw` must be what the core passed to a verb that creates or modifies an object, and the
    /// result must not outlive that verb.
    pub(crate) unsafe fn from_raw(raw: *mut sys::ib_udata) -> Option<Self> {
        // INVARIANT: The core finds the context when it allocates or looks up the object.
        NonNull::new(raw).map(|raw| Self {
            raw,
            call: PhantomData,
        })
    }

    /// Reads the request.
    ///
    /// Fails with `EINVAL` if it is shorter than a `T`, and with `EOPNOTSUPP` if it goes on with
    /// anything but zeros. `request::<()>()` thus checks that there is none.
    pub fn request<T: FromBytes + IntoBytes>(&self) -> Result<T> {
        let mut request = T::new_zeroed();
        let (to, size) = (request.as_mut_bytes().as_mut_ptr().cast(), size_of::<T>());
        // SAFETY: `raw` is valid by the type invariant, and `to` has room for `size` bytes.
        to_result(unsafe { sys::_ib_copy_validate_udata_in(self.raw.as_ptr(), to, size, size) })?;
        Ok(request)
    }

    /// Writes the response. Fails with `EINVAL` if user space has left too little room for it.
    pub fn respond<T: IntoBytes + Immutable>(&self, response: &T) -> Result {
        let (raw, bytes) = (self.raw.as_ptr(), response.as_bytes());
        // SAFETY: `raw` is valid by the type invariant.
        if unsafe { (*raw).outlen } < bytes.len() {
            return Err(EINVAL);
        }
        // SAFETY: As above, and a slice can be read for its length.
        to_result(unsafe { sys::_ib_respond_udata(raw, bytes.as_ptr().cast(), bytes.len()) })
    }

    /// Writes a response to a user address that came with the request.
    pub fn respond_at<T: IntoBytes + Immutable>(&self, address: u64, response: &T) -> Result {
        let address = UserPtr::from_addr(usize::try_from(address).map_err(|_| EFAULT)?);
        UserSlice::new(address, size_of::<T>())
            .writer()
            .write_slice(response.as_bytes())
    }

    pub(crate) fn offers(&self) -> &Arc<Offers> {
        // SAFETY: By the type invariant the call has a context, which the core keeps alive.
        unsafe { offers(sys::rxe_shim_udata_context(self.raw.as_ptr())) }
    }
}

/// # Safety
///
/// `context` must have been set up by [`create`] and stay alive for `'a`.
pub(crate) unsafe fn offers<'a>(context: *mut sys::ib_ucontext) -> &'a Arc<Offers> {
    // SAFETY: Guaranteed by the caller.
    unsafe { Context::get(context) }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::alloc_ucontext`.
pub(crate) unsafe extern "C" fn create(raw: *mut sys::ib_ucontext, _: *mut sys::ib_udata) -> c_int {
    errno(|| {
        let offers = Offers::new()?;
        // SAFETY: The core has just allocated `Context::SIZE` bytes.
        unsafe { Context::init(raw, offers) };
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::dealloc_ucontext`.
pub(crate) unsafe extern "C" fn destroy(raw: *mut sys::ib_ucontext) {
    // SAFETY: This is the last use of a context that `create` set up.
    drop(unsafe { Context::take(raw) });
}

/// Mapped rings are ordinary pages, which user space can keep after the device has gone. The
/// callback has to exist all the same, or an open context would block the device's removal.
pub(crate) extern "C" fn disassociate(_: *mut sys::ib_ucontext) {}
