// SPDX-License-Identifier: GPL-2.0

//! A copy of the port's GID table that can be searched without writing to shared memory.
//!
//! The core's own lookup takes a lock and a reference, which every receiving CPU would contend for.

use super::{Device, Driver};
use crate::Gid;
// Unlike the kernel crate's atomics, these are inlined. Only Rust code touches them.
use core::sync::atomic::{
    fence, AtomicU32, AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};
use kernel::prelude::*;
use kext::netdev::{NamespaceId, NetDevice};

#[derive(Default)]
struct Entry {
    /// Odd while the entry is in use. The other fields change only while it is even.
    generation: AtomicUsize,
    ifindex: AtomicU32,
    high: AtomicU64,
    low: AtomicU64,
}

impl Entry {
    #[inline]
    fn matches(&self, (high, low): (u64, u64), ifindex: Option<u32>) -> bool {
        let generation = self.generation.load(Acquire);
        let same = self.low.load(Relaxed) == low
            && self.high.load(Relaxed) == high
            && ifindex.is_none_or(|ifindex| self.ifindex.load(Relaxed) == ifindex);
        fence(Acquire);
        same && generation % 2 == 1 && self.generation.load(Relaxed) == generation
    }
}

#[inline]
fn halves(gid: Gid) -> (u64, u64) {
    let bits = u128::from_ne_bytes(gid.0);
    ((bits >> 64) as u64, bits as u64)
}

/// The core serialises changes, and fills the table from its lowest free index.
pub(super) struct GidTable {
    /// The link's. A VLAN that has been moved to another one still has GIDs, which are left out.
    namespace: NamespaceId,
    entries: KVec<Entry>,
    /// No entry from this index on has ever been used.
    end: AtomicUsize,
}

impl GidTable {
    pub(super) fn new(len: u16, namespace: NamespaceId) -> Result<Self> {
        let mut entries = KVec::with_capacity(len.into(), GFP_KERNEL)?;
        for _ in 0..len {
            entries.push_within_capacity(Entry::default())?;
        }
        Ok(Self {
            namespace,
            entries,
            end: AtomicUsize::new(0),
        })
    }

    #[inline]
    pub(super) fn contains(&self, gid: Gid, ifindex: Option<u32>) -> bool {
        let gid = halves(gid);
        let used = self.entries.get(..self.end.load(Relaxed));
        used.is_some_and(|used| used.iter().any(|entry| entry.matches(gid, ifindex)))
    }

    fn insert(&self, index: u16, gid: Gid, netdev: &NetDevice) {
        if netdev.namespace() != self.namespace {
            return;
        }
        let Some(entry) = self.entries.get(usize::from(index)) else {
            return;
        };
        let (high, low) = halves(gid);
        // A reader that sees any of the new fields must also see that the old entry was removed.
        fence(Release);
        entry.ifindex.store(netdev.ifindex(), Relaxed);
        entry.high.store(high, Relaxed);
        entry.low.store(low, Relaxed);
        entry.generation.fetch_or(1, Release);
        self.end
            .fetch_max(usize::from(index).saturating_add(1), Relaxed);
    }

    fn remove(&self, index: u16) {
        if let Some(entry) = self.entries.get(usize::from(index)) {
            let next = (entry.generation.load(Relaxed) | 1).wrapping_add(1);
            entry.generation.store(next, Relaxed);
        }
    }
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::add_gid`.
pub(super) unsafe extern "C" fn add<D: Driver>(
    attr: *const sys::ib_gid_attr,
    _: *mut *mut c_void,
) -> c_int {
    // SAFETY: The core holds the table's mutex, so the entry of our device is stable.
    let (attr, state) = unsafe { (&*attr, Device::<D>::get((*attr).device)) };
    let gid = Gid::from_raw(&attr.gid);
    // SAFETY: A new entry has a network device, and holds a reference to it.
    let netdev = unsafe { NetDevice::from_raw(attr.ndev) };
    state.handle.gids().insert(attr.index, gid, netdev);
    0
}

/// # Safety
///
/// Only for the core to call, as `ib_device_ops::del_gid`.
pub(super) unsafe extern "C" fn delete<D: Driver>(
    attr: *const sys::ib_gid_attr,
    _: *mut *mut c_void,
) -> c_int {
    // SAFETY: The core holds the table's mutex, so the entry of our device is stable.
    let (attr, state) = unsafe { (&*attr, Device::<D>::get((*attr).device)) };
    state.handle.gids().remove(attr.index);
    0
}
