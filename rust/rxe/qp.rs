// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, and who runs them.
//!
//! A queue pair runs to completion on whichever CPU has news for it: in the doorbell, in the receive
//! softirq or in its timer. Only one CPU is inside its [`Engine`] at a time, and a latecomer leaves
//! a note and goes. A worker takes what is over budget and what must sleep.

mod direct;
mod host;
mod inbox;
mod sends;
mod wire;

pub(crate) use host::RIGHTS;
pub(crate) use sends::Sends;

use self::{host::Host, inbox::Inbox, wire::Wire};
use crate::{
    counters::Counter,
    cq::{Aftermath, Cq},
    device::{Device, PdId},
    memory::Paging,
    path::Path,
    receives::Receives,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, ArcBorrow,
    },
};
use kext::{
    new_bh_work, new_runner, new_work, Bh, BhGuard, BhLockGuard, BhWork, BhWorkHandler, Runner,
    Timer, TimerHandler, Work, WorkHandler,
};
use net::{DatagramQueue, Datagrams};
use rdma::{work::ReceiveSlot, QpEvent, QpEvents};
use roce::{Identity, Nanos, Progress, Reply, State, Transport};

/// The notes that latecomers leave.
const NEWS: u32 = 1;
const TIMER_FIRED: u32 = 2;

/// How often one caller goes in before it leaves the rest to the worker.
const ROUNDS: usize = 8;
/// The packets waiting for a queue pair, in bytes: twice the largest window that we send.
const INBOX_LIMIT: usize = 4 << 20;

/// What a queue pair is for its whole life.
pub(crate) struct Setup {
    pub(crate) device: Arc<Device>,
    pub(crate) identity: Identity,
    pub(crate) pd: PdId,
    /// That of the shared receive queue, if there is one.
    pub(crate) receive_pd: PdId,
    pub(crate) send_cq: Arc<Cq>,
    pub(crate) receive_cq: Arc<Cq>,
    pub(crate) events: QpEvents,
    pub(crate) signal_all: bool,
}

#[pin_data]
pub(crate) struct Qp {
    pub(crate) setup: Setup,
    /// The state as posting sees it, which cannot enter the engine.
    state: Atomic<u32>,
    #[pin]
    arrivals: DatagramQueue,
    /// Empty once the queue pair is destroyed.
    #[pin]
    engine: Runner<Option<Engine>>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    softirq: BhWork<Self>,
    #[pin]
    worker: Work<Self>,
}

/// All that changes as a queue pair runs.
pub(crate) struct Engine {
    pub(crate) transport: Transport,
    pub(crate) path: Option<Path>,
    pub(crate) stores: Stores,
    inbox: Inbox,
    /// When the timer fires. It is moved only to make it earlier.
    armed: Option<Nanos>,
}

/// What the transport reaches through its [`Host`].
pub(crate) struct Stores {
    sends: Sends,
    receives: Arc<Receives>,
    receive: ReceiveSlot,
    pub(crate) replies: KVec<Reply>,
    paging: Paging,
    send_cq: Aftermath,
    receive_cq: Aftermath,
}

impl Engine {
    pub(crate) fn new(
        identity: Identity,
        sends: Sends,
        receives: Arc<Receives>,
        receive: ReceiveSlot,
    ) -> Self {
        Self {
            transport: Transport::new(identity),
            path: None,
            stores: Stores {
                sends,
                receives,
                receive,
                replies: KVec::new(),
                paging: Paging::default(),
                send_cq: Aftermath::default(),
                receive_cq: Aftermath::default(),
            },
            inbox: Inbox::default(),
            armed: None,
        }
    }

    /// Forgets every request, with no completion.
    pub(crate) fn reset(&mut self, bh: &Bh) {
        self.transport.set_state(State::Reset);
        self.path = None;
        let stores = &mut self.stores;
        stores.sends.clear();
        stores.receive.retire();
        if !stores.receives.is_shared() {
            stores.receives.clear(bh);
        }
        stores.replies.clear();
        stores.paging = Paging::default();
    }

    /// Takes the packets that have arrived, and answers and sends through the network.
    fn step(&mut self, qp: &Qp, now: Nanos, bh: &Bh) -> Progress {
        let Self {
            transport,
            path,
            stores,
            inbox,
            ..
        } = self;
        if transport.identity().service == roce::wire::Service::Ud {
            transport.attributes.mtu = qp.setup.device.active_mtu();
        }
        let mut host = Host::new(&qp.setup, stores, bh);
        let received = inbox.drain(&qp.arrivals, transport, &mut host, path.as_ref(), now);
        let mut wire = Wire::new(&qp.setup, path.as_ref(), bh);
        let sent = transport.transmit(now, &mut host, &mut wire);
        // A packet that had to wait for our responses can go on once some have left.
        let is_unblocked = inbox.is_stalled() && wire.has_sent();
        more_if(received == Progress::More || sent == Progress::More || is_unblocked)
    }
}

fn more_if(more: bool) -> Progress {
    if more {
        Progress::More
    } else {
        Progress::Done
    }
}

/// The right to be inside the engine of a queue pair that has not been destroyed.
struct Visit<'a> {
    qp: ArcBorrow<'a, Qp>,
    engine: BhLockGuard<'a, Option<Engine>>,
}

impl Visit<'_> {
    /// Reads the notes, and gives the engine.
    fn begin(&mut self) -> Option<&mut Engine> {
        let notes = self.qp.engine.take_pending();
        let engine = (*self.engine).as_mut()?;
        if notes & TIMER_FIRED != 0 {
            engine.armed = None;
        }
        Some(engine)
    }

    /// Leaves the engine and does what it has called for, with its timer due by `latest` as well.
    /// Tells whether somebody has to go in again.
    fn end(self, latest: Option<Nanos>) -> bool {
        let Self {
            qp,
            engine: mut guard,
        } = self;
        let Some(engine) = (*guard).as_mut() else {
            return false;
        };
        let send_cq = core::mem::take(&mut engine.stores.send_cq);
        let receive_cq = core::mem::take(&mut engine.stores.receive_cq);

        if (send_cq.overflowed || receive_cq.overflowed) && engine.transport.state() != State::Error
        {
            engine.transport.set_state(State::Error);
            qp.setup.events.raise(QpEvent::Fatal);
        }
        // A post that read the old state has not asked for a run, so one follows every change.
        let state = engine.transport.state() as u32;
        let has_changed = qp.state.load(Relaxed) != state;
        if has_changed {
            qp.state.store(state, Relaxed);
        }

        let deadline = [engine.transport.deadline(), latest]
            .into_iter()
            .flatten()
            .min();
        if let Some(deadline) = deadline.filter(|&due| engine.armed.is_none_or(|at| due < at)) {
            engine.armed = Some(deadline);
            Timer::arm(qp, deadline);
        }
        if engine.stores.paging.wanted().is_some() {
            Work::queue(qp);
        }

        drop(guard);
        qp.setup.send_cq.settle(send_cq);
        qp.setup.receive_cq.settle(receive_cq);
        has_changed || qp.engine.is_pending()
    }
}

impl Qp {
    pub(crate) fn new(setup: Setup, engine: Engine) -> Result<Arc<Self>> {
        let qp = pin_init!(Self {
            setup,
            state: Atomic::new(State::Reset as u32),
            arrivals <- DatagramQueue::new(INBOX_LIMIT),
            engine <- new_runner!(Some(engine)),
            timer <- Timer::new(),
            softirq <- new_bh_work!(),
            worker <- new_work!(),
        });
        Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)
    }

    /// Whether the queue pair was in one of `states` a moment ago. Any context.
    pub(crate) fn is_in(&self, states: &[State]) -> bool {
        let current = self.state.load(Relaxed);
        states.iter().any(|&state| state as u32 == current)
    }

    /// Does what there is to do, here and now, unless another CPU is at it.
    pub(crate) fn run(this: ArcBorrow<'_, Self>, bh: &Bh) {
        this.engine.signal(NEWS);
        for _ in 0..ROUNDS {
            let Some(engine) = this.engine.try_enter(bh) else {
                return;
            };
            let mut visit = Visit { qp: this, engine };
            let Some(engine) = visit.begin() else {
                return;
            };
            let now = kext::now();
            let (progress, latest) = direct::step(&this, engine, now, bh)
                .unwrap_or_else(|| (engine.step(&this, now, bh), None));
            if !visit.end(latest) && progress == Progress::Done {
                return;
            }
        }
        Work::queue(this);
    }

    /// Has a softirq run the queue pair, for a caller that may be inside another.
    pub(crate) fn run_soon(this: ArcBorrow<'_, Self>, _: &Bh) {
        BhWork::queue(this);
    }

    /// Runs the queue pair from any context: at once if packets can be sent from there.
    pub(crate) fn kick(this: ArcBorrow<'_, Self>) {
        match BhGuard::try_new() {
            Some(bh) => Self::run(this, &bh),
            None => BhWork::queue(this),
        }
    }

    /// Queues packets that have arrived, and calls `start` to get them taken.
    pub(crate) fn offer(
        this: ArcBorrow<'_, Self>,
        datagrams: Datagrams,
        start: fn(ArcBorrow<'_, Self>, &Bh),
        bh: &Bh,
    ) {
        match this.arrivals.push(datagrams, bh) {
            Ok(()) => start(this, bh),
            Err(lost) => (this.setup.device.counters).add(Counter::Overrun, lost.len(), bh),
        }
    }

    /// Lets the control path at the engine, and then acts on what it has changed.
    pub(crate) fn control<R>(
        this: ArcBorrow<'_, Self>,
        change: impl FnOnce(&mut Engine, &Bh) -> R,
    ) -> Option<R> {
        let bh = BhGuard::new();
        let mut visit = Visit {
            qp: this,
            engine: this.engine.enter(&bh),
        };
        let result = visit.begin().map(|engine| change(engine, &bh));
        visit.end(None);
        Self::run(this, &bh);
        result
    }

    /// Ends all activity for good, and frees the queues. Sleeps.
    pub(crate) fn shut_down(&self) {
        let engine = self.engine.enter(&BhGuard::new()).take();
        self.timer.shutdown();
        self.softirq.shutdown();
        self.worker.shutdown();
        drop(engine);
    }
}

impl TimerHandler for Qp {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(this: ArcBorrow<'_, Self>, bh: &Bh) {
        this.engine.signal(TIMER_FIRED);
        Self::run(this, bh);
    }
}

impl BhWorkHandler for Qp {
    fn bh_work(&self) -> &BhWork<Self> {
        &self.softirq
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, bh: &Bh) {
        Self::run(this, bh);
    }
}

impl WorkHandler for Qp {
    fn work(&self) -> &Work<Self> {
        &self.worker
    }

    fn run_work(this: ArcBorrow<'_, Self>) {
        let miss = Self::control(this, |engine, _| engine.stores.paging.wanted().cloned());
        if let Some(miss) = miss.flatten() {
            let found = miss.resolve();
            Self::control(this, |engine, bh| {
                this.setup.device.counters.add(Counter::PageFault, 1, bh);
                engine.stores.paging.resolved(found);
            });
        }
    }
}
