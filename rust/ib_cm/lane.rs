// SPDX-License-Identifier: GPL-2.0

//! The workers that call consumers' handlers.

use crate::Cm;
use kernel::{
    prelude::*,
    sync::{Arc, ArcBorrow},
};
use kext::{new_work, Work, WorkHandler};
use mad::Id;

/// Delivers one queue of events. A handler that sleeps holds up only its own lane.
#[pin_data]
pub(crate) struct Lane {
    cm: Arc<Cm>,
    index: usize,
    #[pin]
    work: Work<Self>,
}

impl Lane {
    pub(crate) fn new(cm: Arc<Cm>, index: usize) -> Result<Arc<Self>> {
        let lane = pin_init!(Self { cm, index, work <- new_work!("ib_cm lane") });
        Arc::pin_init(lane, GFP_KERNEL)
    }

    pub(crate) fn wake(this: &Arc<Self>) {
        Work::<Self>::queue(this.as_arc_borrow());
    }

    /// Stops the worker for good, and delivers what it has left.
    pub(crate) fn close(&self) {
        self.work.shutdown();
        self.drain();
    }

    fn drain(&self) {
        let next = || self.cm.state.lock().manager.next_event(self.index);
        while let Some(delivery) = next() {
            Id::deliver(&delivery);
            kernel::task::might_sleep();
        }
    }
}

impl WorkHandler for Lane {
    fn work(&self) -> &Work<Self> {
        &self.work
    }

    fn run_work(this: ArcBorrow<'_, Self>) {
        this.drain();
    }
}
