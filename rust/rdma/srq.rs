// SPDX-License-Identifier: GPL-2.0

//! Shared receive queues.

use crate::{
    device,
    events::{Target, Upcalls},
    object::{errno, Object},
    pd::Pd,
    work::Receiver,
    Driver, ReceiveList, SrqEvents, Udata,
};
use kernel::{prelude::*, sync::Arc};

/// The size and the limit of a shared receive queue.
#[derive(Clone, Copy)]
pub struct SrqAttributes {
    /// The number of receives.
    pub max_wr: u32,
    /// The scatter elements of one receive.
    pub max_sge: u32,
    /// The occupancy below which an event is raised, or 0 for none.
    pub limit: u32,
}

impl SrqAttributes {
    fn to_raw(self) -> sys::ib_srq_attr {
        sys::ib_srq_attr {
            max_wr: self.max_wr,
            max_sge: self.max_sge,
            srq_limit: self.limit,
        }
    }
}

/// What a shared receive queue is created from.
pub struct SrqInit<'a, D: Driver> {
    /// The protection domain.
    pub pd: &'a D::Pd,
    /// What the consumer asks for, unchecked.
    pub attributes: SrqAttributes,
    /// The way to notify the consumer.
    pub events: SrqEvents,
    /// The system call, unless the caller is the kernel.
    pub udata: Option<Udata<'a>>,
}

/// The attributes that a consumer wants changed, unchecked.
#[derive(Clone, Copy)]
pub struct SrqChanges {
    /// The least number of receives.
    pub max_wr: Option<u32>,
    /// The limit to arm the queue with.
    pub limit: Option<u32>,
}

/// A shared receive queue of the basic type.
pub trait SharedReceiveQueue<D: Driver>: Send + Sync + Sized {
    /// Creates a queue. May sleep.
    fn create(device: &Arc<D>, init: SrqInit<'_, D>) -> Result<Self>;

    /// Returns the attributes in force. Also asked after creating. May sleep.
    fn attributes(&self) -> SrqAttributes;

    /// Resizes or arms the queue. May sleep.
    fn modify(&self, changes: SrqChanges, udata: Option<Udata<'_>>) -> Result;

    /// Queues a ULP's receives. Any context.
    fn post_receive(&self, list: ReceiveList<'_>) -> Result;

    /// Destroys a queue that no queue pair uses. May sleep.
    fn destroy(self) {}
}

pub(crate) struct State<T> {
    upcalls: Upcalls,
    pub(crate) value: T,
}

pub(crate) type Srq<D> = Object<sys::ib_srq, State<<D as Driver>::Srq>>;

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::create_srq`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    srq: *mut sys::ib_srq,
    attr: *mut sys::ib_srq_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core has set the device and the PD, and lends the rest for the call.
    let (device, pd, attr, udata) = unsafe {
        let device = device::driver::<D>((*srq).device);
        (
            device,
            Pd::<D>::get((*srq).pd),
            &mut *attr,
            Udata::from_raw(udata),
        )
    };
    errno(|| {
        if attr.srq_type != sys::IB_SRQT_BASIC {
            return Err(EOPNOTSUPP);
        }
        // SAFETY: It is dropped if this fails, and otherwise by `destroy`.
        let upcalls = unsafe { Upcalls::new(Target::Srq(srq)) }?;
        let init = SrqInit {
            pd,
            attributes: SrqAttributes {
                max_wr: attr.attr.max_wr,
                max_sge: attr.attr.max_sge,
                limit: attr.attr.srq_limit,
            },
            events: upcalls.for_srq(),
            udata,
        };
        let value = D::Srq::create(device, init)?;
        attr.attr = value.attributes().to_raw();
        // SAFETY: The core has just allocated `Srq::SIZE` bytes.
        unsafe {
            Srq::<D>::init(srq, State { upcalls, value });
            Srq::<D>::get(srq).upcalls.created();
        }
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::modify_srq`.
pub(crate) unsafe extern "C" fn modify<D: Driver>(
    srq: *mut sys::ib_srq,
    attr: *mut sys::ib_srq_attr,
    mask: sys::ib_srq_attr_mask,
    udata: *mut sys::ib_udata,
) -> c_int {
    if mask & !(sys::IB_SRQ_MAX_WR | sys::IB_SRQ_LIMIT) != 0 {
        return EOPNOTSUPP.to_errno();
    }
    // SAFETY: The queue is live, and the caller has initialised the fields that the mask names.
    errno(|| unsafe {
        let changes = SrqChanges {
            max_wr: (mask & sys::IB_SRQ_MAX_WR != 0).then(|| (*attr).max_wr),
            limit: (mask & sys::IB_SRQ_LIMIT != 0).then(|| (*attr).srq_limit),
        };
        Srq::<D>::get(srq)
            .value
            .modify(changes, Udata::from_raw(udata))
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::query_srq`.
pub(crate) unsafe extern "C" fn query<D: Driver>(
    srq: *mut sys::ib_srq,
    out: *mut sys::ib_srq_attr,
) -> c_int {
    // SAFETY: The core passes a live queue and room for the answer.
    unsafe { out.write(Srq::<D>::get(srq).value.attributes().to_raw()) };
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::post_srq_recv`.
pub(crate) unsafe extern "C" fn post_receive<D: Driver>(
    srq: *mut sys::ib_srq,
    first: *const sys::ib_recv_wr,
    bad: *mut *const sys::ib_recv_wr,
) -> c_int {
    // SAFETY: The queue is live, and these are the arguments of the current call.
    unsafe {
        let value = &Srq::<D>::get(srq).value;
        let (target, dma_lkey) = (srq.addr(), (*(*srq).pd).local_dma_lkey);
        ReceiveList::lend(Receiver { target, dma_lkey }, first, bad, |list| {
            value.post_receive(list)
        })
    }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::destroy_srq`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    srq: *mut sys::ib_srq,
    _: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: Once no handler can post to the queue, this is its last use.
    let state = unsafe {
        Srq::<D>::get(srq).upcalls.revoke();
        Srq::<D>::take(srq)
    };
    state.value.destroy();
    0
}
