// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, and who runs them.
//!
//! A queue pair runs to completion on whichever CPU has news for it: in the doorbell, in the receive
//! softirq or in its timer. Only one CPU is inside its [`Engine`] at a time, and a latecomer leaves
//! a note and goes. What is over budget waits for a later softirq, and a worker does what
//! must sleep.

mod direct;
mod engine;
mod host;
mod inbox;
mod sends;
mod visit;
mod wire;

pub(crate) use engine::Engine;
pub(crate) use host::RIGHTS;
pub(crate) use sends::{Growth, Sends};

use self::{
    engine::Next,
    visit::{Visit, NEWS, TIMER_FIRED},
};
use crate::{
    counters::Counter,
    cq::Cq,
    device::{Device, PdId},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, ArcBorrow,
    },
};
use kext::{
    new_bh_work, new_runner, new_work, AtomicCpu, Bh, BhGuard, BhWork, BhWorkHandler, Cpu, Runner,
    Timer, TimerHandler, Work, WorkHandler,
};
use net::{DatagramQueue, Datagrams};
use rdma::QpEvents;
use roce::{Identity, State};

/// How many steps a poster takes before it leaves the rest to a softirq.
const POSTER_STEPS: usize = 16;

/// The two softirq work items, which take turns. One that queued itself would run again at once,
/// and keep the network's softirq from moving on what it has sent.
const TICK: u32 = 0;
const TOCK: u32 = 1;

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
    /// The CPU that works off a backlog of packets.
    receiver: AtomicCpu,
    #[pin]
    arrivals: DatagramQueue,
    /// Empty once the queue pair is destroyed.
    #[pin]
    engine: Runner<Option<Engine>>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    tick: BhWork<Self, TICK>,
    #[pin]
    tock: BhWork<Self, TOCK>,
    #[pin]
    worker: Work<Self>,
}

impl Qp {
    pub(crate) fn new(setup: Setup, engine: Engine) -> Result<Arc<Self>> {
        let qp = pin_init!(Self {
            setup,
            state: Atomic::new(State::Reset as u32),
            receiver: AtomicCpu::new(Cpu::current(&BhGuard::new())),
            arrivals <- DatagramQueue::new(INBOX_LIMIT),
            engine <- new_runner!(Some(engine)),
            timer <- Timer::new(),
            tick <- new_bh_work!(),
            tock <- new_bh_work!(),
            worker <- new_work!(),
        });
        Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)
    }

    /// Whether the queue pair was in one of `states` a moment ago. Any context.
    pub(crate) fn is_in(&self, states: &[State]) -> bool {
        let current = self.state.load(Relaxed);
        states.iter().any(|&state| state as u32 == current)
    }

    /// Goes into the engine once, unless another CPU is there, and tells what is left to do.
    fn step(this: ArcBorrow<'_, Self>, poster: bool, bh: &Bh) -> Next {
        this.engine.signal(NEWS);
        let Some(mut visit) = Visit::try_new(&this, bh) else {
            return Next::default();
        };
        let Some(engine) = visit.begin() else {
            return Next::default();
        };
        let now = kext::now();
        let mut next = direct::step(&this, engine, now, bh)
            .unwrap_or_else(|| engine.step(&this, poster, now, bh));
        if visit.end(next.latest) {
            next.send_on.get_or_insert(Cpu::current(bh));
            next.receives |= !this.arrivals.is_empty();
        }
        next
    }

    /// Has the work item `ID` do what is `next`, each thing on its own CPU.
    #[inline]
    fn go_on<const ID: u32>(this: ArcBorrow<'_, Self>, next: Next, bh: &Bh)
    where
        Self: BhWorkHandler<ID>,
    {
        let receive_on = next.receives.then(|| this.receiver.get());
        if let Some(cpu) = receive_on.or(next.send_on) {
            BhWork::<Self, ID>::queue_on(this, cpu, bh);
        }
    }

    /// Takes a step here and now, unless another CPU is at it, and leaves the rest to a softirq.
    pub(crate) fn run(this: ArcBorrow<'_, Self>, bh: &Bh) {
        Self::go_on::<TOCK>(this, Self::step(this, false, bh), bh);
    }

    /// Has a softirq run the queue pair, for a caller that may be inside another.
    pub(crate) fn run_soon(this: ArcBorrow<'_, Self>, _: &Bh) {
        BhWork::<Self, TICK>::queue(this);
    }

    /// Has another CPU take the packets that have arrived on this one.
    pub(crate) fn run_next_door(this: ArcBorrow<'_, Self>, bh: &Bh) {
        let cpu = Cpu::next_door(bh);
        this.receiver.set(cpu);
        BhWork::<Self, TICK>::queue_on(this, cpu, bh);
    }

    /// Runs the queue pair for a poster, in any context: at once if packets can be sent from there.
    pub(crate) fn kick(this: ArcBorrow<'_, Self>) {
        // Bottom halves come on between the steps, which lets what was sent travel on.
        for _ in 0..POSTER_STEPS {
            let Some(bh) = BhGuard::try_new() else { break };
            let next = Self::step(this, true, &bh);
            if next.send_on.is_none() {
                return Self::go_on::<TICK>(this, next, &bh);
            }
        }
        BhWork::<Self, TICK>::queue(this);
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
        let mut visit = Visit::new(&this, &bh);
        let result = visit.begin().map(|engine| change(engine, &bh));
        visit.end(None);
        Self::run(this, &bh);
        result
    }

    /// Ends all activity for good, and frees the queues. Sleeps.
    pub(crate) fn shut_down(&self) {
        let engine = self.engine.enter(&BhGuard::new()).take();
        self.timer.shutdown();
        self.tick.shutdown();
        self.tock.shutdown();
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

impl BhWorkHandler<TICK> for Qp {
    fn bh_work(&self) -> &BhWork<Self, TICK> {
        &self.tick
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, bh: &Bh) {
        Self::run(this, bh);
    }
}

impl BhWorkHandler<TOCK> for Qp {
    const HIGH_PRIORITY: bool = true;

    fn bh_work(&self) -> &BhWork<Self, TOCK> {
        &self.tock
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, bh: &Bh) {
        Self::go_on::<TICK>(this, Self::step(this, false, bh), bh);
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
