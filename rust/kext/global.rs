// SPDX-License-Identifier: GPL-2.0

//! A way to a module's data, for callbacks that the kernel gives no context.

use core::{marker::PhantomData, ptr};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Acquire, Atomic, Full},
        rcu, Arc, ArcBorrow,
    },
};

/// A static that may hold an [`Arc`].
///
/// # Invariants
///
/// The pointer is null, or comes from [`Arc::into_raw`] and owns a reference that outlives it by
/// an RCU grace period.
pub struct Global<T>(Atomic<*const T>, PhantomData<Arc<T>>);

// SAFETY: The pointer is atomic, and the bounds are those of `Arc<T>`.
unsafe impl<T: Send + Sync> Sync for Global<T> {}

impl<T> Global<T> {
    /// Returns an empty one.
    #[allow(clippy::new_without_default, reason = "it is only of use in a static")]
    pub const fn new() -> Self {
        Self(Atomic::new(ptr::null()), PhantomData)
    }

    /// Holds `value` until the result is dropped. Fails with `EBUSY` if it holds one already.
    pub fn publish(&'static self, value: Arc<T>) -> Result<Published<T>> {
        let raw = Arc::as_ptr(&value);
        self.0.cmpxchg(ptr::null(), raw, Full).map_err(|_| EBUSY)?;
        // INVARIANT: This is the pointer that has just been stored.
        let _ = Arc::into_raw(value);
        Ok(Published(self))
    }

    /// Returns the value. Any context.
    pub fn get(&self) -> Option<Arc<T>> {
        let _rcu = rcu::read_lock();
        let raw = self.0.load(Acquire);
        // SAFETY: By the type invariant, the reference lasts until we leave the RCU section.
        (!raw.is_null()).then(|| unsafe { ArcBorrow::from_raw(raw) }.into())
    }
}

/// Empties a [`Global`] when it is dropped, which sleeps.
pub struct Published<T: 'static>(&'static Global<T>);

impl<T> Drop for Published<T> {
    fn drop(&mut self) {
        let raw = self.0 .0.xchg(ptr::null(), Full);
        rcu::synchronize_rcu();
        // SAFETY: `publish` stored the pointer, only this removes it, and no reader still has it.
        drop(unsafe { Arc::from_raw(raw) });
    }
}
