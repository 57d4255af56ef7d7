// SPDX-License-Identifier: GPL-2.0

//! One connection of the InfiniBand connection manager's.

use crate::{Device, QueuePair, Route};
use core::ptr;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::{Arc, ArcBorrow},
};

/// The READs that may be in flight each way.
pub(crate) const READS: u8 = 4;
/// How long each side waits for the other's message: 4.096 us times 2 to this power, or 1 s.
const RESPONSE_TIMEOUT: u8 = 18;
const TRANSPORT_RETRIES: u8 = 7;
/// Seven would be for ever.
const NOT_READY_RETRIES: u8 = 6;

/// What can happen to a connection.
pub enum CmEvent<'a> {
    /// The server has accepted, with this private data, and waits for [`CmId::confirm`].
    Replied(&'a [u8]),
    /// The caller has confirmed.
    Established,
    /// The peer has refused, or has given up.
    Rejected,
    /// The peer does not answer.
    TimedOut,
    /// The peer has left.
    Disconnected,
}

/// The owner of a [`CmId`].
pub trait CmHandler: Send + Sync + Sized + 'static {
    /// Takes an event. It may sleep, but dropping the ID here would wait for ever.
    fn event(this: ArcBorrow<'_, Self>, event: CmEvent<'_>);
}

/// What a caller asks for.
pub struct Call<'a> {
    /// The service.
    pub service_id: u64,
    /// The private data of the request.
    pub private_data: &'a [u8],
    /// How often a message of the handshake is repeated, up to 15.
    pub retries: u8,
}

/// Owns an ID, whose destruction waits for its handler.
///
/// # Invariants
///
/// `raw` is an ID on `device`, and is ours to destroy.
pub(crate) struct RawId {
    pub(crate) raw: *mut sys::ib_cm_id,
    pub(crate) device: Arc<Device>,
}

// SAFETY: An ID belongs to no thread.
unsafe impl Send for RawId {}

impl RawId {
    /// # Safety
    ///
    /// `handler` must be safe to call with `context` until the result is dropped.
    pub(crate) unsafe fn new(
        device: Arc<Device>,
        handler: sys::ib_cm_handler,
        context: *mut c_void,
    ) -> Result<Self> {
        // SAFETY: The device is valid, and the caller vouches for the rest.
        let raw = from_err_ptr(unsafe { sys::ib_create_cm_id(device.as_raw(), handler, context) })?;
        Ok(Self { raw, device })
    }
}

impl Drop for RawId {
    fn drop(&mut self) {
        // SAFETY: The ID is ours by the type invariant.
        unsafe { sys::ib_destroy_cm_id(self.raw) };
    }
}

/// A connection. Dropping it tells the peer, once, and waits for the handler.
///
/// # Invariants
///
/// The ID's handler is [`Self::handle`], and its context is `handler`, which is dropped after it.
pub struct CmId<H> {
    pub(crate) id: RawId,
    pub(crate) _handler: Arc<H>,
    /// The READs that the peer can make and take, as far as we know.
    pub(crate) reads: (u8, u8),
}

fn starting_psn() -> u32 {
    u32::from_ne_bytes(kext::random_bytes()) >> 8
}

impl<H: CmHandler> CmId<H> {
    /// Asks the far end of `route` to connect with `qp`.
    pub fn call<Q>(
        device: Arc<Device>,
        route: &Route<'_>,
        qp: &QueuePair<Q>,
        call: &Call<'_>,
        handler: Arc<H>,
    ) -> Result<Self> {
        if !route.is_on(&device) {
            return Err(EINVAL);
        }
        let context = Arc::as_ptr(&handler).cast_mut().cast();
        let this = Self {
            // SAFETY: The context is what `handle` expects, and outlives the ID.
            id: unsafe { RawId::new(device, Some(Self::handle), context) }?,
            _handler: handler,
            reads: (READS, READS),
        };
        let mut request = sys::ib_cm_req_param {
            primary_path: route.path(),
            ppath_sgid_attr: route.source_gid(),
            service_id: call.service_id.to_be(),
            qp_num: qp.number(),
            qp_type: sys::IB_QPT_RC,
            starting_psn: starting_psn(),
            private_data: call.private_data.as_ptr().cast(),
            private_data_len: call.private_data.len().try_into()?,
            responder_resources: READS,
            initiator_depth: READS,
            remote_cm_response_timeout: RESPONSE_TIMEOUT,
            local_cm_response_timeout: RESPONSE_TIMEOUT,
            retry_count: TRANSPORT_RETRIES,
            rnr_retry_count: NOT_READY_RETRIES,
            max_cm_retries: call.retries.min(15),
            ..Default::default()
        };
        // SAFETY: The ID is new, the route is on its device, and all is copied during the call.
        to_result(unsafe { sys::ib_send_cm_req(this.id.raw, &mut request) })?;
        Ok(this)
    }

    /// # Safety
    ///
    /// Only for the connection manager to call, as the handler of a `CmId<H>`.
    pub(crate) unsafe extern "C" fn handle(
        id: *mut sys::ib_cm_id,
        event: *const sys::ib_cm_event,
    ) -> c_int {
        // SAFETY: Both are valid during the call. The context is that of an `Arc<H>`, which is held
        // until the ID is destroyed, and that waits for this call.
        let (this, event) = unsafe { (ArcBorrow::<H>::from_raw((*id).context.cast()), &*event) };
        let event = match event.event {
            // SAFETY: A REP has this much private data, which lasts as long as the event.
            sys::IB_CM_REP_RECEIVED => CmEvent::Replied(unsafe {
                &*(event.private_data).cast::<[u8; sys::IB_CM_REP_PRIVATE_DATA_SIZE as usize]>()
            }),
            sys::IB_CM_RTU_RECEIVED | sys::IB_CM_USER_ESTABLISHED => CmEvent::Established,
            sys::IB_CM_REJ_RECEIVED => CmEvent::Rejected,
            sys::IB_CM_REQ_ERROR | sys::IB_CM_REP_ERROR => CmEvent::TimedOut,
            sys::IB_CM_DREQ_RECEIVED => CmEvent::Disconnected,
            _ => return 0,
        };
        H::event(this, event);
        0
    }
}

impl<H> CmId<H> {
    /// Lets `qp` be given receives. A caller does this once the server has replied.
    pub fn prepare<Q>(&self, qp: &mut QueuePair<Q>) -> Result {
        self.advance(qp, sys::IB_QPS_INIT, None)
    }

    /// Starts a [prepared](Self::prepare) queue pair, and accepts the request.
    pub fn reply<Q>(&self, qp: &mut QueuePair<Q>, private_data: &[u8]) -> Result {
        let psn = starting_psn();
        self.start(qp, Some(psn))?;
        let mut reply = sys::ib_cm_rep_param {
            qp_num: qp.number(),
            starting_psn: psn,
            private_data: private_data.as_ptr().cast(),
            private_data_len: private_data.len().try_into()?,
            responder_resources: self.reads.0,
            initiator_depth: self.reads.1,
            rnr_retry_count: NOT_READY_RETRIES,
            ..Default::default()
        };
        // SAFETY: The ID is valid, and the parameters are copied during the call.
        to_result(unsafe { sys::ib_send_cm_rep(self.id.raw, &mut reply) })
    }

    /// Starts a [prepared](Self::prepare) queue pair, and confirms the server's reply.
    pub fn confirm<Q>(&self, qp: &mut QueuePair<Q>) -> Result {
        self.start(qp, None)?;
        // SAFETY: The ID is valid.
        to_result(unsafe { sys::ib_send_cm_rtu(self.id.raw, ptr::null(), 0) })
    }

    fn start<Q>(&self, qp: &mut QueuePair<Q>, psn: Option<u32>) -> Result {
        self.advance(qp, sys::IB_QPS_RTR, psn)?;
        self.advance(qp, sys::IB_QPS_RTS, None)
    }

    /// `psn` is the first that we expect, if the connection manager has yet to be told of it.
    fn advance<Q>(
        &self,
        qp: &mut QueuePair<Q>,
        state: sys::ib_qp_state,
        psn: Option<u32>,
    ) -> Result {
        if qp.domain().device() != self.id.device.as_raw() {
            return Err(EINVAL);
        }
        let mut mask = 0;
        let mut attributes = sys::ib_qp_attr {
            qp_state: state,
            ..Default::default()
        };
        // SAFETY: The ID is valid.
        to_result(unsafe { sys::ib_cm_init_qp_attr(self.id.raw, &mut attributes, &mut mask) })?;
        attributes.rq_psn = psn.unwrap_or(attributes.rq_psn);
        attributes.qp_access_flags = sys::IB_ACCESS_REMOTE_READ as c_int;
        attributes.max_rd_atomic = attributes.max_rd_atomic.min(READS);
        attributes.max_dest_rd_atomic = attributes.max_dest_rd_atomic.min(READS);
        // SAFETY: The queue pair is valid. The attributes name a GID of its device, which the ID
        // holds.
        to_result(unsafe { sys::ib_modify_qp(qp.as_raw(), &mut attributes, mask) })
    }
}
