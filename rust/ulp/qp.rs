// SPDX-License-Identifier: GPL-2.0

//! A reliable queue pair, which owns the memory that its requests name.

mod rdma;

pub use rdma::{Remote, Role};

use crate::{buffer::Lent, cq::Cq, Buffer, CompletionHandler, Device, Domain};
use core::ptr;
use kernel::{
    error::{from_err_ptr, to_result},
    prelude::*,
    sync::Arc,
};
use kext::Fifo;
use rdma::Slot;

// The IDs of requests say only what kind they are, since each kind completes in order.
const RECEIVE: u64 = 1;
const SEND: u64 = 2;
const SOURCE_DONE: u64 = 3;
const SINK_DONE: u64 = 4;
const SILENT: u64 = 5;

/// Room for the requests of both regions, and for those of their last use.
const REGION_REQUESTS: u32 = 10;

/// Something that a queue pair has finished.
pub enum Completion {
    /// The oldest receive buffer holds a message of this length.
    Received(Buffer, usize),
    /// The oldest send has been acknowledged. The flag is the one with which it was posted.
    Sent(Buffer, bool),
    /// A region can be [taken back](QueuePair::take_region).
    Released(Role),
    /// The queue pair has failed, with `ETIMEDOUT` if the peer is silent and else `ECONNRESET`.
    /// It keeps what it has until it is dropped.
    Failed(Error),
}

/// A queue pair with a completion queue and a protection domain of its own.
///
/// Only [`new`](Self::new) and dropping it sleep. After a post has failed, nothing completes.
///
/// # Invariants
///
/// `raw` is a queue pair of `domain` that completes on `cq`, and is ours to free. All the memory
/// that its unfinished requests name is in `receives`, `sends` and the slots. Unless `has_failed`,
/// the two queues hold exactly the buffers that were posted and not given back, in that order.
pub struct QueuePair<H> {
    raw: *mut sys::ib_qp,
    receives: Fifo<Lent>,
    /// Each buffer, and whether its request is signalled.
    sends: Fifo<(Lent, bool)>,
    /// Whether the sends up to the first signalled one are known to have completed.
    is_retiring: bool,
    has_failed: bool,
    source: Slot,
    sink: Slot,
    cq: Cq<H>,
    domain: Arc<Domain>,
}

// SAFETY: None of the verbs' objects belongs to a thread, and the bounds are those of `Arc<H>`.
unsafe impl<H: Send + Sync> Send for QueuePair<H> {}

impl<H: CompletionHandler> QueuePair<H> {
    /// Makes a queue pair with room for so many messages, for a [`CmId`](crate::CmId) to connect.
    pub fn new(device: Arc<Device>, sends: u16, receives: u16, handler: Arc<H>) -> Result<Self> {
        let domain = Domain::new(device)?;
        let mut attributes = sys::ib_qp_init_attr {
            sq_sig_type: sys::IB_SIGNAL_REQ_WR,
            qp_type: sys::IB_QPT_RC,
            ..Default::default()
        };
        let capacity = &mut attributes.cap;
        capacity.max_send_wr = REGION_REQUESTS.saturating_add(sends.into());
        capacity.max_recv_wr = receives.into();
        (capacity.max_send_sge, capacity.max_recv_sge) = (1, 1);
        let entries = capacity.max_send_wr.saturating_add(capacity.max_recv_wr);

        let cq = Cq::new(domain.clone(), entries, handler)?;
        (attributes.send_cq, attributes.recv_cq) = (cq.as_raw(), cq.as_raw());
        let (sends, receives) = (Fifo::new(sends.into())?, Fifo::new(receives.into())?);
        // SAFETY: The domain and the completion queue are valid, and outlive the queue pair.
        let raw = unsafe { sys::rxe_shim_ib_create_qp(domain.as_raw(), &mut attributes) };
        Ok(Self {
            raw: from_err_ptr(raw)?,
            receives,
            sends,
            is_retiring: false,
            has_failed: false,
            source: Slot::default(),
            sink: Slot::default(),
            cq,
            domain,
        })
    }
}

impl<H> QueuePair<H> {
    pub(crate) fn as_raw(&self) -> *mut sys::ib_qp {
        self.raw
    }

    pub(crate) fn number(&self) -> u32 {
        // SAFETY: The queue pair is valid by the type invariant, and its number never changes.
        unsafe { (*self.raw).qp_num }
    }

    /// Returns the domain in which regions for this queue pair are made.
    pub fn domain(&self) -> &Arc<Domain> {
        &self.domain
    }

    /// Takes the result of a post, of which a failure may have posted a part.
    #[inline]
    fn posted(&mut self, status: c_int) -> Result {
        self.has_failed |= status != 0;
        to_result(status)
    }

    /// Offers a whole buffer for the next message.
    #[inline]
    pub fn post_receive(&mut self, buffer: Buffer) -> Result {
        if self.has_failed || self.receives.is_full() {
            return Err(ENOBUFS);
        }
        let length = buffer.len();
        let lent = Lent::new(&self.domain, buffer, length, sys::DMA_FROM_DEVICE)?;
        let mut sge = lent.sge;
        self.receives.push(lent)?;
        let mut request = sys::ib_recv_wr {
            sg_list: &mut sge,
            num_sge: 1,
            ..Default::default()
        };
        request.__bindgen_anon_1.wr_id = RECEIVE;
        // SAFETY: The queue pair is valid, and keeps the buffer until the request has completed.
        self.posted(unsafe { sys::rxe_shim_ib_post_recv(self.raw, &request) })
    }

    /// Sends the first `length` bytes. Unless `signalled`, it completes with the next that is.
    #[inline]
    pub fn post_send(&mut self, buffer: Buffer, length: usize, signalled: bool) -> Result {
        if self.has_failed || self.sends.is_full() {
            return Err(ENOBUFS);
        }
        let lent = Lent::new(&self.domain, buffer, length, sys::DMA_TO_DEVICE)?;
        let mut sge = lent.sge;
        self.sends.push((lent, signalled))?;
        let mut request = request(sys::IB_WR_SEND, if signalled { SEND } else { SILENT });
        (request.sg_list, request.num_sge) = (&mut sge, 1);
        // SAFETY: The queue pair is valid, and keeps the buffer until the request has completed.
        self.posted(unsafe { sys::rxe_shim_ib_post_send(self.raw, &request) })
    }

    /// Returns the next thing that has finished.
    #[inline]
    pub fn poll(&mut self) -> Option<Completion> {
        while !self.has_failed {
            if self.is_retiring {
                let (lent, signalled) = self.sends.pop()?;
                self.is_retiring = !signalled;
                // SAFETY: Sends complete in order, and this one or a later one has completed.
                let buffer = unsafe { lent.reclaim(&self.domain) };
                return Some(Completion::Sent(buffer, signalled));
            }
            let completion = self.cq.poll()?;
            if completion.status != sys::IB_WC_SUCCESS {
                self.has_failed = true;
                return Some(Completion::Failed(match completion.status {
                    sys::IB_WC_RETRY_EXC_ERR => ETIMEDOUT,
                    _ => ECONNRESET,
                }));
            }
            // SAFETY: Both members of the union are plain bits.
            match unsafe { completion.__bindgen_anon_1.wr_id } {
                RECEIVE => {
                    // SAFETY: Receives complete in order, so this is the one that has.
                    let buffer = unsafe { self.receives.pop()?.reclaim(&self.domain) };
                    // A write with immediate data takes a receive too, and leaves it as it was.
                    let is_message = completion.opcode == sys::IB_WC_RECV;
                    let length = if is_message { completion.byte_len } else { 0 };
                    return Some(Completion::Received(buffer, length as usize));
                }
                SEND => self.is_retiring = true,
                SOURCE_DONE => return Some(self.release(Role::Source)),
                SINK_DONE => return Some(self.release(Role::Sink)),
                _ => {}
            }
        }
        None
    }

    /// Asks for one call of the handler, and returns whether to [`poll`](Self::poll) again anyway.
    #[inline]
    pub fn arm(&mut self) -> bool {
        !self.has_failed && self.cq.arm()
    }
}

impl<H> Drop for QueuePair<H> {
    fn drop(&mut self) {
        // SAFETY: The queue pair is ours. Once it is destroyed, the device is done with the buffers.
        unsafe {
            sys::ib_destroy_qp_user(self.raw, ptr::null_mut());
            while let Some(lent) = (self.receives.pop()).or_else(|| Some(self.sends.pop()?.0)) {
                lent.reclaim(&self.domain);
            }
        }
    }
}

/// Returns a request with no memory, which is signalled unless its ID is [`SILENT`].
#[inline]
fn request(opcode: sys::ib_wr_opcode, id: u64) -> sys::ib_send_wr {
    let mut request = sys::ib_send_wr {
        opcode,
        ..Default::default()
    };
    request.__bindgen_anon_1.wr_id = id;
    if id != SILENT {
        request.send_flags = sys::IB_SEND_SIGNALED as c_int;
    }
    request
}
