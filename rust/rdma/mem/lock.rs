// SPDX-License-Identifier: GPL-2.0

//! The lock of whatever the data path holds while it copies.

// Unlike the kernel crate's, these are inlined. They order nothing.
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use kernel::prelude::*;
use kext::{Bh, BhReadGuard, BhRwLock, BhWriteGuard};

/// A reader-writer lock whose long readers give way to a writer.
///
/// Readers nest, so they cannot queue behind a writer, and a few CPUs that copy in turns would
/// keep it out for ever. They are turned away instead.
#[pin_data]
pub struct CopyLock<T> {
    #[pin]
    lock: BhRwLock<T>,
    waiting_writers: AtomicU32,
}

impl<T> CopyLock<T> {
    /// Wraps `lock`.
    pub fn new(lock: impl PinInit<BhRwLock<T>>) -> impl PinInit<Self> {
        pin_init!(Self { lock <- lock, waiting_writers: AtomicU32::new(0) })
    }

    /// Takes the lock for a copy, unless a writer is waiting.
    #[inline]
    pub fn try_hold<'a>(&'a self, bh: &'a Bh) -> Option<BhReadGuard<'a, T>> {
        (self.waiting_writers.load(Relaxed) == 0).then(|| self.lock.read(bh))
    }

    /// Takes the lock for a brief look.
    #[inline]
    pub fn read<'a>(&'a self, bh: &'a Bh) -> BhReadGuard<'a, T> {
        self.lock.read(bh)
    }

    /// Waits for the copies in flight, and makes new ones fail meanwhile.
    #[inline]
    pub fn write<'a>(&'a self, bh: &'a Bh) -> BhWriteGuard<'a, T> {
        self.waiting_writers.fetch_add(1, Relaxed);
        let guard = self.lock.write(bh);
        self.waiting_writers.fetch_sub(1, Relaxed);
        guard
    }
}
