// SPDX-License-Identifier: GPL-2.0

//! Registered memory, and access to it.
//!
//! A [`Region`] is the memory behind a key. Locking it gives a [`ReadGuard`], the guard gives
//! bounds-checked [`Span`]s, and a span copies bytes in and out. No Rust reference ever points into
//! registered memory, which its owner may change at any moment.
//!
//! The device has no DMA device, which the core allows only without high memory. Every page
//! therefore has a kernel virtual address, and DMA addresses are such addresses.

mod access;
mod fast;
mod lock;
mod memory;
#[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
mod odp;
mod pages;
mod pinned;
mod region;
mod span;

pub use access::Access;
pub use fast::Scatterlist;
pub use lock::CopyLock;
pub use memory::Memory;
pub use region::{ReadGuard, Region, WriteGuard};
pub use span::Span;

use kernel::{alloc::Flags, prelude::*};

/// Whether regions can be paged on demand.
pub const ON_DEMAND_PAGING: bool = cfg!(CONFIG_INFINIBAND_ON_DEMAND_PAGING);

/// Why memory could not be accessed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fault {
    /// The range is not inside the region or span.
    OutOfBounds,
    /// The memory was not lent for writing.
    ReadOnly,
    /// The region has been released or invalidated.
    Inactive,
    /// A page is not mapped. [`Region::fault_in`] can change that.
    Absent,
    /// The target of an atomic operation is not aligned to its size.
    Misaligned,
    /// The memory is not known to be persistent.
    Volatile,
}

impl From<Fault> for Error {
    fn from(_: Fault) -> Self {
        EFAULT
    }
}

/// What [`Region::fault_in`] does about a page that the process has not mapped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum FaultMode {
    /// Takes a page fault for it.
    Fault,
    /// Leaves it absent.
    Snapshot,
}

/// A byte of a key that cannot be guessed. It comes from a batch, unlike `kext::random_bytes`.
#[inline]
pub fn random_key_byte() -> u8 {
    // SAFETY: No preconditions.
    unsafe { sys::get_random_u8() }
}

/// The flags for memory whose size the consumer chooses: charged to it, and refused in silence.
#[inline]
pub(crate) fn charged() -> Flags {
    GFP_KERNEL_ACCOUNT | __GFP_NOWARN
}

/// Where `len` bytes at `offset` start, provided that they lie within `length` bytes at `base`.
///
/// `base + length` must not overflow.
#[inline]
fn locate(base: usize, length: usize, offset: u64, len: usize) -> Result<usize, Fault> {
    match (usize::try_from(offset), length.checked_sub(len)) {
        (Ok(offset), Some(last)) if offset <= last => Ok(base.wrapping_add(offset)),
        _ => Err(Fault::OutOfBounds),
    }
}
