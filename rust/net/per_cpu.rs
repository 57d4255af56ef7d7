// SPDX-License-Identifier: GPL-2.0

//! One value for each CPU.

use kernel::{cpu, prelude::*};
use kext::{Bh, BhLock, BhLockGuard};

/// A value for each CPU, used with bottom halves off.
///
/// The locks are never waited for on the data path. They turn nested use, and preemption on a
/// real-time kernel, into a failed claim.
pub(crate) struct PerCpu<T>(KVec<Pin<KBox<BhLock<T>>>>);

impl<T> PerCpu<T> {
    /// Allocates the values. May sleep.
    pub(crate) fn new<I: Init<T>>(init: impl Fn() -> I) -> Result<Self> {
        let count = cpu::nr_cpu_ids() as usize;
        let mut values = KVec::with_capacity(count, GFP_KERNEL)?;
        for _ in 0..count {
            let value = KBox::pin_init(kext::new_bh_lock!(init()), GFP_KERNEL)?;
            values.push_within_capacity(value)?;
        }
        Ok(Self(values))
    }

    /// Claims this CPU's value, unless it is in use.
    #[inline]
    pub(crate) fn claim<'a>(&'a self, bh: &'a Bh) -> Option<BhLockGuard<'a, T>> {
        let cpu = cpu::CpuId::current().as_u32() as usize;
        self.0.get(cpu)?.try_lock(bh)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &BhLock<T>> {
        self.0.iter().map(|value| &**value)
    }
}
