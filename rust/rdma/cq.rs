// SPDX-License-Identifier: GPL-2.0

//! Completion queues.

use crate::{
    device,
    events::{Target, Upcalls},
    object::{errno, Object},
    work::PollBuffer,
    CqEvents, Driver, Udata,
};
use core::ptr;
use kernel::{prelude::*, sync::Arc};

/// What a completion queue is created from.
pub struct CqInit<'a> {
    /// The least number of entries. Not zero, but otherwise unchecked.
    pub entries: u32,
    /// The way to notify the consumer.
    pub events: CqEvents,
    /// The system call, unless the caller is the kernel.
    pub udata: Option<Udata<'a>>,
}

/// Which completion is to cause the next notification.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Arm {
    /// One that is solicited or has failed.
    Solicited,
    /// Any.
    Next,
}

/// A completion queue.
pub trait CompletionQueue<D: Driver>: Send + Sync + Sized {
    /// Creates a queue. May sleep.
    fn create(device: &Arc<D>, init: CqInit<'_>) -> Result<Self>;

    /// Returns how many entries fit. Asked after creating and resizing.
    fn capacity(&self) -> u32;

    /// Makes a user's queue hold at least `entries`. May sleep.
    fn resize(&self, entries: u32, udata: Udata<'_>) -> Result;

    /// Moves a ULP's oldest completions into `buffer`. Any context.
    fn poll(&self, buffer: &mut PollBuffer<'_>);

    /// Asks for one notification. Any context.
    ///
    /// Returns whether completions are waiting, decided atomically with the arming. Only ULPs are
    /// told.
    fn arm(&self, arm: Arm) -> bool;

    /// Destroys a queue that no queue pair uses. May sleep.
    fn destroy(self) {}
}

pub(crate) struct State<T> {
    upcalls: Upcalls,
    pub(crate) value: T,
}

pub(crate) type Cq<D> = Object<sys::ib_cq, State<<D as Driver>::Cq>>;

/// # Safety
///
/// `cq` must be a live queue of `D`.
unsafe fn report_capacity<D: Driver>(cq: *mut sys::ib_cq) {
    // SAFETY: Guaranteed by the caller. The field is the driver's to set, and has no lock.
    unsafe {
        let capacity = Cq::<D>::get(cq).value.capacity();
        (&raw mut (*cq).cqe).write_volatile(capacity.try_into().unwrap_or(c_int::MAX));
    }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::create_cq`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    cq: *mut sys::ib_cq,
    attr: *const sys::ib_cq_init_attr,
    bundle: *mut sys::uverbs_attr_bundle,
) -> c_int {
    // SAFETY: The core has set the device, and the rest is valid during the call.
    let (device, attr, udata) = unsafe {
        let udata = if bundle.is_null() {
            ptr::null_mut()
        } else {
            sys::rxe_shim_bundle_udata(bundle)
        };
        (
            device::driver::<D>((*cq).device),
            &*attr,
            Udata::from_raw(udata),
        )
    };
    errno(|| {
        if attr.flags != 0 {
            return Err(EOPNOTSUPP);
        }
        if attr.cqe == 0 {
            return Err(EINVAL);
        }
        // SAFETY: It is dropped if this fails, and otherwise by `destroy`.
        let upcalls = unsafe { Upcalls::new(Target::Cq(cq)) }?;
        let init = CqInit {
            entries: attr.cqe,
            events: upcalls.for_cq(udata.is_some()),
            udata,
        };
        let value = D::Cq::create(device, init)?;
        // SAFETY: The core has just allocated `Cq::SIZE` bytes.
        unsafe {
            Cq::<D>::init(cq, State { upcalls, value });
            report_capacity::<D>(cq);
            Cq::<D>::get(cq).upcalls.created();
        }
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::resize_user_cq`.
pub(crate) unsafe extern "C" fn resize<D: Driver>(
    cq: *mut sys::ib_cq,
    entries: c_uint,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core passes a live queue, and the current system call.
    errno(|| unsafe {
        let udata = Udata::from_raw(udata).ok_or(EINVAL)?;
        Cq::<D>::get(cq).value.resize(entries, udata)?;
        report_capacity::<D>(cq);
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::poll_cq`.
pub(crate) unsafe extern "C" fn poll<D: Driver>(
    cq: *mut sys::ib_cq,
    count: c_int,
    completions: *mut sys::ib_wc,
) -> c_int {
    // SAFETY: The queue is live, and these are the arguments of the current call.
    let (state, mut buffer) = unsafe {
        (
            Cq::<D>::get(cq),
            PollBuffer::from_raw(cq, count, completions),
        )
    };
    state.value.poll(&mut buffer);
    buffer.filled()
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::req_notify_cq`.
pub(crate) unsafe extern "C" fn arm<D: Driver>(
    cq: *mut sys::ib_cq,
    flags: sys::ib_cq_notify_flags,
) -> c_int {
    let arm = match flags & sys::IB_CQ_SOLICITED_MASK {
        sys::IB_CQ_SOLICITED => Arm::Solicited,
        _ => Arm::Next,
    };
    // SAFETY: The queue is live.
    let state = unsafe { Cq::<D>::get(cq) };
    state.upcalls.armed();
    let waiting = state.value.arm(arm);
    c_int::from(waiting && flags & sys::IB_CQ_REPORT_MISSED_EVENTS != 0)
}

/// `ib_free_cq` stops its poller before it destroys the queue. A deferred notification in between
/// would start the poller again, on memory that is about to be freed.
///
/// # Safety
///
/// Only for the core to call, as `ib_device_ops::pre_destroy_cq`.
pub(crate) unsafe extern "C" fn silence<D: Driver>(cq: *mut sys::ib_cq) -> c_int {
    // SAFETY: The queue is live.
    unsafe { Cq::<D>::get(cq) }.upcalls.revoke();
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::destroy_cq`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    cq: *mut sys::ib_cq,
    _: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: Once no handler can poll or arm the queue, this is its last use.
    let state = unsafe {
        silence::<D>(cq);
        Cq::<D>::take(cq)
    };
    state.value.destroy();
    0
}
