// SPDX-License-Identifier: GPL-2.0

//! The storage of a send queue.

use super::{buffer::total_length, SendLimits, SendWr, Sge};
use crate::mem::charged;
use core::{cell::UnsafeCell, mem::MaybeUninit, slice};
use kernel::prelude::*;

/// The space that a request has for its buffer list or its inline data.
pub struct Room<'a> {
    area: &'a mut [Sge],
    limits: &'a SendLimits,
}

impl Room<'_> {
    /// Has `fill` write a list of `count` entries. Fails with `EINVAL` above the queue's limit.
    #[inline]
    pub fn sges(self, count: usize, fill: impl FnOnce(&mut [Sge]) -> Result) -> Result<Filled> {
        if count > self.limits.max_sge as usize {
            return Err(EINVAL);
        }
        let sges = self.area.get_mut(..count).ok_or(EINVAL)?;
        fill(sges)?;
        Ok(Filled {
            length: total_length(sges),
            sges: Some(count as u16),
        })
    }

    /// Has `fill` write `length` bytes of data. Fails with `EINVAL` above the queue's limit.
    #[inline]
    pub fn inline(self, length: usize, fill: impl FnOnce(&mut [u8]) -> Result) -> Result<Filled> {
        if length > self.limits.max_inline as usize {
            return Err(EINVAL);
        }
        fill(self.area.as_mut_bytes().get_mut(..length).ok_or(EINVAL)?)?;
        Ok(Filled {
            length: length as u64,
            sges: None,
        })
    }

    pub(super) fn copy_sges(self, list: &[Sge]) -> Result<Filled> {
        self.sges(list.len(), |sges| {
            sges.iter_mut().zip(list).for_each(|(to, from)| *to = *from);
            Ok(())
        })
    }
}

/// What was put in a [`Room`].
#[derive(Clone, Copy)]
pub struct Filled {
    pub(super) length: u64,
    /// The number of entries, or `None` for inline data.
    pub(super) sges: Option<u16>,
}

impl Filled {
    /// An empty buffer list.
    pub const NOTHING: Self = Self {
        length: 0,
        sges: Some(0),
    };

    /// The length of the payload in bytes.
    #[inline]
    pub fn length(&self) -> u64 {
        self.length
    }
}

pub(super) struct Header {
    pub(super) wr: SendWr,
    pub(super) filled: Filled,
}

#[repr(transparent)]
struct Cell<T>(UnsafeCell<T>);

// SAFETY: The cell has the representation of its contents.
unsafe impl<T: Zeroable> Zeroable for Cell<T> {}

// SAFETY: `Slots` makes its callers keep a slot's writer apart from everyone else.
unsafe impl<T: Send + Sync> Sync for Cell<T> {}

/// Slots that a producer and a consumer use at once, each a header and an area.
///
/// # Invariants
///
/// There are `limits.depth` headers, and `stride` entries of `areas` for each.
pub(super) struct Slots {
    headers: KVVec<Cell<MaybeUninit<Header>>>,
    areas: KVVec<Cell<Sge>>,
    stride: usize,
    limits: SendLimits,
}

impl Slots {
    pub(super) fn new(limits: SendLimits) -> Result<Self> {
        let depth = limits.depth as usize;
        let max_sge = usize::from(u16::try_from(limits.max_sge)?);
        let stride = max_sge.max((limits.max_inline as usize).div_ceil(size_of::<Sge>()));
        Ok(Self {
            headers: KVVec::zeroed(depth, charged())?,
            areas: KVVec::zeroed(depth.checked_mul(stride).ok_or(ENOMEM)?, charged())?,
            stride,
            limits,
        })
    }

    #[inline]
    pub(super) fn depth(&self) -> usize {
        self.headers.len()
    }

    #[inline]
    fn locate(&self, index: usize) -> Option<(*mut Header, *mut Sge)> {
        let header = self.headers.get(index)?.0.get().cast();
        let area = self
            .areas
            .as_ptr()
            .wrapping_add(index.wrapping_mul(self.stride));
        Some((header, area.cast_mut().cast()))
    }

    /// Stores the request that `fill` returns in slot `index`.
    ///
    /// # Safety
    ///
    /// Nobody else may be using the slot.
    #[inline]
    pub(super) unsafe fn write(
        &self,
        index: usize,
        fill: impl FnOnce(Room<'_>) -> Result<(SendWr, Filled)>,
    ) -> Result {
        let (header, area) = self.locate(index).ok_or(ENOMEM)?;
        // SAFETY: By the invariants the area is in bounds, and the caller has it to itself.
        let area = unsafe { slice::from_raw_parts_mut(area, self.stride) };
        let limits = &self.limits;
        let (wr, filled) = fill(Room { area, limits })?;
        // SAFETY: The same goes for the header.
        unsafe { header.write(Header { wr, filled }) };
        Ok(())
    }

    /// # Safety
    ///
    /// The slot must have been written, and must not be written again while the result lives.
    #[inline]
    pub(super) unsafe fn read(&self, index: usize) -> Option<(&Header, &[Sge])> {
        let (header, area) = self.locate(index)?;
        // SAFETY: By the invariants both are in bounds, and the caller vouches for the rest.
        Some(unsafe { (&*header, slice::from_raw_parts(area, self.stride)) })
    }
}
