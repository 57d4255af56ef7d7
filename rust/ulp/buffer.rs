// SPDX-License-Identifier: GPL-2.0

//! Memory for messages.

use crate::Domain;
use core::ops::{Deref, DerefMut};
use kernel::{error::to_result, prelude::*};

/// Bytes that any device can be given. It may be dropped in any context.
pub struct Buffer(KVec<u8>);

impl Buffer {
    /// Allocates zeros, and charges the calling task's cgroup. Sleeps.
    pub fn new(size: usize) -> Result<Self> {
        Ok(Self(KVec::zeroed(size, GFP_KERNEL_ACCOUNT | __GFP_NOWARN)?))
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Buffer {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// A buffer whose start is mapped for a device, and whose bytes Rust therefore cannot reach.
///
/// # Invariants
///
/// `sge` describes a mapping of the buffer's start in `direction`.
pub(crate) struct Lent {
    buffer: Buffer,
    pub(crate) sge: sys::ib_sge,
    direction: sys::dma_data_direction,
}

impl Lent {
    #[inline]
    pub(crate) fn new(
        domain: &Domain,
        mut buffer: Buffer,
        length: usize,
        direction: sys::dma_data_direction,
    ) -> Result<Self> {
        let bytes = buffer.get_mut(..length).filter(|bytes| !bytes.is_empty());
        let start = bytes.ok_or(EINVAL)?.as_mut_ptr().cast();
        let mut sge = sys::ib_sge {
            addr: 0,
            length: length.try_into()?,
            lkey: domain.local_key(),
        };
        // SAFETY: The device is valid, and the bytes come from `kmalloc()` and do not move.
        to_result(unsafe {
            sys::rxe_shim_ib_dma_map(domain.device(), start, length, direction, &mut sge.addr)
        })?;
        Ok(Self {
            buffer,
            sge,
            direction,
        })
    }

    /// # Safety
    ///
    /// `domain` must be the one that `new` had, and its device must be done with the buffer.
    #[inline]
    pub(crate) unsafe fn reclaim(self, domain: &Domain) -> Buffer {
        let (address, length) = (self.sge.addr, self.sge.length as usize);
        // SAFETY: This is the mapping that `new` made on this device.
        unsafe { sys::rxe_shim_ib_dma_unmap(domain.device(), address, length, self.direction) };
        self.buffer
    }
}
