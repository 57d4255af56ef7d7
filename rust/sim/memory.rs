// SPDX-License-Identifier: GPL-2.0

//! An endpoint's memory: bytes, the keys to them, and pages that are sometimes absent.

use crate::{List, Random, US};
use core::ops::Range;
use roce::wire::Reth;
use roce::{Fault, Iova, Nanos, Rights, Rkey};

/// The key that grants everything on the first [`SHARED`] bytes.
pub const RKEY: Rkey = Rkey(0x1234);
/// How much memory there is before any is allocated.
pub const SHARED: usize = 1 << 16;

const BASE: u64 = 0x7f00_0000_0000;

pub(crate) const ALL_RIGHTS: Rights = Rights::READ
    .with(Rights::WRITE, true)
    .with(Rights::ATOMIC, true)
    .with(Rights::FLUSH_GLOBAL, true)
    .with(Rights::FLUSH_PERSISTENT, true);

/// The address by which a peer names `offset`.
pub fn iova(offset: usize) -> Iova {
    Iova(BASE + offset as u64)
}

/// What a key grants.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Region {
    pub rkey: Rkey,
    pub range: Range<usize>,
    pub rights: Rights,
}

/// Memory that starts with random content.
pub struct Ram {
    /// All of it.
    pub bytes: List<u8>,
    /// The keys. The first is [`RKEY`].
    pub regions: List<Region>,
    /// The percentage of accesses that find a page absent.
    pub page_faults: u32,
    /// Every access is pending until then.
    pub absent_until: Option<Nanos>,
    pub(crate) now: Nanos,
    random: Random,
}

impl Ram {
    pub(crate) fn new(seed: u64) -> Self {
        let region = Region {
            rkey: RKEY,
            range: 0..SHARED,
            rights: ALL_RIGHTS,
        };
        let mut ram = Self {
            bytes: List::default(),
            regions: [region].into_iter().collect(),
            page_faults: 0,
            absent_until: None,
            now: 0,
            random: Random(seed),
        };
        ram.allocate(SHARED as u32);
        ram
    }

    /// Adds at least `length` bytes that no key reaches, and gives their offset.
    pub fn allocate(&mut self, length: u32) -> usize {
        let at = self.bytes.len();
        for _ in 0..length.div_ceil(8) {
            self.bytes.append(&self.random.any().to_le_bytes());
        }
        at
    }

    /// The `length` bytes at `at`.
    pub fn slice(&self, at: usize, length: u32) -> &[u8] {
        &self.bytes[at..][..length as usize]
    }

    /// The word at `at`.
    pub fn word(&self, at: usize) -> u64 {
        let mut word = [0; 8];
        word.copy_from_slice(self.slice(at, 8));
        u64::from_ne_bytes(word)
    }

    /// Stores a word at `at`.
    pub fn set_word(&mut self, at: usize, value: u64) {
        self.bytes[at..][..8].copy_from_slice(&value.to_ne_bytes());
    }

    /// The offset of `range`, if its key grants `rights` to all of it.
    pub(crate) fn resolve(&self, range: Reth, rights: Rights) -> Result<usize, Fault> {
        let start = range.iova.0.wrapping_sub(BASE) as usize;
        let end = start.saturating_add(range.length as usize);
        let grants = |region: &Region| {
            let covers = region.range.start <= start && end <= region.range.end;
            region.rkey == range.rkey && region.rights.contains(rights) && covers
        };
        let granted = self.regions.iter().any(grants);
        granted.then_some(start).ok_or(Fault::Denied)
    }

    /// The bytes at `at`, as the transport finds them.
    pub(crate) fn touch(&mut self, at: usize, length: u32) -> Result<&mut [u8], Fault> {
        if self.absent_until.is_none() && self.random.chance(self.page_faults) {
            self.absent_until = Some(self.now + Nanos::from(self.random.below(300)) * US);
        }
        if self.absent_until.is_some() {
            return Err(Fault::Pending);
        }
        let range = at..at + length as usize;
        self.bytes.get_mut(range).ok_or(Fault::Denied)
    }
}
