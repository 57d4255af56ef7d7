// SPDX-License-Identifier: GPL-2.0

//! Access flags.

use core::ops::{BitAnd, BitOr};
use kernel::prelude::*;

/// A set of `enum ib_access_flags`.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Access(u32);

impl Access {
    /// Local reads only.
    pub const NONE: Self = Self(0);
    /// Receives and the results of reads and atomics may land here.
    pub const LOCAL_WRITE: Self = Self(sys::IB_ACCESS_LOCAL_WRITE);
    /// The peer may write.
    pub const REMOTE_WRITE: Self = Self(sys::IB_ACCESS_REMOTE_WRITE);
    /// The peer may read.
    pub const REMOTE_READ: Self = Self(sys::IB_ACCESS_REMOTE_READ);
    /// The peer may use atomics.
    pub const REMOTE_ATOMIC: Self = Self(sys::IB_ACCESS_REMOTE_ATOMIC);
    /// Windows may be bound to the region.
    pub const WINDOW_BIND: Self = Self(sys::IB_ACCESS_MW_BIND);
    /// Addresses are offsets.
    pub const ZERO_BASED: Self = Self(sys::IB_ZERO_BASED);
    /// Pages are mapped when used instead of being pinned.
    pub const ON_DEMAND: Self = Self(sys::IB_ACCESS_ON_DEMAND);
    /// The peer may flush to global visibility.
    pub const FLUSH_GLOBAL: Self = Self(sys::IB_ACCESS_FLUSH_GLOBAL);
    /// The peer may flush to persistence.
    pub const FLUSH_PERSISTENT: Self = Self(sys::IB_ACCESS_FLUSH_PERSISTENT);

    /// The rights under which the peer transfers data.
    pub const REMOTE: Self = Self::REMOTE_READ
        .union(Self::REMOTE_WRITE)
        .union(Self::REMOTE_ATOMIC);

    /// The flags of both sets.
    #[inline]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    /// Whether every flag of `other` is set.
    #[inline]
    pub const fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether any flag of `other` is set.
    #[inline]
    pub const fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    /// The flags as the ABI has them.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.0
    }
}

impl TryFrom<u32> for Access {
    type Error = Error;

    /// Drops the flags that are only hints, and fails with `EOPNOTSUPP` on unknown ones.
    #[inline]
    fn try_from(flags: u32) -> Result<Self> {
        if flags & !sys::IB_ACCESS_SUPPORTED != 0 {
            return Err(EOPNOTSUPP);
        }
        let hints = sys::IB_ACCESS_OPTIONAL | sys::IB_ACCESS_HUGETLB;
        Ok(Self(flags & !hints))
    }
}

impl BitOr for Access {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.union(other)
    }
}

impl BitAnd for Access {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}
