// SPDX-License-Identifier: GPL-2.0

//! Queue pairs, and who runs them.
//!
//! A queue pair runs to completion on whichever CPU has news for it: in the doorbell, in the
//! receive softirq or in its timer. Only one CPU is inside its [`Engine`] at a time, and a
//! latecomer leaves a note and goes. What is over budget waits for a later softirq, on the CPU that
//! [`placement`] chooses, and the [`pager`] does what must sleep.

mod direct;
mod engine;
mod host;
mod inbox;
mod pace;
mod packet;
mod pager;
mod placement;
mod record;
mod sends;
mod states;
mod visit;
mod wire;

pub(crate) use engine::Engine;
pub(crate) use host::RIGHTS;
pub(crate) use placement::Lease;
pub(crate) use record::Record;
pub(crate) use sends::{Growth, Sends};
pub(crate) use states::{find_state, STATES};

use self::{
    engine::Step,
    pager::Pager,
    placement::Directions,
    visit::{Visit, ACK_REFUSED, TIMER_FIRED},
};
use crate::{
    counters::Counter,
    cq::Cq,
    device::{Device, PdId},
    params,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc, ArcBorrow,
    },
};
use kext::{
    new_bh_work, new_runner, new_work, Bh, BhGuard, BhWork, BhWorkHandler, Runner, Timer,
    TimerHandler, Work, WorkHandler,
};
use net::{DatagramQueue, Datagrams};
use rdma::QpEvents;
use roce::{Identity, Nanos, State};

/// How many steps a poster takes before it leaves the rest to a softirq.
const POSTER_STEPS: usize = 16;
/// How long a process waits for the engine. Who is inside is mostly done with the message that
/// this one answers, and has better things to do next.
const USER_PATIENCE: Nanos = 10_000;

/// The two softirq work items, which take turns. One that queued itself would run again at once,
/// and keep the network's softirq from moving on what it has sent.
const TICK: u32 = 0;
const TOCK: u32 = 1;

/// The packets waiting for a queue pair, in bytes: twice the largest window that we send.
const INBOX_LIMIT: usize = 4 << 20;

/// Who offers packets to a queue pair.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    Network,
    /// A queue pair of the same device, from inside which no other may run.
    Loopback,
}

/// Who has posted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Poster {
    User,
    /// It mostly has more to post, which then leaves together.
    Kernel,
}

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
    pub(crate) record: Record,
}

#[pin_data]
pub(crate) struct Qp {
    pub(crate) setup: Setup,
    /// The state as posting sees it, which cannot enter the engine.
    state: Atomic<u32>,
    directions: Directions,
    pager: Arc<Pager>,
    #[pin]
    arrivals: DatagramQueue,
    /// Empty once the queue pair is destroyed.
    #[pin]
    engine: Runner<Option<KBox<Engine>>>,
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
    /// Makes a queue pair, which lives until it is [shut down](Self::shut_down).
    pub(crate) fn new(setup: Setup, engine: KBox<Engine>) -> Result<Arc<Self>> {
        let pager = Pager::new()?;
        let qp = pin_init!(Self {
            pager,
            setup,
            state: Atomic::new(State::Reset as u32),
            directions: Directions::new(&BhGuard::new()),
            arrivals <- DatagramQueue::new(INBOX_LIMIT),
            engine <- new_runner!(Some(engine)),
            timer <- Timer::new(),
            tick <- new_bh_work!(),
            tock <- new_bh_work!(),
            worker <- new_work!(),
        });
        let qp = Arc::pin_init(qp, GFP_KERNEL_ACCOUNT)?;
        qp.pager.serve(Some(qp.clone()));
        Ok(qp)
    }

    /// Whether the queue pair was in one of `states` a moment ago. Any context.
    pub(crate) fn is_in(&self, states: &[State]) -> bool {
        let current = self.state.load(Relaxed);
        states.iter().any(|&state| state as u32 == current)
    }

    /// Goes into the engine once, unless another CPU is there, and tells where to go on.
    fn step(this: ArcBorrow<'_, Self>, poster: Option<Poster>, bh: &Bh) -> Step {
        let patience = if poster == Some(Poster::User) {
            USER_PATIENCE
        } else {
            0
        };
        let Some(mut visit) = Visit::try_new(&this, patience, bh) else {
            return Step::None;
        };
        let Some(engine) = visit.begin() else {
            return Step::None;
        };
        let now = kext::now();
        let next = direct::step(&this, engine, now, bh)
            .unwrap_or_else(|| engine.step(&this, poster.is_some(), now, bh));
        let mut has_news = visit.end(next.latest);
        if (next.ack.as_ref()).is_some_and(|ack| !ack.send(&this.setup, bh)) {
            this.engine.signal(ACK_REFUSED);
            has_news = true;
        }
        match (has_news, next.step) {
            (true, Step::None) => Step::Here,
            (_, step) => step,
        }
    }

    /// Has the work item `ID` take the next `step`.
    #[inline]
    fn go_on<const ID: u32>(this: ArcBorrow<'_, Self>, step: Step, bh: &Bh)
    where
        Self: BhWorkHandler<ID>,
    {
        match step {
            Step::None => {}
            Step::Here => BhWork::<Self, ID>::queue(this),
            Step::On(cpu) => BhWork::<Self, ID>::queue_on(this, cpu, bh),
            Step::InThread => Work::queue(this),
        }
    }

    /// Takes a step here and now, unless another CPU is at it, and leaves the rest to a softirq.
    fn run(this: ArcBorrow<'_, Self>, bh: &Bh) {
        Self::go_on::<TOCK>(this, Self::step(this, None, bh), bh);
    }

    /// Runs the queue pair for a poster, in any context: at once if packets can be sent from there.
    pub(crate) fn kick(this: ArcBorrow<'_, Self>, poster: Poster) {
        // Bottom halves come on between the steps, which lets what was sent travel on.
        for _ in 0..POSTER_STEPS {
            let bh = match BhGuard::try_new() {
                Some(bh) => bh,
                None if kext::softirq_is_near() => break,
                None => return Work::queue(this),
            };
            let step = (this.directions.for_post(&this.setup, &bh))
                .unwrap_or_else(|| Self::step(this, Some(poster), &bh));
            if step != Step::Here {
                return Self::go_on::<TICK>(this, step, &bh);
            }
        }
        BhWork::<Self, TICK>::queue(this);
    }

    /// Queues packets that have arrived, and gets them taken.
    pub(crate) fn offer(this: ArcBorrow<'_, Self>, run: Datagrams, caller: Caller, bh: &Bh) {
        let elsewhere = this.directions.for_arrival(&this.setup, &run, bh);
        let backlog = (params::BACKLOG_MIB.get() as usize).saturating_mul(1 << 20);
        match (this.arrivals.push(run, backlog, bh), elsewhere) {
            (Err(lost), _) => this.setup.discard_run(Counter::Overrun, &lost, bh),
            // Whoever is to take those before them takes these too.
            (Ok(false), _) => {}
            (Ok(true), Some(step)) => Self::go_on::<TICK>(this, step, bh),
            (Ok(true), None) if caller == Caller::Network => Self::run(this, bh),
            (Ok(true), None) => Self::go_on::<TICK>(this, Step::Here, bh),
        }
    }

    /// Lets the control path at the engine, and then acts on a change of state.
    pub(crate) fn control<R>(
        this: ArcBorrow<'_, Self>,
        change: impl FnOnce(&mut Engine, &Bh) -> R,
    ) -> Option<R> {
        let bh = BhGuard::new();
        let mut visit = Visit::new(&this, &bh);
        let result = visit.peek().map(|engine| change(engine, &bh));
        if visit.end(None) {
            Self::run(this, &bh);
        }
        result
    }

    /// Ends all activity for good, and frees the queues. Sleeps.
    pub(crate) fn shut_down(&self) {
        let engine = self.engine.enter(&BhGuard::new()).take();
        self.timer.shutdown();
        self.tick.shutdown();
        self.tock.shutdown();
        self.worker.shutdown();
        self.pager.serve(None);
        drop(engine);
    }
}

impl TimerHandler for Qp {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    /// Timers expire in crowds. As work items they take turns with the network's softirq, whose
    /// queue they would otherwise overrun.
    fn expired(this: ArcBorrow<'_, Self>, _: &Bh) {
        this.engine.signal(TIMER_FIRED);
        BhWork::<Self, TICK>::queue(this);
    }
}

impl BhWorkHandler<TICK> for Qp {
    fn bh_work(&self) -> &BhWork<Self, TICK> {
        &self.tick
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, bh: &Bh) {
        let elsewhere = this.directions.for_gathered(&this.arrivals, bh);
        let step = elsewhere.unwrap_or_else(|| Self::step(this, None, bh));
        Self::go_on::<TOCK>(this, step, bh);
    }
}

impl BhWorkHandler<TOCK> for Qp {
    const HIGH_PRIORITY: bool = true;

    fn bh_work(&self) -> &BhWork<Self, TOCK> {
        &self.tock
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, bh: &Bh) {
        Self::go_on::<TICK>(this, Self::step(this, None, bh), bh);
    }
}

impl WorkHandler for Qp {
    fn work(&self) -> &Work<Self> {
        &self.worker
    }

    fn run_work(this: ArcBorrow<'_, Self>) {
        Self::run(this, &BhGuard::new());
    }
}
