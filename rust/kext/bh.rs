// SPDX-License-Identifier: GPL-2.0

//! Sections with bottom halves off.

use core::{marker::PhantomData, ops::Deref};

/// Proof that bottom halves are off on this CPU, outside any hard interrupt handler.
///
/// That is the context in which packets may be sent, and it is an RCU read-side critical section.
/// Its holder must not sleep. Interrupts are on when a `Bh` is made; do not pass it on while
/// holding a lock that has turned them off.
pub struct Bh(PhantomData<*mut ()>);

impl Bh {
    /// Vouches for the context, as in a callback from the network stack.
    ///
    /// # Safety
    ///
    /// For all of `'a`, the caller must be in a softirq or have bottom halves off.
    #[inline]
    pub unsafe fn assume<'a>() -> &'a Self {
        &Self(PhantomData)
    }
}

/// Keeps bottom halves off until it is dropped, which runs the softirqs raised meanwhile.
#[must_use = "bottom halves are back on as soon as the guard is dropped"]
pub struct BhGuard(Bh);

impl BhGuard {
    /// Turns bottom halves off, for a caller that knows that it has interrupts on.
    #[inline]
    #[expect(clippy::new_without_default, reason = "it acts; it is not a value")]
    pub fn new() -> Self {
        // SAFETY: No preconditions. `drop` undoes it, in the same task because `Bh` is not `Send`.
        unsafe { sys::rxe_shim_bh_enter() };
        Self(Bh(PhantomData))
    }

    /// Turns bottom halves off, unless called in a hard interrupt handler or with interrupts off.
    #[inline]
    pub fn try_new() -> Option<Self> {
        // SAFETY: No preconditions.
        let forbidden = unsafe { sys::rxe_shim_in_hardirq_or_irqs_off() };
        (!forbidden).then(Self::new)
    }
}

impl Deref for BhGuard {
    type Target = Bh;

    #[inline]
    fn deref(&self) -> &Bh {
        &self.0
    }
}

impl Drop for BhGuard {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: Pairs with the call in `new`.
        unsafe { sys::rxe_shim_bh_exit() };
    }
}

/// Returns whether a softirq raised now would run on the way out of the caller's context. Any other
/// waits for `ksoftirqd`, which cannot move to an idle CPU.
#[inline]
pub fn softirq_is_near() -> bool {
    // SAFETY: No preconditions.
    unsafe { sys::rxe_shim_in_interrupt() }
}
