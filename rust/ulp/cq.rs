// SPDX-License-Identifier: GPL-2.0

//! The completion queue of one queue pair.

use crate::Domain;
use kernel::{
    error::from_err_ptr,
    prelude::*,
    sync::{Arc, ArcBorrow},
};

/// The owner of a [`QueuePair`](crate::QueuePair).
pub trait CompletionHandler: Send + Sync + Sized + 'static {
    /// Says that there is something to poll. Runs in any context, perhaps under the driver's locks,
    /// so it must do no more than queue work.
    fn completed(this: ArcBorrow<'_, Self>);
}

/// # Invariants
///
/// `raw` is a queue of the domain's device, is ours to free, and has `handler` as its context.
pub(crate) struct Cq<H> {
    raw: *mut sys::ib_cq,
    _handler: Arc<H>,
    _domain: Arc<Domain>,
}

impl<H: CompletionHandler> Cq<H> {
    pub(crate) fn new(domain: Arc<Domain>, entries: u32, handler: Arc<H>) -> Result<Self> {
        let context = Arc::as_ptr(&handler).cast_mut().cast();
        // SAFETY: The device is valid, and the context outlives the queue.
        let raw = from_err_ptr(unsafe {
            sys::rxe_shim_ib_create_cq(domain.device(), Some(Self::notify), context, entries)
        })?;
        Ok(Self {
            raw,
            _handler: handler,
            _domain: domain,
        })
    }

    /// # Safety
    ///
    /// Only for the driver to call, as the queue's handler.
    unsafe extern "C" fn notify(_: *mut sys::ib_cq, context: *mut c_void) {
        // SAFETY: The context is that of an `Arc<H>`, which is held until the queue is destroyed.
        H::completed(unsafe { ArcBorrow::from_raw(context.cast()) });
    }
}

impl<H> Cq<H> {
    pub(crate) fn as_raw(&self) -> *mut sys::ib_cq {
        self.raw
    }

    #[inline]
    pub(crate) fn poll(&mut self) -> Option<sys::ib_wc> {
        let mut completion = sys::ib_wc::default();
        // SAFETY: The queue is valid by the type invariant, and there is room for one entry.
        (unsafe { sys::rxe_shim_ib_poll_cq(self.raw, &mut completion) } > 0).then_some(completion)
    }

    #[inline]
    pub(crate) fn arm(&mut self) -> bool {
        // SAFETY: The queue is valid by the type invariant.
        unsafe { sys::rxe_shim_ib_arm_cq(self.raw) > 0 }
    }
}

impl<H> Drop for Cq<H> {
    fn drop(&mut self) {
        // SAFETY: The queue is ours, and its queue pair has been destroyed.
        unsafe { sys::ib_destroy_cq_user(self.raw, core::ptr::null_mut()) };
    }
}
