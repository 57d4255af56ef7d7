// SPDX-License-Identifier: GPL-2.0

//! A queue of receives: a queue pair's own, or one that several share.

use crate::{
    abi,
    limits::{MAX_SGE, MAX_WR},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{new_bh_lock, Bh, BhGuard, BhLock};
use rdma::{
    ring::{Consumer, MmapInfo, Resize},
    work::{ReceiveQueue, ReceiveSlot},
    ReceiveList, SrqEvents, Udata,
};

enum Store {
    User(Pin<KBox<BhLock<Consumer>>>),
    Kernel(Pin<KBox<ReceiveQueue>>),
}

pub(crate) struct Receives {
    store: Store,
    max_sge: u32,
    capacity: Atomic<u32>,
    /// The occupancy below which a shared queue raises its event, or 0.
    limit: Atomic<u32>,
    events: Option<SrqEvents>,
}

fn new_ring(udata: &Udata<'_>, depth: u32, max_sge: u32) -> Result<Consumer> {
    Consumer::new(udata, depth, abi::receive_slot_size(max_sge))
}

impl Receives {
    /// Makes a queue, for user space if there is `udata`. A shared one has `events`.
    pub(crate) fn new(
        udata: Option<&Udata<'_>>,
        depth: u32,
        max_sge: u32,
        events: Option<SrqEvents>,
    ) -> Result<Arc<Self>> {
        if depth > MAX_WR || max_sge > MAX_SGE {
            return Err(EINVAL);
        }
        let (capacity, store) = match udata {
            Some(udata) => {
                let ring = new_ring(udata, depth, max_sge)?;
                let capacity = ring.capacity();
                let ring = KBox::pin_init(new_bh_lock!(ring), GFP_KERNEL_ACCOUNT)?;
                (capacity, Store::User(ring))
            }
            None => (depth, Store::Kernel(ReceiveQueue::new(depth, max_sge)?)),
        };
        let receives = Self {
            store,
            max_sge,
            capacity: Atomic::new(capacity),
            limit: Atomic::new(0),
            events,
        };
        Ok(Arc::new(receives, GFP_KERNEL_ACCOUNT)?)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.events.is_some()
    }

    pub(crate) fn max_sge(&self) -> u32 {
        self.max_sge
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.capacity.load(Relaxed)
    }

    pub(crate) fn limit(&self) -> u32 {
        self.limit.load(Relaxed)
    }

    pub(crate) fn set_limit(&self, limit: u32) {
        self.limit.store(limit, Relaxed);
    }

    pub(crate) fn mmap_info(&self) -> MmapInfo {
        match &self.store {
            Store::User(ring) => ring.lock(&BhGuard::new()).mmap_info(),
            Store::Kernel(_) => MmapInfo::default(),
        }
    }

    /// Queues a kernel user's receives, from any context.
    pub(crate) fn post(&self, list: ReceiveList<'_>) -> Result {
        match &self.store {
            Store::Kernel(queue) => list.try_for_each(|wr| queue.post(wr)),
            Store::User(_) => Err(EINVAL),
        }
    }

    /// Moves the oldest receive into `slot`. One that makes no sense gives an error, and is in
    /// `slot` all the same.
    #[inline]
    pub(crate) fn take(&self, slot: &mut ReceiveSlot, bh: &Bh) -> Option<Result> {
        let (result, left) = match &self.store {
            Store::User(ring) => {
                let mut ring = ring.lock(bh);
                let result = abi::read_receive(ring.peek(0)?, slot);
                ring.advance();
                (result, ring.occupancy())
            }
            Store::Kernel(queue) => (Ok(()), slot.take_from(queue)? as u32),
        };
        if let Some(events) = &self.events {
            let limit = self.limit();
            if left < limit && self.limit.cmpxchg(limit, 0, Relaxed).is_ok() {
                events.limit_reached();
            }
        }
        Some(result)
    }

    /// Forgets every receive, with no completion.
    pub(crate) fn clear(&self, bh: &Bh) {
        match &self.store {
            Store::User(ring) => ring.lock(bh).discard_all(),
            Store::Kernel(queue) => queue.clear(),
        }
    }

    /// Makes room for `depth` receives, keeping those that are posted. Sleeps.
    pub(crate) fn resize(&self, depth: u32, udata: Option<Udata<'_>>) -> Result {
        if !(1..=MAX_WR).contains(&depth) {
            return Err(EINVAL);
        }
        let capacity = match (&self.store, udata) {
            (Store::User(ring), Some(udata)) => {
                let request: abi::ModifySrq = udata.request()?;
                let mut other = new_ring(&udata, depth, self.max_sge)?;
                let capacity = other.capacity();
                // First, because nothing may fail once the rings have changed places.
                udata.respond_at(request.mmap_info_address, &other.mmap_info())?;
                Resize::run(|resize| ring.lock(&BhGuard::new()).resize(&mut other, resize))?;
                capacity
            }
            (Store::Kernel(queue), None) => queue.resize(depth).map(|()| depth)?,
            _ => return Err(EINVAL),
        };
        self.capacity.store(capacity, Relaxed);
        Ok(())
    }
}
