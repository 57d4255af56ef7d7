// SPDX-License-Identifier: GPL-2.0

//! Timers and work items.

use crate::{eventually, sleep};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        Arc, ArcBorrow,
    },
};
use kext::{now, Bh, BhGuard, BhWork, BhWorkHandler, Timer, TimerHandler, Work, WorkHandler};

const MILLISECOND: u64 = 1_000_000;

fn in_milliseconds(count: u64) -> u64 {
    now().saturating_add(count.saturating_mul(MILLISECOND))
}

/// Counts the runs of its handlers, each of which asks for another until there have been `wanted`.
#[pin_data]
struct Probe {
    wanted: u32,
    runs: Atomic<u32>,
    last_run: Atomic<u64>,
    #[pin]
    timer: Timer<Self>,
    #[pin]
    work: Work<Self>,
    #[pin]
    bh_work: BhWork<Self>,
}

impl Probe {
    fn new(wanted: u32) -> Result<Arc<Self>> {
        let probe = pin_init!(Self {
            wanted,
            runs: Atomic::new(0),
            last_run: Atomic::new(0),
            timer <- Timer::new(),
            work <- kext::new_work!(),
            bh_work <- kext::new_bh_work!(),
        });
        Arc::pin_init(probe, GFP_KERNEL)
    }

    fn runs(&self) -> u32 {
        self.runs.load(Relaxed)
    }

    /// Counts a run, and tells whether another is wanted.
    fn ran(&self) -> bool {
        self.last_run.store(now(), Relaxed);
        self.runs.fetch_add(1, Full).saturating_add(1) < self.wanted
    }

    /// Whether exactly `runs` happen.
    fn settles_at(&self, runs: u32) -> bool {
        let reached = eventually(|| self.runs() >= runs);
        sleep(30);
        reached && self.runs() == runs
    }
}

impl TimerHandler for Probe {
    fn timer(&self) -> &Timer<Self> {
        &self.timer
    }

    fn expired(this: ArcBorrow<'_, Self>, _: &Bh) {
        if this.ran() {
            Timer::arm(this, in_milliseconds(1));
        }
    }
}

impl WorkHandler for Probe {
    fn work(&self) -> &Work<Self> {
        &self.work
    }

    fn run_work(this: ArcBorrow<'_, Self>) {
        sleep(1);
        if this.ran() {
            Work::queue(this);
        }
    }
}

impl BhWorkHandler for Probe {
    fn bh_work(&self) -> &BhWork<Self> {
        &self.bh_work
    }

    fn run_bh_work(this: ArcBorrow<'_, Self>, _: &Bh) {
        if this.ran() {
            BhWork::queue(this);
        }
    }
}

#[kunit_tests(rxe_timer)]
mod timer {
    use super::*;

    #[test]
    fn fires_once_at_the_latest_deadline_given() -> Result {
        for first in [10, 60_000] {
            let probe = Probe::new(1)?;
            let deadline = in_milliseconds(40);
            let bh = BhGuard::new();
            Timer::arm(probe.as_arc_borrow(), in_milliseconds(first));
            Timer::arm(probe.as_arc_borrow(), deadline);
            drop(bh);
            assert!(probe.settles_at(1));
            assert!(probe.last_run.load(Relaxed) >= deadline);
        }
        Ok(())
    }

    #[test]
    fn handler_can_arm_it_again() -> Result {
        let probe = Probe::new(5)?;
        Timer::arm(probe.as_arc_borrow(), 0);
        assert!(probe.settles_at(5));
        Ok(())
    }

    #[test]
    fn shutdown_is_final_and_releases_the_owner() -> Result {
        let probe = Probe::new(u32::MAX)?;
        Timer::arm(probe.as_arc_borrow(), 0);
        assert!(eventually(|| probe.runs() > 2));
        probe.timer.shutdown();
        let runs = probe.runs();
        Timer::arm(probe.as_arc_borrow(), 0);
        assert!(probe.settles_at(runs));
        assert!(Arc::into_unique_or_drop(probe).is_some());
        Ok(())
    }
}

#[kunit_tests(rxe_work)]
mod work {
    use super::*;

    #[test]
    fn handlers_can_queue_themselves() -> Result {
        for queue in [Work::<Probe>::queue, BhWork::<Probe>::queue] {
            let probe = Probe::new(5)?;
            queue(probe.as_arc_borrow());
            assert!(probe.settles_at(5));
        }
        Ok(())
    }

    #[test]
    fn requests_before_the_start_make_one_run() -> Result {
        let probe = Probe::new(1)?;
        let bh = BhGuard::new();
        (0..3).for_each(|_| BhWork::queue(probe.as_arc_borrow()));
        drop(bh);
        assert!(probe.settles_at(1));
        Ok(())
    }

    #[test]
    fn shutdown_is_final_and_releases_the_owner() -> Result {
        for queue in [Work::<Probe>::queue, BhWork::<Probe>::queue] {
            let probe = Probe::new(u32::MAX)?;
            queue(probe.as_arc_borrow());
            assert!(eventually(|| probe.runs() > 2));
            probe.work.shutdown();
            probe.bh_work.shutdown();
            let runs = probe.runs();
            queue(probe.as_arc_borrow());
            assert!(probe.settles_at(runs));
            assert!(Arc::into_unique_or_drop(probe).is_some());
        }
        Ok(())
    }
}
