// SPDX-License-Identifier: GPL-2.0

//! The connection manager of one device.

use crate::{
    host::{kernel_error, Kernel},
    lane::Lane,
    receive::{self, Errands},
    senders::Senders,
};
use cm::{CommId, Command, Farewell, Manager, Nanos, QpSetup, Room, LANES};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, ArcBorrow, SpinLockIrq},
};
use kext::{new_work, Bh, Timer, TimerHandler, Work, WorkHandler};
use mad::{Address, Device, Id, Provider, Received, Request};

/// The work item that the timer queues.
const EXPIRY: u32 = 1;

#[pin_data]
pub(crate) struct Cm {
    pub(crate) device: Arc<Device>,
    /// Consumers report events from interrupt handlers. An ID's lock and a port's nest inside.
    #[pin]
    pub(crate) state: SpinLockIrq<State>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    expiry_work: Work<Self, EXPIRY>,
    #[pin]
    pub(crate) errand_work: Work<Self>,
}

pub(crate) struct State {
    pub(crate) manager: Manager<Kernel>,
    pub(crate) senders: Senders,
    pub(crate) errands: Errands,
    /// When the timer goes off.
    alarm: Option<Nanos>,
}

// What is pinned lies behind pointers.
impl Unpin for State {}

impl Cm {
    /// Runs `change` with the lock and the time, and then sees to the timer.
    pub(crate) fn update<R>(
        this: ArcBorrow<'_, Self>,
        change: impl FnOnce(&mut State, Nanos) -> R,
    ) -> R {
        let now = kext::now();
        let mut state = this.state.lock();
        let result = change(&mut state, now);
        let deadlines = [state.manager.deadline(), state.senders.deadline()];
        if let Some(first) = deadlines.into_iter().flatten().min() {
            if state.alarm.is_none_or(|alarm| first < alarm) {
                state.alarm = Some(first);
                Timer::<Self>::arm(this, first);
            }
        }
        result
    }

    /// Allocates what a connection needs. Sleeps.
    pub(crate) fn allocate(
        this: ArcBorrow<'_, Self>,
        id: CommId,
    ) -> Result<(Arc<Id<Self>>, Room<Kernel>)> {
        let owner = Id::new(this.into(), this.device.clone(), id)?;
        Ok((owner, Room::new().ok_or(ENOMEM)?))
    }
}

impl Provider for Cm {
    fn add(device: Arc<Device>) -> Result<Arc<Self>> {
        let (identity, seed) = (device.identity(), u32::from_ne_bytes(kext::random_bytes()));
        let this = pin_init!(Self {
            device,
            state <- new_spinlock_irq!(State {
                manager: Manager::new(Kernel::default(), identity, seed),
                senders: Senders::default(),
                errands: Errands::default(),
                alarm: None,
            }),
            timer <- Timer::new(),
            expiry_work <- new_work!("ib_cm expiry"),
            errand_work <- new_work!("ib_cm errands"),
        });
        let this = Arc::pin_init(this, GFP_KERNEL)?;
        let mut lanes = KVec::with_capacity(LANES, GFP_KERNEL)?;
        for index in 0..LANES {
            lanes.push_within_capacity(Lane::new(this.clone(), index)?)?;
        }
        this.state.lock().manager.host().lanes = lanes;
        Ok(this)
    }

    /// Consumers have lost the device before us, and have destroyed their IDs. What remains are
    /// requests that they never saw, and draining the lanes ends those.
    fn remove(this: &Arc<Self>) {
        let lanes = {
            let mut state = this.state.lock();
            state.errands.clear();
            core::mem::take(&mut state.manager.host().lanes)
        };
        this.errand_work.shutdown();
        this.timer.shutdown();
        this.expiry_work.shutdown();
        lanes.iter().for_each(|lane| lane.close());
        this.state.lock().senders.expire(Nanos::MAX);
    }

    fn received(this: &Arc<Self>, mad: Received) {
        receive::on_arrival(this.as_arc_borrow(), mad);
    }

    fn failed(this: &Arc<Self>, id: CommId, request: &Request, status: u32) {
        Self::update(this.as_arc_borrow(), |state, now| {
            state.manager.failed(id, request, status, now)
        });
    }

    fn create(this: &Arc<Self>) -> Result<Arc<Id<Self>>> {
        let id = this.state.lock().manager.fresh_id();
        let (owner, room) = Self::allocate(this.as_arc_borrow(), id)?;
        let created = this.state.lock().manager.create(id, owner.clone(), room);
        created.map_err(kernel_error)?;
        Ok(owner)
    }

    fn destroy(this: &Arc<Self>, id: CommId, farewell: Farewell) {
        this.state.lock().manager.destroy(id, farewell);
    }

    fn command(this: &Arc<Self>, id: CommId, command: Command<'_, Address>) -> Result {
        Self::update(this.as_arc_borrow(), |state, now| {
            state.manager.command(id, command, now)
        })
        .map_err(kernel_error)
    }

    fn listener(&self, service_id: u64) -> Option<Arc<Id<Self>>> {
        self.state.lock().manager.listener(service_id).cloned()
    }

    fn qp_setup(&self, id: CommId) -> Option<QpSetup<Address>> {
        self.state.lock().manager.qp_setup(id)
    }
}

impl TimerHandler for Cm {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    /// Address handles are made under our lock, and the C rxe driver makes them under one that a
    /// softirq may have interrupted. So ours is not taken here.
    fn expired(this: ArcBorrow<'_, Self>, _: &Bh) {
        Work::<Self, EXPIRY>::queue(this);
    }
}

impl WorkHandler<EXPIRY> for Cm {
    fn work(&self) -> &Work<Self, EXPIRY> {
        &self.expiry_work
    }

    fn run_work(this: ArcBorrow<'_, Self>) {
        Self::update(this, |state, now| {
            state.alarm = None;
            state.manager.expire(now);
            state.senders.expire(now);
        });
    }
}
