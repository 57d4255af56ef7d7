// SPDX-License-Identifier: GPL-2.0

//! Calls from the driver up to the consumer of an object.
//!
//! A consumer's handler must not run in the call chain of a verb, nor twice at once for one queue,
//! nor after the object has been destroyed. The driver need not care: it may raise anything from
//! any context and under its own locks. What it raises for an object that is destroyed, or that it
//! is still creating, is dropped.

// Unlike the kernel crate's, these are inlined.
use core::sync::atomic::{
    AtomicBool,
    Ordering::{Acquire, Release},
};
use kernel::{
    new_spinlock_irq,
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, ArcBorrow, SpinLockIrq,
    },
};
use kext::{new_bh_work, Bh, BhWork, BhWorkHandler, Cpu};

const COMPLETIONS: u32 = 0;
const EVENTS: u32 = 1;

/// Events that are waiting together are delivered in this order, in which they can occur.
const ORDER: [sys::ib_event_type; 8] = [
    sys::IB_EVENT_COMM_EST,
    sys::IB_EVENT_SQ_DRAINED,
    sys::IB_EVENT_QP_ACCESS_ERR,
    sys::IB_EVENT_QP_REQ_ERR,
    sys::IB_EVENT_QP_FATAL,
    sys::IB_EVENT_QP_LAST_WQE_REACHED,
    sys::IB_EVENT_CQ_ERR,
    sys::IB_EVENT_SRQ_LIMIT_REACHED,
];

/// The object whose consumer is called.
#[derive(Clone, Copy)]
pub(crate) enum Target {
    Cq(*mut sys::ib_cq),
    Qp(*mut sys::ib_qp),
    Srq(*mut sys::ib_srq),
}

// SAFETY: Handlers may be called on any CPU.
unsafe impl Send for Target {}
// SAFETY: The pointers never change, and using them is `unsafe`.
unsafe impl Sync for Target {}

impl Target {
    /// # Safety
    ///
    /// The object must be alive, and no other call for it may be under way.
    unsafe fn call_completion_handler(self) {
        let Self::Cq(cq) = self else { return };
        // SAFETY: Guaranteed by the caller. The handler is set before the queue can be armed.
        unsafe {
            if let Some(handler) = (*cq).comp_handler {
                handler(cq, (*cq).cq_context);
            }
        }
    }

    /// # Safety
    ///
    /// The object must be alive.
    unsafe fn call_event_handler(self, kind: sys::ib_event_type) {
        let mut event = sys::ib_event {
            event: kind,
            ..Default::default()
        };
        // SAFETY: Guaranteed by the caller. The core sets these fields before it calls the driver.
        unsafe {
            let (device, handler, context) = match self {
                Self::Cq(cq) => {
                    event.element.cq = cq;
                    ((*cq).device, (*cq).event_handler, (*cq).cq_context)
                }
                Self::Qp(qp) => {
                    event.element.qp = qp;
                    ((*qp).device, (*qp).event_handler, (*qp).qp_context)
                }
                Self::Srq(srq) => {
                    event.element.srq = srq;
                    ((*srq).device, (*srq).event_handler, (*srq).srq_context)
                }
            };
            event.device = device;
            if let Some(handler) = handler {
                handler(&mut event, context);
            }
        }
    }
}

/// # Invariants
///
/// The object is alive while `alive` is true, and until both work items have been shut down.
#[pin_data]
struct Channel {
    target: Target,
    /// How often each event of [`ORDER`] has yet to be delivered.
    pending: [Atomic<u32>; ORDER.len()],
    /// Whether the object has its value, which a handler's verbs would use.
    is_created: AtomicBool,
    /// Whether the queue has ever been armed. Before that, the core may be setting up its poller.
    was_armed: AtomicBool,
    #[pin]
    alive: SpinLockIrq<bool>,
    #[pin]
    completions: BhWork<Self, COMPLETIONS>,
    #[pin]
    events: BhWork<Self, EVENTS>,
}

impl Channel {
    fn raise(self: ArcBorrow<'_, Self>, kind: sys::ib_event_type) {
        if !self.is_created.load(Acquire) {
            return;
        }
        if let Some((_, count)) = ORDER.iter().zip(&self.pending).find(|(&k, _)| k == kind) {
            count.add(1, Relaxed);
            BhWork::<Self, EVENTS>::queue(self);
        }
    }
}

impl BhWorkHandler<COMPLETIONS> for Channel {
    fn bh_work(&self) -> &BhWork<Self, COMPLETIONS> {
        &self.completions
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, _: &Bh) {
        if this.was_armed.load(Acquire) {
            // SAFETY: The item has not been shut down, and never runs twice at once. A queue that
            // uses it makes no direct calls.
            unsafe { this.target.call_completion_handler() }
        }
    }
}

impl BhWorkHandler<EVENTS> for Channel {
    fn bh_work(&self) -> &BhWork<Self, EVENTS> {
        &self.events
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, _: &Bh) {
        for (&kind, count) in ORDER.iter().zip(&this.pending) {
            for _ in 0..count.xchg(0, Relaxed) {
                // SAFETY: The item has not been shut down.
                unsafe { this.target.call_event_handler(kind) }
            }
        }
    }
}

/// The object's end of its channel. Dropping it ends all calls, and sleeps.
pub(crate) struct Upcalls(Arc<Channel>);

impl Upcalls {
    /// # Safety
    ///
    /// The result must be dropped before the object is freed.
    pub(crate) unsafe fn new(target: Target) -> Result<Self> {
        let channel = pin_init!(Channel {
            target,
            pending: [const { Atomic::new(0) }; ORDER.len()],
            is_created: AtomicBool::new(false),
            was_armed: AtomicBool::new(false),
            alive <- new_spinlock_irq!(true, "rdma::Channel::alive"),
            completions <- new_bh_work!("rdma::Channel::completions"),
            events <- new_bh_work!("rdma::Channel::events"),
        });
        // INVARIANT: `drop` revokes the channel.
        Ok(Self(Arc::pin_init(channel, GFP_KERNEL_ACCOUNT)?))
    }

    /// Lets events through, once the object has its value.
    pub(crate) fn created(&self) {
        self.0.is_created.store(true, Release);
    }

    /// Lets a ULP's completion handler be called.
    #[inline]
    pub(crate) fn armed(&self) {
        if !self.0.was_armed.load(Acquire) {
            self.0.was_armed.store(true, Release);
        }
    }

    /// Waits for the calls under way, and prevents any more.
    pub(crate) fn revoke(&self) {
        *self.0.alive.lock() = false;
        self.0.completions.shutdown();
        self.0.events.shutdown();
    }

    /// Must be called at most once, so that all completions take the same route.
    pub(crate) fn for_cq(&self, user: bool) -> CqEvents {
        CqEvents {
            channel: self.0.clone(),
            direct: user,
        }
    }

    pub(crate) fn for_qp(&self) -> QpEvents {
        QpEvents(self.0.clone())
    }

    pub(crate) fn for_srq(&self) -> SrqEvents {
        SrqEvents(self.0.clone())
    }
}

impl Drop for Upcalls {
    fn drop(&mut self) {
        self.revoke();
    }
}

/// Notifies the consumer of a completion queue. May be used and dropped in any context.
#[derive(Clone)]
pub struct CqEvents {
    channel: Arc<Channel>,
    /// The handler of a user's queue only appends to a file's events, so it can be called anywhere.
    direct: bool,
}

impl CqEvents {
    /// Reports a completion on a queue that was armed for it. The arming is the driver's to track.
    ///
    /// User space is woken at once. A ULP's handler runs later, in a softirq on this CPU.
    #[inline]
    pub fn completion(&self) {
        if !self.direct {
            return BhWork::<Channel, COMPLETIONS>::queue(self.channel.as_arc_borrow());
        }
        let alive = self.channel.alive.lock();
        if *alive {
            // SAFETY: The lock keeps the queue alive, and keeps other calls out.
            unsafe { self.channel.target.call_completion_handler() }
        }
    }

    /// As [`completion`](Self::completion), but a ULP's handler runs on `cpu`.
    pub fn completion_on(&self, cpu: Cpu, bh: &Bh) {
        if self.direct {
            return self.completion();
        }
        BhWork::<Channel, COMPLETIONS>::queue_on(self.channel.as_arc_borrow(), cpu, bh);
    }

    /// Reports that the queue has overflowed.
    pub fn overflow(&self) {
        self.channel.as_arc_borrow().raise(sys::IB_EVENT_CQ_ERR);
    }
}

/// An asynchronous event of a queue pair.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum QpEvent {
    /// The first packet has arrived in the RTR state.
    CommunicationEstablished = sys::IB_EVENT_COMM_EST,
    /// The send queue has drained in the SQD state.
    SendQueueDrained = sys::IB_EVENT_SQ_DRAINED,
    /// The peer has violated access rights.
    AccessError = sys::IB_EVENT_QP_ACCESS_ERR,
    /// The peer has sent an invalid request.
    RequestError = sys::IB_EVENT_QP_REQ_ERR,
    /// The queue pair has failed in a way that no completion can report.
    Fatal = sys::IB_EVENT_QP_FATAL,
    /// The queue pair is in error and will take nothing more from its shared receive queue.
    LastWqeReached = sys::IB_EVENT_QP_LAST_WQE_REACHED,
}

/// Notifies the consumer of a queue pair. May be used and dropped in any context.
#[derive(Clone)]
pub struct QpEvents(Arc<Channel>);

impl QpEvents {
    /// Has a softirq deliver `event`, once for each call.
    pub fn raise(&self, event: QpEvent) {
        self.0.as_arc_borrow().raise(event as u32);
    }
}

/// Notifies the consumer of a shared receive queue. May be used and dropped in any context.
#[derive(Clone)]
pub struct SrqEvents(Arc<Channel>);

impl SrqEvents {
    /// Reports that the queue has fallen below its limit.
    pub fn limit_reached(&self) {
        self.0
            .as_arc_borrow()
            .raise(sys::IB_EVENT_SRQ_LIMIT_REACHED);
    }
}
