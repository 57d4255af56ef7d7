// SPDX-License-Identifier: GPL-2.0

//! Queue pairs.

mod attributes;
pub(crate) mod details;
mod modify;

pub use attributes::{QpAttributes, QpChanges, QpLimits, QpState, QpType};
pub use details::Details;
pub use modify::QpModify;

use crate::{
    cq::Cq,
    device::{self, PORT},
    events::{Target, Upcalls},
    object::{errno, Object},
    pd::Pd,
    srq::Srq,
    work::{KernelQp, Receiver},
    Driver, Gid, QpEvents, ReceiveList, SendList, Udata,
};
use kernel::{prelude::*, sync::Arc};

/// Who creates a queue pair.
pub enum QpOwner<'a> {
    /// User space, which posts through rings.
    User(Udata<'a>),
    /// A ULP, which posts through verbs.
    Kernel(&'a KernelQp),
}

/// What a queue pair is created from.
pub struct QpInit<'a, D: Driver> {
    /// The transport service.
    pub kind: QpType,
    /// Who creates it.
    pub owner: QpOwner<'a>,
    /// The protection domain.
    pub pd: &'a D::Pd,
    /// Where send requests complete.
    pub send_cq: &'a D::Cq,
    /// Where receives complete.
    pub receive_cq: &'a D::Cq,
    /// The queue to use instead of a receive queue of its own.
    pub srq: Option<&'a D::Srq>,
    /// What the consumer asks for, unchecked.
    pub limits: QpLimits,
    /// Whether every send request is signalled.
    pub signal_all: bool,
    /// The way to notify the consumer.
    pub events: QpEvents,
}

/// A queue pair.
pub trait QueuePair<D: Driver>: Send + Sync + Sized {
    /// Creates a queue pair in [`QpState::Reset`]. May sleep.
    fn create(device: &Arc<D>, init: QpInit<'_, D>) -> Result<Self>;

    /// Returns the queue pair's number.
    fn number(&self) -> u32;

    /// Returns the limits that were granted.
    fn limits(&self) -> QpLimits;

    /// Changes the state or other attributes. May sleep.
    fn modify(&self, request: &QpModify) -> Result;

    /// Returns the attributes in force. May sleep.
    fn attributes(&self) -> QpAttributes;

    /// Adds what the core does not know to the queue pair's entry in a listing. May sleep.
    fn describe(&self, details: &mut Details) -> Result;

    /// Tells a user's queue pair to look at its send ring. Runs in the system call, and may sleep.
    fn doorbell(&self) -> Result;

    /// Queues a ULP's send requests and gets them under way, even if one is refused. Any context.
    fn post_send(&self, list: SendList<'_>) -> Result;

    /// Queues a ULP's receives. Any context.
    fn post_receive(&self, list: ReceiveList<'_>) -> Result;

    /// Adds a UD queue pair to a multicast group, of which it may be a member already. May sleep.
    fn attach(&self, group: Gid) -> Result;

    /// Takes a UD queue pair out of a multicast group. May sleep.
    ///
    /// The core destroys a queue pair only after as many successful calls of this as of
    /// [`Self::attach`], so memberships have to be counted.
    fn detach(&self, group: Gid) -> Result;

    /// Destroys the queue pair. A ULP may free its buffers once this returns. May sleep.
    fn destroy(self) {}
}

/// Revokes the identity of a ULP's queue pair when dropped.
struct KernelOwner(KernelQp);

impl Drop for KernelOwner {
    fn drop(&mut self) {
        self.0.revoke();
    }
}

pub(crate) struct State<T> {
    kind: QpType,
    signalling: sys::ib_sig_type,
    kernel: Option<KernelOwner>,
    upcalls: Upcalls,
    value: T,
}

pub(crate) type Qp<D> = Object<sys::ib_qp, State<<D as Driver>::Qp>>;

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::create_qp`.
pub(crate) unsafe extern "C" fn create<D: Driver>(
    qp: *mut sys::ib_qp,
    attr: *mut sys::ib_qp_init_attr,
    udata: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The core lends both for the call.
    let (attr, udata) = unsafe { (&mut *attr, Udata::from_raw(udata)) };
    errno(|| {
        let kind = QpType::from_raw(attr.qp_type).ok_or(EOPNOTSUPP)?;
        if attr.create_flags != 0 {
            return Err(EOPNOTSUPP);
        }
        if attr.send_cq.is_null() || attr.recv_cq.is_null() {
            return Err(EINVAL);
        }

        // SAFETY: It is dropped if this fails, and otherwise by `destroy`.
        let upcalls = unsafe { Upcalls::new(Target::Qp(qp)) }?;
        let mut kernel = None;
        let owner = match udata {
            Some(udata) => QpOwner::User(udata),
            // SAFETY: The creator is a ULP, and `KernelOwner` is dropped like `upcalls`.
            None => QpOwner::Kernel(&kernel.insert(KernelOwner(unsafe { KernelQp::new(qp) }?)).0),
        };
        // SAFETY: The core keeps these alive during the call. Every type in `QpType` has a PD.
        let (device, init) = unsafe {
            let init = QpInit {
                kind,
                owner,
                pd: Pd::<D>::get((*qp).pd),
                send_cq: &Cq::<D>::get(attr.send_cq).value,
                receive_cq: &Cq::<D>::get(attr.recv_cq).value,
                srq: (!attr.srq.is_null()).then(|| &Srq::<D>::get(attr.srq).value),
                limits: QpLimits::from_raw(&attr.cap),
                signal_all: attr.sq_sig_type == sys::IB_SIGNAL_ALL_WR,
                events: upcalls.for_qp(),
            };
            (device::driver::<D>((*qp).device), init)
        };

        let value = D::Qp::create(device, init)?;
        value.limits().store(&mut attr.cap);
        let state = State {
            kind,
            signalling: attr.sq_sig_type,
            kernel,
            upcalls,
            value,
        };
        // SAFETY: The core has just allocated `Qp::SIZE` bytes, and leaves the number to us.
        unsafe {
            (*qp).qp_num = state.value.number();
            Qp::<D>::init(qp, state);
            Qp::<D>::get(qp).upcalls.created();
        }
        Ok(())
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::modify_qp`.
pub(crate) unsafe extern "C" fn modify<D: Driver>(
    qp: *mut sys::ib_qp,
    attr: *mut sys::ib_qp_attr,
    mask: c_int,
    _: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: The queue pair is live, and these are the arguments of the current call.
    errno(|| unsafe {
        let state = Qp::<D>::get(qp);
        let request = QpModify::from_raw(state.kind, attr, mask as u32, D::IDENTITY.pkeys.len())?;
        state.value.modify(&request)
    })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::query_qp`.
pub(crate) unsafe extern "C" fn query<D: Driver>(
    qp: *mut sys::ib_qp,
    out: *mut sys::ib_qp_attr,
    _mask: c_int,
    init_out: *mut sys::ib_qp_init_attr,
) -> c_int {
    // SAFETY: The queue pair is live.
    let state = unsafe { Qp::<D>::get(qp) };
    let mut attr = state.value.attributes().to_raw();
    state.value.limits().store(&mut attr.cap);
    // SAFETY: The fields that are read never change, and the core passes room for both answers.
    unsafe {
        init_out.write(sys::ib_qp_init_attr {
            event_handler: (*qp).registered_event_handler,
            qp_context: (*qp).qp_context,
            send_cq: (*qp).send_cq,
            recv_cq: (*qp).recv_cq,
            srq: (*qp).srq,
            cap: attr.cap,
            sq_sig_type: state.signalling,
            qp_type: state.kind as u32,
            port_num: PORT,
            ..Default::default()
        });
        out.write(attr);
    }
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::post_send`.
pub(crate) unsafe extern "C" fn post_send<D: Driver>(
    qp: *mut sys::ib_qp,
    first: *const sys::ib_send_wr,
    bad: *mut *const sys::ib_send_wr,
) -> c_int {
    // SAFETY: The queue pair is live.
    let state = unsafe { Qp::<D>::get(qp) };
    if state.kernel.is_some() {
        // SAFETY: These are the arguments of the current call, and only the ULP has the queue pair.
        return unsafe { SendList::lend::<D>(qp, first, bad, |list| state.value.post_send(list)) };
    }
    // Any requests that came with the system call are ignored: a user's are in the ring.
    let Err(error) = state.value.doorbell() else {
        return 0;
    };
    // SAFETY: The core always passes somewhere to name the bad request.
    unsafe { bad.write(first) };
    error.to_errno()
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::post_recv`.
pub(crate) unsafe extern "C" fn post_receive<D: Driver>(
    qp: *mut sys::ib_qp,
    first: *const sys::ib_recv_wr,
    bad: *mut *const sys::ib_recv_wr,
) -> c_int {
    // SAFETY: The queue pair is live, and these are the arguments of the current call.
    unsafe {
        let value = &Qp::<D>::get(qp).value;
        let (target, dma_lkey) = (qp.addr(), (*(*qp).pd).local_dma_lkey);
        ReceiveList::lend(Receiver { target, dma_lkey }, first, bad, |list| {
            value.post_receive(list)
        })
    }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::attach_mcast`.
pub(crate) unsafe extern "C" fn attach<D: Driver>(
    qp: *mut sys::ib_qp,
    group: *mut sys::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: Both are valid during the call.
    errno(|| unsafe { Qp::<D>::get(qp).value.attach(Gid::from_raw(&*group)) })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::detach_mcast`.
pub(crate) unsafe extern "C" fn detach<D: Driver>(
    qp: *mut sys::ib_qp,
    group: *mut sys::ib_gid,
    _lid: u16,
) -> c_int {
    // SAFETY: Both are valid during the call.
    errno(|| unsafe { Qp::<D>::get(qp).value.detach(Gid::from_raw(&*group)) })
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::destroy_qp`.
pub(crate) unsafe extern "C" fn destroy<D: Driver>(
    qp: *mut sys::ib_qp,
    _: *mut sys::ib_udata,
) -> c_int {
    // SAFETY: Once no handler can use the queue pair, this is its last use.
    let state = unsafe {
        Qp::<D>::get(qp).upcalls.revoke();
        Qp::<D>::take(qp)
    };
    // From here on, polling no longer leads a ULP back to the queue pair.
    drop(state.kernel);
    state.value.destroy();
    0
}
