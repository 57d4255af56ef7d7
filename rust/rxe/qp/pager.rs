// SPDX-License-Identifier: GPL-2.0

//! The thread that takes a queue pair's page faults.
//!
//! A fault lasts as long as the file system behind the page likes. So nobody waits for the pager,
//! and while it sleeps it holds neither the queue pair nor, through that, the network device.

use super::Qp;
use crate::counters::Counter;
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow},
};
use kext::{new_bh_lock, new_work, BhGuard, BhLock, Work, WorkHandler};

#[pin_data]
pub(super) struct Pager {
    #[pin]
    qp: BhLock<Option<Arc<Qp>>>,
    #[pin]
    work: Work<Self>,
}

impl Pager {
    pub(super) fn new() -> Result<Arc<Self>> {
        let pager = pin_init!(Self { qp <- new_bh_lock!(None), work <- new_work!() });
        Arc::pin_init(pager, GFP_KERNEL_ACCOUNT)
    }

    /// Says whom to work for. The two refer to each other until this is called with `None`.
    pub(super) fn serve(&self, mut qp: Option<Arc<Qp>>) {
        core::mem::swap(&mut *self.qp.lock(&BhGuard::new()), &mut qp);
    }

    /// Has the pages that the queue pair wants faulted in, and the queue pair run again.
    pub(super) fn wake(self: ArcBorrow<'_, Self>) {
        Work::queue(self);
    }

    fn with_qp<R>(&self, action: impl FnOnce(ArcBorrow<'_, Qp>) -> Option<R>) -> Option<R> {
        let qp = self.qp.lock(&BhGuard::new()).clone()?;
        action(qp.as_arc_borrow())
    }
}

impl WorkHandler for Pager {
    fn work(&self) -> &Work<Self> {
        &self.work
    }

    fn run_work(this: ArcBorrow<'_, Self>) {
        let Some(miss) =
            this.with_qp(|qp| Qp::control(qp, |engine, _| engine.stores.paging.wanted().cloned())?)
        else {
            return;
        };
        let found = miss.resolve();
        this.with_qp(|qp| {
            Qp::control(qp, |engine, bh| {
                qp.setup.device.counters.add(Counter::PageFault, 1, bh);
                engine.stores.paging.resolved(&miss, found);
            })?;
            Qp::run(qp, &BhGuard::new());
            Some(())
        });
    }
}
