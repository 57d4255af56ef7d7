// SPDX-License-Identifier: GPL-2.0

//! The numbers of the protocol, each as a type of its own.

/// A time on a monotonic clock, or a duration, in nanoseconds.
pub type Nanos = u64;

pub(crate) const MICROSECOND: Nanos = 1_000;
pub(crate) const MILLISECOND: Nanos = 1_000_000;

#[inline]
pub(crate) fn doubled(wait: Nanos, times: u8) -> Nanos {
    wait.saturating_mul(1u64.wrapping_shl(times.min(31).into()))
}

/// The wait that a `timeout` code other than 0 names.
#[inline]
pub(crate) fn ack_wait(code: u8) -> Nanos {
    doubled(4096, code)
}

/// The wait that an RNR timer code names: 10 us, 20, 30, 40, 60, 80, 120 and so on, with 0 last.
pub(crate) fn rnr_wait(code: u8) -> Nanos {
    match code {
        0 => doubled(10 * MICROSECOND, 16),
        1 => 10 * MICROSECOND,
        _ if code % 2 == 0 => doubled(10 * MICROSECOND, code / 2),
        _ => doubled(15 * MICROSECOND, code / 2),
    }
}

const MASK_24: u32 = 0xff_ffff;

/// A packet sequence number. It wraps at 24 bits, so it has distances but no order.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Psn(u32);

impl Psn {
    /// Keeps the low 24 bits of `value`.
    #[inline]
    pub const fn new(value: u32) -> Self {
        Self(value & MASK_24)
    }

    /// The number itself.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }

    /// The PSN that comes `packets` later.
    #[inline]
    pub const fn after(self, packets: u32) -> Self {
        Self::new(self.0.wrapping_add(packets))
    }

    /// The PSN that comes `packets` earlier.
    #[inline]
    pub const fn before(self, packets: u32) -> Self {
        Self::new(self.0.wrapping_sub(packets))
    }

    /// How many packets lie between `earlier` and this one, counting forwards.
    #[inline]
    pub const fn since(self, earlier: Self) -> u32 {
        self.0.wrapping_sub(earlier.0) & MASK_24
    }

    /// Whether this one lies in the half of the sequence space behind `other`.
    #[inline]
    pub const fn precedes(self, other: Self) -> bool {
        self.since(other) > MASK_24 / 2
    }

    #[inline]
    pub(crate) const fn later_of(self, other: Self) -> Self {
        if self.precedes(other) {
            other
        } else {
            self
        }
    }
}

/// A queue pair number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Qpn(u32);

impl Qpn {
    /// QP1, which carries management datagrams.
    pub const GSI: Self = Self(1);
    /// The destination of every multicast datagram.
    pub const MULTICAST: Self = Self(MASK_24);

    /// Keeps the low 24 bits of `value`.
    #[inline]
    pub const fn new(value: u32) -> Self {
        Self(value & MASK_24)
    }

    /// The number itself.
    #[inline]
    pub const fn get(self) -> u32 {
        self.0
    }
}

/// The key that names a memory region or window to a peer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rkey(pub u32);

/// An address as a memory region or window shows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Iova(pub u64);

impl Iova {
    /// The address `bytes` further on. Whoever owns the memory checks the range.
    #[inline]
    pub fn after(self, bytes: u32) -> Self {
        Self(self.0.wrapping_add(u64::from(bytes)))
    }

    /// Whether an 8-byte atomic operation may use this address.
    #[inline]
    pub const fn is_atomic_aligned(self) -> bool {
        self.0 & 7 == 0
    }
}

/// The most payload that one packet carries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Mtu {
    #[default]
    B256 = 8,
    B512 = 9,
    B1024 = 10,
    B2048 = 11,
    B4096 = 12,
}

impl Mtu {
    /// Every MTU, from the smallest.
    pub const ALL: [Self; 5] = [
        Self::B256,
        Self::B512,
        Self::B1024,
        Self::B2048,
        Self::B4096,
    ];

    /// The largest MTU of at most `bytes`, or the smallest if there is none.
    pub fn at_most(bytes: u32) -> Self {
        let fitting = Self::ALL.into_iter().rfind(|mtu| mtu.bytes() <= bytes);
        fitting.unwrap_or_default()
    }

    /// The size in bytes.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self.bytes_in(1)
    }

    /// The payload of `packets` full packets.
    #[inline]
    pub const fn bytes_in(self, packets: u32) -> u32 {
        packets.saturating_mul(1u32.wrapping_shl(self as u32))
    }

    /// The packets in a message of `length` bytes. An empty message takes one.
    #[inline]
    pub const fn packets(self, length: u32) -> u32 {
        let before_last = length.saturating_sub(1).wrapping_shr(self as u32);
        before_last.wrapping_add(1)
    }
}
