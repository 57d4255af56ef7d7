// SPDX-License-Identifier: GPL-2.0

//! Statistics that cost the data path no shared cache line.

use crate::Bh;
use kernel::{cpu::nr_cpu_ids, prelude::*};

/// `N` per-CPU counters that start at zero and wrap. An index of `N` or more counts nothing.
///
/// # Invariants
///
/// The pointer owns a per-CPU array of `N` elements.
pub struct Counters<const N: usize>(*mut u64);

// SAFETY: Per-CPU memory may be freed by any thread, in any context.
unsafe impl<const N: usize> Send for Counters<N> {}

// SAFETY: Each CPU writes only its own copy, with bottom halves off. Others use `READ_ONCE()`.
unsafe impl<const N: usize> Sync for Counters<N> {}

impl<const N: usize> Counters<N> {
    /// Allocates the counters. Sleeps.
    pub fn new() -> Result<Self> {
        // SAFETY: No preconditions; a size that cannot be had gives null.
        let counters = unsafe { sys::rxe_shim_alloc_counters(N) };
        if counters.is_null() {
            return Err(ENOMEM);
        }
        Ok(Self(counters))
    }

    fn counter(&self, index: usize) -> Option<*mut u64> {
        (index < N).then(|| self.0.wrapping_add(index))
    }

    /// Adds `amount` to a counter.
    #[inline]
    pub fn add(&self, index: usize, amount: u64, _: &Bh) {
        if let Some(counter) = self.counter(index) {
            // SAFETY: `counter` lies in the array, and bottom halves are off.
            unsafe { sys::rxe_shim_counter_add(counter, amount) };
        }
    }

    /// Returns the total of a counter over all CPUs.
    pub fn sum(&self, index: usize) -> u64 {
        let Some(counter) = self.counter(index) else {
            return 0;
        };
        (0..nr_cpu_ids())
            // SAFETY: `cpu` is below `nr_cpu_ids`.
            .filter(|&cpu| unsafe { sys::rxe_shim_cpu_possible(cpu) })
            // SAFETY: `counter` lies in the array, of which every possible CPU has a copy.
            .map(|cpu| unsafe { sys::rxe_shim_counter_read(counter, cpu) })
            .fold(0, u64::wrapping_add)
    }
}

impl<const N: usize> Drop for Counters<N> {
    fn drop(&mut self) {
        // SAFETY: The pointer owns the array by the type invariant.
        unsafe { sys::free_percpu(self.0.cast()) };
    }
}
