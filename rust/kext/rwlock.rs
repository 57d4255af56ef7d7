// SPDX-License-Identifier: GPL-2.0

//! A reader-writer spin lock for data shared with softirqs.

use crate::Bh;
use core::{
    cell::UnsafeCell,
    ops::{Deref, DerefMut},
};
use kernel::{prelude::*, sync::LockClassKey, types::Opaque};

/// Creates a [`BhRwLock`] initialiser with a lock class of its own and, optionally, a name.
#[macro_export]
macro_rules! new_bh_rwlock {
    ($value:expr $(, $name:literal)? $(,)?) => {
        $crate::BhRwLock::new(
            $value, ::kernel::optional_name!($($name)?), ::kernel::static_lock_class!())
    };
}

/// A reader-writer spin lock that can be taken only with bottom halves off.
///
/// Readers may nest: with bottom halves off, a reader does not queue behind a waiting writer.
#[pin_data]
pub struct BhRwLock<T> {
    #[pin]
    raw: Opaque<sys::rwlock_t>,
    value: UnsafeCell<T>,
}

// SAFETY: An `rwlock_t` belongs to no thread while it is not held.
unsafe impl<T: Send> Send for BhRwLock<T> {}

// SAFETY: Any thread can get `&mut T`, and several at once can get `&T`.
unsafe impl<T: Send + Sync> Sync for BhRwLock<T> {}

impl<T> BhRwLock<T> {
    /// Creates an initialiser. [`new_bh_rwlock!`] supplies the name and the key.
    pub fn new(
        value: T,
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `raw` is valid for writes, and the name and the key are static.
            raw <- Opaque::ffi_init(|raw| unsafe {
                sys::rxe_shim_rwlock_init(raw, name.as_char_ptr(), key.as_ptr())
            }),
            value: UnsafeCell::new(value),
        })
    }

    /// Takes the lock for reading.
    #[inline]
    pub fn read<'a>(&'a self, bh: &'a Bh) -> BhReadGuard<'a, T> {
        // SAFETY: `new` initialised the lock.
        unsafe { sys::rxe_shim_read_lock(self.raw.get()) };
        BhReadGuard {
            lock: self,
            _bh: bh,
        }
    }

    /// Takes the lock for writing.
    #[inline]
    pub fn write<'a>(&'a self, bh: &'a Bh) -> BhWriteGuard<'a, T> {
        // SAFETY: `new` initialised the lock.
        unsafe { sys::rxe_shim_write_lock(self.raw.get()) };
        BhWriteGuard {
            lock: self,
            _bh: bh,
        }
    }
}

/// Holds a [`BhRwLock`] for reading.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct BhReadGuard<'a, T> {
    lock: &'a BhRwLock<T>,
    _bh: &'a Bh,
}

impl<T> Deref for BhReadGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The guard keeps writers out.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> Drop for BhReadGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: The guard holds the lock for reading.
        unsafe { sys::rxe_shim_read_unlock(self.lock.raw.get()) };
    }
}

/// Holds a [`BhRwLock`] for writing.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct BhWriteGuard<'a, T> {
    lock: &'a BhRwLock<T>,
    _bh: &'a Bh,
}

impl<T> Deref for BhWriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: The guard keeps everybody else out.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for BhWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: The guard keeps everybody else out, and the value is not structurally pinned.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for BhWriteGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: The guard holds the lock for writing.
        unsafe { sys::rxe_shim_write_unlock(self.lock.raw.get()) };
    }
}
