// SPDX-License-Identifier: GPL-2.0

//! Datagrams on their way out.

use crate::{trace, Address, Port, Tally};
use cm::{
    wire::{Kind, Mad},
    Agent, CommId, Patience,
};
use core::{mem::ManuallyDrop, ptr};
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::atomic::{Atomic, Full, Relaxed},
};

/// With this many datagrams in flight on a port, those that peers can provoke at will are not
/// sent. The MAD layer would queue any number.
const MAX_IN_FLIGHT: u32 = 1024;

/// Whether a datagram may be left out when the port is busy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Need {
    /// It may not.
    Essential,
    /// The peer asks again if it gets no answer.
    Optional,
}

/// One reference to a send buffer.
///
/// # Invariants
///
/// The buffer comes from `ib_create_send_mad`, holds a [`Mad`] and owns its address handle. Its
/// first context word is the ID that awaits an answer, or zero. The second counts the references.
#[derive(PartialEq)]
struct Buffer(*mut sys::ib_mad_send_buf);

// SAFETY: A send buffer can be posted, cancelled and freed by any thread, in any context.
unsafe impl Send for Buffer {}

impl Buffer {
    fn references(&self) -> &Atomic<usize> {
        // SAFETY: The word is valid, and is only accessed atomically.
        unsafe { Atomic::from_ptr((&raw mut (*self.0).context[1]).cast()) }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.references().fetch_sub(1, Full) == 1 {
            // SAFETY: This was the last reference. The buffer keeps its agent, and so the
            // protection domain of the handle, until it is freed.
            unsafe {
                sys::rdma_destroy_ah_user((*self.0).ah, 0, ptr::null_mut());
                sys::ib_free_send_mad(self.0);
            }
        }
    }
}

/// A datagram that the MAD layer retransmits. Dropping it cancels it.
#[derive(PartialEq)]
pub struct Request(Buffer);

impl Request {
    /// Restarts the wait for an answer, with a new timeout. Does nothing once the request has ended.
    pub fn extend(&self, timeout_ms: u32) {
        self.modify(timeout_ms.max(1));
    }

    fn modify(&self, timeout_ms: u32) {
        // SAFETY: The buffer is valid, and so is its agent.
        unsafe { sys::ib_modify_mad(self.0 .0, timeout_ms) };
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        self.modify(0);
    }
}

impl Address {
    /// Sends a datagram once, to queue pair `qpn`. Any context.
    pub fn send(&self, qpn: u32, mad: &Mad, need: Need) -> Result {
        let in_flight = &self.port().state.in_flight;
        let posted = match in_flight.fetch_add(1, Relaxed) {
            MAX_IN_FLIGHT.. if need == Need::Optional => Err(ENOBUFS),
            _ => self.post(Agent::Main, qpn, mad, None).map(drop),
        };
        posted.inspect_err(|_| {
            in_flight.fetch_sub(1, Relaxed);
        })
    }

    /// Sends a datagram on behalf of `id` until it is cancelled or `patience` ends. Any context.
    pub fn request(
        &self,
        agent: Agent,
        qpn: u32,
        mad: &Mad,
        id: CommId,
        patience: Patience,
    ) -> Result<Request> {
        self.post(agent, qpn, mad, Some((id, patience)))
            .map(Request)
    }

    fn post(
        &self,
        agent: Agent,
        qpn: u32,
        mad: &Mad,
        request: Option<(CommId, Patience)>,
    ) -> Result<Buffer> {
        let agents = self.port().state.agents.lock();
        let agents = agents.as_ref().ok_or(ENODEV)?;
        let agent = match agent {
            Agent::Main => agents.main,
            Agent::Reply => agents.reply,
        };
        let mut attributes = self.attributes();
        // SAFETY: The agent is registered while the lock is held, and `self` keeps the GID valid.
        let ah = unsafe { sys::rdma_create_ah((*(*agent).qp).pd, &mut attributes, 0) };
        let ah = from_err_ptr(ah)?;
        // SAFETY: The agent is registered.
        let raw = from_err_ptr(unsafe {
            sys::ib_create_send_mad(
                agent,
                qpn,
                self.pkey_index(),
                0,
                sys::IB_MGMT_MAD_HDR as c_int,
                sys::IB_MGMT_MAD_DATA as c_int,
                sys::GFP_ATOMIC,
                sys::IB_MGMT_BASE_VERSION as u8,
            )
        })
        // SAFETY: The handle has not been used.
        .inspect_err(|_| unsafe { _ = sys::rdma_destroy_ah_user(ah, 0, ptr::null_mut()) })?;

        // SAFETY: The buffer is new and zeroed, and has room for a datagram.
        unsafe {
            (*raw).mad.cast::<Mad>().write(*mad);
            (*raw).ah = ah;
            (*raw).context[1] = ptr::without_provenance_mut(2);
            if let Some((id, patience)) = request {
                (*raw).context[0] = ptr::without_provenance_mut(id as usize);
                (*raw).timeout_ms =
                    c_int::try_from(patience.timeout_ms.max(1)).unwrap_or(c_int::MAX);
                (*raw).retries = patience.retries.into();
            }
        }
        trace::sending(&self.port().device, mad);
        let (ours, posted) = (Buffer(raw), Buffer(raw));
        // SAFETY: The buffer is complete, and its agent is registered.
        to_result(unsafe { sys::ib_post_send_mad(raw, ptr::null_mut()) })?;
        // `finish` takes it back.
        core::mem::forget(posted);
        Ok(ours)
    }
}

/// Counts a send that has ended, and calls `failed` if it is a request that is still wanted.
///
/// # Safety
///
/// `raw` must have been posted on `port`, and the MAD layer must be handing it back.
pub(crate) unsafe fn finish(
    port: &Port,
    raw: *mut sys::ib_mad_send_buf,
    failed: impl FnOnce(CommId, &Request),
) {
    let buffer = Buffer(raw);
    // SAFETY: The buffer is valid, and the MAD layer no longer writes these fields.
    let (kind, retries, id) = unsafe {
        let kind = Kind::of(&*(*raw).mad.cast());
        (kind, (*raw).retries as u64, (*raw).context[0].addr())
    };
    let counters = &port.state.counters;
    counters.add(Tally::Sent, kind, retries.saturating_add(1));
    if retries != 0 {
        counters.add(Tally::Retried, kind, retries);
    }
    if id == 0 {
        port.state.in_flight.fetch_sub(1, Relaxed);
    } else if buffer.references().load(Relaxed) > 1 {
        failed(id as CommId, &ManuallyDrop::new(Request(Buffer(raw))));
    }
}
