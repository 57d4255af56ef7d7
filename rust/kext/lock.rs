// SPDX-License-Identifier: GPL-2.0

//! A spin lock for data shared with softirqs.

use crate::Bh;
use kernel::{
    prelude::*,
    sync::{LockClassKey, SpinLock},
};

pub use kernel::sync::SpinLockGuard as BhLockGuard;

// Without it `spin_trylock()` always succeeds, so a nested `try_lock` would give a second `&mut T`.
#[cfg(not(CONFIG_SMP))]
compile_error!("the kext crate needs a kernel built with CONFIG_SMP");

/// Creates a [`BhLock`] initialiser with a lock class of its own and, optionally, a name.
#[macro_export]
macro_rules! new_bh_lock {
    ($value:expr $(, $name:literal)? $(,)?) => {
        $crate::BhLock::new(
            $value, ::kernel::optional_name!($($name)?), ::kernel::static_lock_class!())
    };
}

/// A spin lock that can be taken only with bottom halves off.
#[pin_data]
pub struct BhLock<T> {
    #[pin]
    inner: SpinLock<T>,
}

impl<T> BhLock<T> {
    /// Creates an initialiser. [`new_bh_lock!`] supplies the name and the key.
    pub fn new(
        value: impl PinInit<T>,
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        pin_init!(Self { inner <- SpinLock::new(value, name, key) })
    }

    /// Takes the lock, spinning until it is free.
    #[inline]
    pub fn lock<'a>(&'a self, _: &'a Bh) -> BhLockGuard<'a, T> {
        self.inner.lock()
    }

    /// Takes the lock if it is free.
    #[inline]
    pub fn try_lock<'a>(&'a self, _: &'a Bh) -> Option<BhLockGuard<'a, T>> {
        self.inner.try_lock()
    }
}
