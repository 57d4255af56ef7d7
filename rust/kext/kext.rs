// SPDX-License-Identifier: GPL-2.0

//! Core kernel facilities that the `kernel` crate lacks.
//!
//! Code on the data path runs with bottom halves off, and proves it by passing a [`Bh`] along.
//! Everything that runs later than its caller ([`Timer`], [`Work`], [`BhWork`], and the release of
//! a [`Table`] entry) belongs to the module's [`Runtime`], which ends it before the module goes.

mod bh;
mod counters;
mod cpu;
pub mod fifo;
mod global;
mod lock;
pub mod netdev;
mod param;
mod rcu_drop;
mod runner;
mod runtime;
mod rwlock;
mod table;
mod timer;
pub mod trace;
mod work;

pub use bh::{softirq_is_near, Bh, BhGuard};
pub use counters::Counters;
pub use cpu::{AtomicCpu, Cpu};
pub use fifo::Fifo;
pub use global::{Global, Published};
pub use lock::{BhLock, BhLockGuard};
pub use param::{Param, ParamValue};
pub use runner::Runner;
pub use runtime::Runtime;
pub use rwlock::{BhReadGuard, BhRwLock, BhWriteGuard};
pub use table::{Entry, Reservation, Table};
pub use timer::{now, Timer, TimerHandler};
pub use work::{BhWork, BhWorkHandler, Work, WorkHandler};

/// Feeds `bytes` to the IEEE 802.3 CRC-32. Inverts neither `state` nor the result.
#[inline]
pub fn crc32_le(state: u32, bytes: &[u8]) -> u32 {
    // SAFETY: The pointer and the length are those of a slice.
    unsafe { sys::crc32_le(state, bytes.as_ptr().cast(), bytes.len()) }
}

/// Returns `N` bytes from the kernel's cryptographic generator. Any context.
pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: `bytes` has room for `N` bytes.
    unsafe { sys::get_random_bytes(bytes.as_mut_ptr().cast(), N) };
    bytes
}
