// SPDX-License-Identifier: GPL-2.0

//! Going into a queue pair's engine, and what is owed on coming out.

use super::{Engine, Qp};
use crate::trace;
use kernel::{
    alloc::KBox,
    processor::cpu_relax,
    sync::{atomic::Relaxed, ArcBorrow},
};
use kext::{Bh, BhLockGuard, Timer};
use rdma::QpEvent;
use roce::{Nanos, State};

/// The notes that latecomers leave.
const NEWS: u32 = 1;
pub(super) const TIMER_FIRED: u32 = 2;
pub(super) const ACK_REFUSED: u32 = 4;

/// The most by which a timer is delayed.
const MAX_SLACK: Nanos = 1 << 23;

/// The right to be inside the engine of a queue pair that has not been destroyed.
pub(super) struct Visit<'a> {
    qp: ArcBorrow<'a, Qp>,
    engine: BhLockGuard<'a, Option<KBox<Engine>>>,
    bh: &'a Bh,
    /// This CPU works for the other end of the connection.
    pub(super) is_peer: bool,
}

impl<'a> Visit<'a> {
    /// Goes in, unless another CPU is inside for longer than `patience`. That CPU then finds a note.
    #[inline]
    pub(super) fn try_new(qp: &'a ArcBorrow<'_, Qp>, patience: Nanos, bh: &'a Bh) -> Option<Self> {
        let enter = || {
            Some(Self {
                qp: *qp,
                engine: qp.engine.try_enter(bh)?,
                bh,
                is_peer: false,
            })
        };
        enter().or_else(|| {
            let end = kext::now().saturating_add(patience);
            while kext::now() < end {
                cpu_relax();
                if let Some(visit) = enter() {
                    return Some(visit);
                }
            }
            qp.engine.signal(NEWS);
            enter()
        })
    }

    /// Goes in, after whoever is inside.
    pub(super) fn new(qp: &'a ArcBorrow<'_, Qp>, bh: &'a Bh) -> Self {
        let engine = qp.engine.enter(bh);
        Self {
            qp: *qp,
            engine,
            bh,
            is_peer: false,
        }
    }

    /// The engine, with the notes left for whoever runs it.
    pub(super) fn peek(&mut self) -> Option<&mut Engine> {
        (*self.engine).as_deref_mut()
    }

    /// Reads the notes, and gives the engine.
    pub(super) fn begin(&mut self) -> Option<&mut Engine> {
        let notes = self.qp.engine.take_pending();
        let engine = (*self.engine).as_deref_mut()?;
        if notes & TIMER_FIRED != 0 {
            engine.armed = None;
        }
        if notes & ACK_REFUSED != 0 {
            engine.ack_refused();
        }
        Some(engine)
    }

    /// Leaves the engine and does what it has called for, with its timer due by `latest` as well.
    /// Tells whether somebody has to go in again.
    pub(super) fn end(self, latest: Option<Nanos>) -> bool {
        let Self {
            qp,
            engine: mut guard,
            bh,
            is_peer,
        } = self;
        let Some(engine) = (*guard).as_mut() else {
            return false;
        };
        let send_cq = core::mem::take(&mut engine.stores.send_cq);
        let receive_cq = core::mem::take(&mut engine.stores.receive_cq);

        if (send_cq.overflowed || receive_cq.overflowed) && engine.transport.state() != State::Error
        {
            engine.transport.lose_completion();
            qp.setup.events.raise(QpEvent::Fatal);
        }
        let state = engine.transport.state();
        let old = qp.state.load(Relaxed);
        let has_changed = old != state as u32;
        if has_changed {
            trace::changed_state(&qp.setup, old, &engine.transport);
            qp.state.store(state as u32, Relaxed);
        }
        // A post that read the old state has not asked for a run, and a reset leaves packets to drop.
        let has_work = has_changed && !matches!(state, State::Init | State::Rtr);

        let deadline = [engine.transport.deadline(), latest]
            .into_iter()
            .flatten()
            .min();
        if let Some(deadline) = deadline.filter(|&due| engine.armed.is_none_or(|at| due < at)) {
            engine.armed = Some(deadline);
            Timer::arm(qp, coarse(deadline));
        }
        if engine.stores.paging.wanted().is_some() {
            qp.pager.as_arc_borrow().wake();
        }

        drop(guard);
        qp.setup.send_cq.settle(send_cq, is_peer, bh);
        qp.setup.receive_cq.settle(receive_cq, is_peer, bh);
        has_work || qp.engine.is_pending()
    }
}

/// Delays `deadline` by up to half the wait, to a round time. The timers of many queue pairs then
/// share their interrupts.
fn coarse(deadline: Nanos) -> Nanos {
    let slack = (deadline.saturating_sub(kext::now()) / 2).min(MAX_SLACK);
    deadline | (Nanos::MAX.checked_shr(slack.leading_zeros()).unwrap_or(0) >> 1)
}
