// SPDX-License-Identifier: GPL-2.0

//! The work queues of the module, and the wait for its callbacks when it is unloaded.

use crate::cpu::Online;
use core::{
    ptr,
    // Unlike the kernel crate's, this is inlined, and has a conditional update.
    sync::atomic::{AtomicU32, Ordering::SeqCst},
};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full, Relaxed, Release},
        rcu,
    },
    time::{delay::fsleep, Delta},
};

/// The queue of every [`Work`](crate::Work).
pub(crate) static THREADED: Queue = Queue::new();

/// The queue of every [`BhWork`](crate::BhWork).
pub(crate) static SOFTIRQ: Queue = Queue::new();
/// The same for those that ask for high priority.
pub(crate) static HIGH_SOFTIRQ: Queue = Queue::new();

/// One for the [`Runtime`] and one for each [`Hold`]; zero while there is no `Runtime`.
static USERS: AtomicU32 = AtomicU32::new(0);

/// Lets deferred code run, and sees to it that none runs once it has been dropped.
///
/// A module makes one before anything else and drops it last, in a context that may sleep. Without
/// it, work is not queued, timers are not armed, and what a table entry refers to is leaked.
///
/// Dropping it runs the work that is already queued, and waits for RCU callbacks and for any timer
/// that has not been shut down.
pub struct Runtime(());

impl Runtime {
    /// Creates the work queues. Fails with `EBUSY` if the module has a `Runtime` already.
    pub fn new(name: &CStr) -> Result<Self> {
        // Block devices and file systems write back through us.
        Self::open(name, sys::WQ_UNBOUND | sys::WQ_MEM_RECLAIM)
    }

    /// As [`new`](Self::new), for work that may wait for any other work. In return, it may make no
    /// progress when memory is short. The work stays on the CPU that queues it, with warm caches.
    pub fn outside_reclaim(name: &CStr) -> Result<Self> {
        Self::open(name, sys::WQ_PERCPU)
    }

    fn open(name: &CStr, flags: c_uint) -> Result<Self> {
        USERS
            .compare_exchange(0, 1, SeqCst, SeqCst)
            .map_err(|_| EBUSY)?;
        let runtime = Self(());
        THREADED.open(name, flags)?;
        SOFTIRQ.open(name, sys::WQ_BH | sys::WQ_PERCPU)?;
        HIGH_SOFTIRQ.open(name, sys::WQ_BH | sys::WQ_PERCPU | sys::WQ_HIGHPRI)?;
        Ok(runtime)
    }

    /// Returns whether a `Runtime` exists and is not being dropped.
    #[inline]
    pub(crate) fn is_running() -> bool {
        !THREADED.0.load(Relaxed).is_null()
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        THREADED.close();
        SOFTIRQ.close();
        HIGH_SOFTIRQ.close();
        // An RCU callback can queue another, so one barrier is not enough.
        while USERS.compare_exchange(1, 0, SeqCst, SeqCst).is_err() {
            rcu::rcu_barrier();
            fsleep(Delta::from_millis(1));
        }
        // The callback that gave up the last `Hold` has yet to return. It has bottom halves off.
        rcu::synchronize_rcu();
    }
}

/// Delays the end of the [`Runtime`] on behalf of a callback that runs with bottom halves off.
pub(crate) struct Hold(());

impl Hold {
    /// Returns `None` if there is no [`Runtime`].
    pub(crate) fn new() -> Option<Self> {
        let more = |users: u32| users.checked_add(1).filter(|_| users > 0);
        // Rust 1.85 lacks the new name, `try_update`.
        #[allow(deprecated)]
        let held = USERS.fetch_update(SeqCst, SeqCst, more);
        held.ok().map(|_| Self(()))
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        USERS.fetch_sub(1, SeqCst);
    }
}

/// A work queue that may or may not exist.
///
/// # Invariants
///
/// The pointer is null, or points at a work queue that outlives it by an RCU grace period.
pub(crate) struct Queue(Atomic<*mut sys::workqueue_struct>);

impl Queue {
    const fn new() -> Self {
        Self(Atomic::new(ptr::null_mut()))
    }

    fn open(&self, name: &CStr, flags: c_uint) -> Result {
        // SAFETY: `name` is a C string, and is copied.
        let queue = unsafe { sys::rxe_shim_alloc_workqueue(name.as_char_ptr(), flags) };
        if queue.is_null() {
            return Err(ENOMEM);
        }
        self.0.store(queue, Release);
        Ok(())
    }

    fn close(&self) {
        let queue = self.0.xchg(ptr::null_mut(), Full);
        if !queue.is_null() {
            rcu::synchronize_rcu();
            // SAFETY: The queue came from `open`, and nobody can reach it any more.
            unsafe { sys::destroy_workqueue(queue) };
        }
    }

    /// Queues `work` for `cpu`, or else for this one, and returns whether this call has done so.
    ///
    /// # Safety
    ///
    /// `work` must be initialised and, if it is queued, stay valid until it starts or is cancelled.
    #[inline]
    pub(crate) unsafe fn push(&self, work: *mut sys::work_struct, cpu: Option<Online<'_>>) -> bool {
        let _rcu = rcu::read_lock();
        let queue = self.0.load(Acquire);
        if queue.is_null() {
            return false;
        }
        let cpu = cpu.map_or(sys::WORK_CPU_UNBOUND as c_int, |cpu| cpu.id() as c_int);
        // SAFETY: The queue is valid by the type invariant, and the caller vouches for `work`.
        unsafe { sys::queue_work_on(cpu, queue, work) }
    }
}
