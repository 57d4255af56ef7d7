// SPDX-License-Identifier: GPL-2.0

//! The limits of one device. Memory grows with use, so these only bound what can be asked for.

use core::ops::RangeInclusive;

/// QP0 and QP1 are special, and the C driver keeps the first 16 numbers for that.
pub(crate) const QP_NUMBERS: RangeInclusive<u32> = 16..=(1 << 20) - 1;
/// Zero tells user space that address handles have no numbers.
pub(crate) const AH_NUMBERS: RangeInclusive<u32> = 1..=(1 << 20) - 1;
/// A key is a 24-bit index and a byte of the consumer's. The index tells a region from a window.
pub(crate) const REGION_INDICES: RangeInclusive<u32> = 1..=(1 << 23) - 1;
pub(crate) const WINDOW_INDICES: RangeInclusive<u32> = 1 << 23..=(1 << 24) - 1;

/// Protection domains, CQs and SRQs, each counted by itself.
pub(crate) const MAX_OBJECTS: u32 = 1 << 20;
pub(crate) const MAX_WR: u32 = 1 << 20;
pub(crate) const MAX_CQE: u32 = (1 << 21) - 1;
pub(crate) const MAX_SGE: u32 = 32;
pub(crate) const MAX_INLINE: u32 = 512;
pub(crate) const MAX_RD_ATOMIC: u8 = 128;
pub(crate) const MAX_FAST_REG_PAGES: u32 = 512;
pub(crate) const MAX_MULTICAST_GROUPS: u32 = 8192;
pub(crate) const MAX_MULTICAST_MEMBERS: u32 = 56;
pub(crate) const GID_TABLE_LEN: u16 = 1024;

/// How many numbers `range` has.
pub(crate) const fn count(range: RangeInclusive<u32>) -> u32 {
    range.end().saturating_sub(*range.start()).saturating_add(1)
}
