// SPDX-License-Identifier: GPL-2.0

//! Listening on a service, and the requests that come.

use crate::{
    cm::{RawId, READS},
    ip_of, CmHandler, CmId, Device,
};
use core::{cell::Cell, net::IpAddr};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{rcu, Arc, ArcBorrow},
};

/// What becomes of a request that is not [adopted](Request::adopt).
pub enum Refusal {
    /// The caller is told.
    Reject,
    /// The caller is not told, and so will ask again.
    Ignore,
}

/// Whoever hears the requests for a service.
pub trait RequestHandler {
    /// Takes a request. It may sleep, but dropping the listener or the new ID would wait for ever.
    fn request(request: Request<'_>) -> Result<(), Refusal>;
}

/// A request for a reliable connection.
///
/// # Invariants
///
/// `id` is the request's new ID on `device`, whose first event is being handled. Nobody owns it.
pub struct Request<'a> {
    id: *mut sys::ib_cm_id,
    is_adopted: &'a Cell<bool>,
    reads: (u8, u8),
    device: ArcBorrow<'a, Device>,
    /// The service that it is for.
    pub service_id: u64,
    /// Its private data.
    pub private_data: &'a [u8],
    /// The address to which it was sent.
    pub local: IpAddr,
    /// The address with which the queue pair would be connected.
    pub peer: IpAddr,
    /// The [cookie](sock::Namespace::cookie) of the namespace that has the local address.
    pub namespace: u64,
    /// The index of the interface that has it.
    pub interface: u32,
}

impl Request<'_> {
    /// Returns the device by which it came.
    pub fn device(&self) -> Arc<Device> {
        self.device.into()
    }

    /// Takes the connection. Dropping the result before a [reply](CmId::reply) rejects it.
    pub fn adopt<H: CmHandler>(self, handler: Arc<H>) -> CmId<H> {
        self.is_adopted.set(true);
        // SAFETY: A consumer may replace both while it handles the ID's first event.
        unsafe {
            (*self.id).cm_handler = Some(CmId::<H>::handle);
            (*self.id).context = Arc::as_ptr(&handler).cast_mut().cast();
        }
        // INVARIANT: Once the request is adopted, the connection manager leaves the ID to us.
        let id = RawId {
            raw: self.id,
            device: self.device(),
        };
        CmId {
            id,
            _handler: handler,
            reads: self.reads,
        }
    }
}

/// Listens on one service of one device. Dropping it waits for the requests that are being handled.
pub struct Listener {
    _id: RawId,
}

impl Listener {
    /// Starts to listen. Fails with `EBUSY` if somebody else does.
    pub fn new<H: RequestHandler>(device: Arc<Device>, service_id: u64) -> Result<Self> {
        let context = Arc::as_ptr(&device).cast_mut().cast();
        // SAFETY: The context is what `handle` expects, and the ID holds it.
        let id = unsafe { RawId::new(device, Some(handle::<H>), context) }?;
        // SAFETY: The ID is valid.
        to_result(unsafe { sys::ib_cm_listen(id.raw, service_id.to_be()) })?;
        Ok(Self { _id: id })
    }
}

/// Returns the cookie of the namespace and the index of the interface that have a GID, if that
/// namespace may use the device.
fn whereabouts(gid: &sys::ib_gid_attr) -> Result<(u64, u32)> {
    let _rcu = rcu::read_lock();
    // SAFETY: The entry is held, and RCU keeps its interface and that one's namespace.
    unsafe {
        let netdev = from_err_ptr(sys::rdma_read_gid_attr_ndev_rcu(gid))?;
        let net = sys::rxe_shim_netdev_net(netdev);
        let found = ((*net).net_cookie, (*netdev).ifindex as u32);
        sys::rdma_dev_access_netns(gid.device, net)
            .then_some(found)
            .ok_or(EPERM)
    }
}

/// # Safety
///
/// Only for the connection manager to call, as the handler of a [`Listener`]'s ID.
unsafe extern "C" fn handle<H: RequestHandler>(
    id: *mut sys::ib_cm_id,
    event: *const sys::ib_cm_event,
) -> c_int {
    // Any error makes the connection manager destroy the new ID, which rejects the request.
    let reject = ECONNREFUSED.to_errno();
    // SAFETY: The event is valid during the call.
    let event = unsafe { &*event };
    match event.event {
        sys::IB_CM_REQ_RECEIVED => {}
        sys::IB_CM_SIDR_REQ_RECEIVED => return reject,
        _ => return 0,
    }
    // SAFETY: That is the member for a REQ, and what it points at lasts as long as the event.
    let (parameters, path, gid) = unsafe {
        let parameters = &event.param.req_rcvd;
        let gid = parameters.ppath_sgid_attr.as_ref();
        (parameters, &*parameters.primary_path, gid)
    };
    let Some(gid) = gid.filter(|_| parameters.qp_type == sys::IB_QPT_RC) else {
        return reject;
    };
    let Ok((namespace, interface)) = whereabouts(gid) else {
        return reject;
    };
    let is_adopted = Cell::new(false);
    let verdict = H::request(Request {
        id,
        is_adopted: &is_adopted,
        reads: (
            parameters.responder_resources.min(READS),
            parameters.initiator_depth.min(READS),
        ),
        // SAFETY: The new ID has the listener's context, which is that of an `Arc<Device>`. The
        // listener holds it, and its destruction waits for this call.
        device: unsafe { ArcBorrow::from_raw((*id).context.cast()) },
        // SAFETY: The ID is valid.
        service_id: u64::from_be(unsafe { (*id).service_id }),
        // SAFETY: A REQ has this much private data, which lasts as long as the event.
        private_data: unsafe {
            &*(event.private_data).cast::<[u8; sys::IB_CM_REQ_PRIVATE_DATA_SIZE as usize]>()
        },
        local: ip_of(&gid.gid),
        peer: ip_of(&path.dgid),
        namespace,
        interface,
    });
    match verdict {
        _ if is_adopted.get() => 0,
        Err(Refusal::Ignore) => ENOMEM.to_errno(),
        _ => reject,
    }
}
