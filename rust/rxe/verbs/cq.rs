// SPDX-License-Identifier: GPL-2.0

//! The verbs of a completion queue.

use crate::{
    cq::{Cq, Store},
    device::Device,
    limits::MAX_CQE,
    quota::Claim,
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use rdma::{
    ring::Producer,
    work::{KernelCq, PollBuffer, UserCqe},
    Arm, CqInit, Udata,
};

pub(crate) struct CqHandle {
    pub(super) cq: Arc<Cq>,
    capacity: Atomic<u32>,
    _counted: Claim,
}

fn checked(entries: u32) -> Result<u32> {
    (1..=MAX_CQE)
        .contains(&entries)
        .then_some(entries)
        .ok_or(EINVAL)
}

/// Makes a ring, and tells user space where to map it.
fn offer_ring(udata: &Udata<'_>, entries: u32) -> Result<Producer> {
    let ring = Producer::new(udata, entries, size_of::<UserCqe>())?;
    udata.respond(&ring.mmap_info())?;
    Ok(ring)
}

impl rdma::CompletionQueue<Device> for CqHandle {
    fn create(device: &Arc<Device>, init: CqInit<'_>) -> Result<Self> {
        let entries = checked(init.entries)?;
        let counted = device.cq_quota.claim()?;
        let (capacity, store) = match &init.udata {
            Some(udata) => {
                let ring = offer_ring(udata, entries)?;
                (ring.capacity(), Store::User(ring))
            }
            None => (entries, Store::Kernel(KernelCq::new(entries as usize)?)),
        };
        Ok(Self {
            cq: Arc::pin_init(Cq::new(store, init.events), GFP_KERNEL_ACCOUNT)?,
            capacity: Atomic::new(capacity),
            _counted: counted,
        })
    }

    fn capacity(&self) -> u32 {
        self.capacity.load(Relaxed)
    }

    fn resize(&self, entries: u32, udata: Udata<'_>) -> Result {
        let mut ring = offer_ring(&udata, checked(entries)?)?;
        let capacity = ring.capacity();
        self.cq.resize(&mut ring, entries)?;
        self.capacity.store(capacity, Relaxed);
        Ok(())
    }

    fn poll(&self, buffer: &mut PollBuffer<'_>) {
        self.cq.poll(buffer);
    }

    fn arm(&self, arm: Arm) -> bool {
        self.cq.arm(arm)
    }
}
