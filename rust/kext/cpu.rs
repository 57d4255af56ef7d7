// SPDX-License-Identifier: GPL-2.0

//! Choosing a CPU for deferred work.

use crate::Bh;
use core::marker::PhantomData;
use kernel::{
    cpu::{nr_cpu_ids, CpuId},
    sync::atomic::{Atomic, Relaxed},
};

/// A CPU that was online once.
///
/// # Invariants
///
/// The number is below `nr_cpu_ids`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Cpu(u32);

impl Cpu {
    /// Returns the CPU that the caller is on.
    #[inline]
    pub fn current(_: &Bh) -> Self {
        Self(CpuId::current().as_u32())
    }

    /// Returns the next CPU that is online and not isolated, which may be the caller's own.
    #[inline]
    pub fn next_door(bh: &Bh) -> Self {
        // SAFETY: With bottom halves off, this task stays on its CPU.
        let next = unsafe { sys::rxe_shim_next_housekeeping_cpu() };
        if next < nr_cpu_ids() {
            Self(next)
        } else {
            Self::current(bh)
        }
    }

    /// Returns the next CPU if the caller is a user's process, which has its own use for this one.
    #[inline]
    pub fn away_from_user(bh: &Bh) -> Option<Self> {
        // SAFETY: No preconditions.
        unsafe { sys::rxe_shim_in_user_task() }.then(|| Self::next_door(bh))
    }

    #[inline]
    pub(crate) fn online(self, _: &Bh) -> Option<Online<'_>> {
        // SAFETY: The number is in range by the type invariant.
        unsafe { sys::rxe_shim_cpu_online(self.0) }.then_some(Online(self, PhantomData))
    }
}

/// A [`Cpu`] that can be changed from anywhere. It orders nothing.
pub struct AtomicCpu(Atomic<u32>);

impl AtomicCpu {
    /// Starts as `cpu`.
    pub fn new(cpu: Cpu) -> Self {
        Self(Atomic::new(cpu.0))
    }

    /// Returns the CPU.
    #[inline]
    pub fn get(&self) -> Cpu {
        // INVARIANT: Only the number of a `Cpu` is ever stored.
        Cpu(self.0.load(Relaxed))
    }

    /// Replaces the CPU.
    #[inline]
    pub fn set(&self, cpu: Cpu) {
        self.0.store(cpu.0, Relaxed);
    }
}

/// A CPU that stays online, as none can go while another has bottom halves off.
pub(crate) struct Online<'a>(Cpu, PhantomData<&'a Bh>);

impl Online<'_> {
    #[inline]
    pub(crate) fn id(&self) -> u32 {
        self.0 .0
    }
}
