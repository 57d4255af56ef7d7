// SPDX-License-Identifier: GPL-2.0

//! Mutual exclusion in which a latecomer leaves a note instead of waiting.

use crate::{Bh, BhLock, BhLockGuard};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full, Relaxed},
        barrier::smp_mb,
        LockClassKey,
    },
};

/// Creates a [`Runner`] initialiser with a lock class of its own and, optionally, a name.
#[macro_export]
macro_rules! new_runner {
    ($value:expr $(, $name:literal)? $(,)?) => {
        $crate::Runner::new(
            $value, ::kernel::optional_name!($($name)?), ::kernel::static_lock_class!())
    };
}

/// A state machine that one CPU at a time runs, and a set of bits that say what it has to do.
///
/// No signal is lost as long as whoever has been inside, by either door, looks at
/// [`is_pending`](Self::is_pending) after leaving:
///
/// ```ignore
/// runner.signal(DOORBELL);
/// while let Some(mut state) = runner.try_enter(bh) {
///     state.run(runner.take_pending());
///     drop(state);
///     if !runner.is_pending() {
///         break;
///     }
/// }
/// ```
#[pin_data]
pub struct Runner<T> {
    pending: Atomic<u32>,
    #[pin]
    state: BhLock<T>,
}

impl<T> Runner<T> {
    /// Creates an initialiser. [`new_runner!`] supplies the name and the key.
    pub fn new(
        state: impl PinInit<T>,
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            pending: Atomic::new(0),
            state <- BhLock::new(state, name, key),
        })
    }

    /// Sets pending `bits`. Whoever takes them sees all that the caller did before. Any context.
    #[inline]
    pub fn signal(&self, bits: u32) {
        // Fully ordered, which pairs with the barrier in `is_pending`: either a `try_enter` after
        // this finds the lock free, or the holder finds these bits after it has left.
        //
        // SAFETY: `Atomic<u32>` has the layout of `atomic_t`, and is only accessed atomically.
        unsafe { sys::atomic_fetch_or(bits as c_int, self.pending.as_ptr().cast()) };
    }

    /// Returns the pending bits and clears them.
    #[inline]
    pub fn take_pending(&self) -> u32 {
        self.pending.xchg(0, Full)
    }

    /// Returns whether any bit is pending.
    #[inline]
    pub fn is_pending(&self) -> bool {
        // Releasing a lock does not keep a later load from moving ahead of it.
        smp_mb(Full);
        self.pending.load(Relaxed) != 0
    }

    /// Enters, unless somebody else is inside or about to be.
    #[inline]
    pub fn try_enter<'a>(&'a self, bh: &'a Bh) -> Option<BhLockGuard<'a, T>> {
        self.state.try_lock(bh)
    }

    /// Enters, spinning for as long as somebody else is inside. For the control path.
    #[inline]
    pub fn enter<'a>(&'a self, bh: &'a Bh) -> BhLockGuard<'a, T> {
        self.state.lock(bh)
    }
}
