// SPDX-License-Identifier: GPL-2.0

//! High-resolution timers that can be moved from any context and shut down for good.

use crate::{runtime::Hold, Bh, BhGuard, Runtime};
use kernel::{
    prelude::*,
    sync::{new_spinlock_irq, Arc, ArcBorrow, SpinLockIrq},
    types::Opaque,
};

const MODE: sys::hrtimer_mode = sys::hrtimer_mode_HRTIMER_MODE_ABS_SOFT;

/// Returns the monotonic time in nanoseconds.
#[inline]
pub fn now() -> u64 {
    // SAFETY: No preconditions outside NMI context.
    unsafe { sys::ktime_get() as u64 }
}

/// The owner of a [`Timer`]. `ID` tells the timers of one owner apart.
pub trait TimerHandler<const ID: u32 = 0>: Send + Sync + Sized + 'static {
    /// Returns the timer.
    fn timer(&self) -> &Timer<Self, ID>;

    /// Runs in a softirq once the deadline has passed. Never runs twice at once for one timer.
    fn expired(this: ArcBorrow<'_, Self>, bh: &Bh);
}

/// A one-shot timer that is a field of its owner, which lives in an [`Arc`].
///
/// While it is armed it holds a reference to the owner, so the owner may be dropped in a softirq.
///
/// # Invariants
///
/// `raw` is started only with `state` locked. While it is queued, and until its function has taken
/// that lock, `armed` refers to a `T` from which `self` can be borrowed.
#[pin_data]
#[repr(C)]
pub struct Timer<T, const ID: u32 = 0> {
    #[pin]
    raw: Opaque<sys::hrtimer>,
    #[pin]
    state: SpinLockIrq<State<T>>,
}

struct State<T> {
    armed: Option<Armed<T>>,
    shut_down: bool,
}

// The owner stays where it is, behind its `Arc`.
impl<T> Unpin for State<T> {}

struct Armed<T> {
    owner: Arc<T>,
    _hold: Hold,
}

// SAFETY: An hrtimer belongs to no thread, and the bounds are those of `Arc<T>`.
unsafe impl<T: Send + Sync, const ID: u32> Send for Timer<T, ID> {}

// SAFETY: The hrtimer functions synchronise themselves, and the rest is behind a lock.
unsafe impl<T: Send + Sync, const ID: u32> Sync for Timer<T, ID> {}

impl<T: TimerHandler<ID>, const ID: u32> Timer<T, ID> {
    /// Creates an initialiser for a timer that is not armed.
    pub fn new() -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `raw` is valid for writes.
            raw <- Opaque::ffi_init(|raw| unsafe {
                sys::hrtimer_setup(raw, Some(Self::run), sys::CLOCK_MONOTONIC as c_int, MODE)
            }),
            state <- new_spinlock_irq!(State { armed: None, shut_down: false }),
        })
    }

    /// Sets the deadline, on the clock of [`now`], in place of any earlier one. Any context.
    pub fn arm(owner: ArcBorrow<'_, T>, deadline: u64) {
        let timer = owner.timer();
        let mut state = timer.state.lock();
        if state.shut_down || !Runtime::is_running() {
            return;
        }
        if state.armed.is_none() {
            let Some(hold) = Hold::new() else { return };
            state.armed = Some(Armed {
                owner: owner.into(),
                _hold: hold,
            });
        }
        let deadline = i64::try_from(deadline).unwrap_or(i64::MAX);
        // SAFETY: `new` initialised the timer, and `armed` keeps it valid while it is queued.
        unsafe { sys::hrtimer_start_range_ns(timer.raw.get(), deadline, 0, MODE) };
    }

    /// Cancels the timer, waits for its handler, and makes `arm` do nothing from now on. Sleeps.
    pub fn shutdown(&self) {
        self.state.lock().shut_down = true;
        // SAFETY: `new` initialised the timer.
        unsafe { sys::hrtimer_cancel(self.raw.get()) };
        // Bound to a name so that it is dropped after the lock has been released.
        let _armed = self.state.lock().armed.take();
    }

    /// Takes the reference, unless the deadline was moved between the expiry and this call.
    fn disarm(&self) -> Option<Armed<T>> {
        let mut state = self.state.lock();
        // SAFETY: `new` initialised the timer. The hrtimer core reads this field locklessly too.
        let moved = unsafe { (&raw const (*self.raw.get()).is_queued).read_volatile() };
        state.armed.take_if(|_| !moved)
    }

    /// # Safety
    ///
    /// Only the hrtimer core may call this.
    unsafe extern "C" fn run(raw: *mut sys::hrtimer) -> sys::hrtimer_restart {
        // SAFETY: `raw` is the first field of a `Self`, which is valid by the type invariant.
        if let Some(armed) = unsafe { &*raw.cast::<Self>() }.disarm() {
            T::expired(armed.owner.as_arc_borrow(), &BhGuard::new());
        }
        sys::hrtimer_restart::HRTIMER_NORESTART
    }
}
