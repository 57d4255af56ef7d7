// SPDX-License-Identifier: GPL-2.0

//! The memory that a caller sends from or receives into.
//!
//! `kernel::iov` cannot be used: making one of its iterators can panic.

use crate::Pinned;
use kernel::{
    prelude::*,
    types::{NotThreadSafe, Opaque},
};

/// What is left of a caller's buffers. The kernel may write them if `WRITABLE`.
///
/// # Invariants
///
/// The wrapped iterator is valid in the calling task, is a destination if and only if `WRITABLE`,
/// and is used by nothing else.
#[repr(transparent)]
pub struct Buffers<const WRITABLE: bool>(Opaque<sys::iov_iter>, NotThreadSafe);

/// The bytes that a caller sends.
pub type Outgoing = Buffers<false>;
/// The room in which a caller receives.
pub type Incoming = Buffers<true>;

impl<const WRITABLE: bool> Buffers<WRITABLE> {
    /// # Safety
    ///
    /// `raw` must satisfy the type's invariants for all of `'a`.
    pub(crate) unsafe fn from_raw<'a>(raw: *mut sys::iov_iter) -> &'a Self {
        // SAFETY: `Self` is transparent, and the caller vouches for the invariants.
        unsafe { &*raw.cast() }
    }

    /// Returns the number of bytes.
    #[inline]
    pub fn remaining(&self) -> usize {
        // SAFETY: The iterator is valid by the type invariant.
        unsafe { sys::rxe_shim_iov_iter_count(self.0.get()) }
    }

    /// Passes over `length` bytes, or all that there are.
    pub fn advance(&self, length: usize) {
        // SAFETY: The iterator is valid by the type invariant, and the length is clamped.
        unsafe { sys::iov_iter_advance(self.0.get(), length) };
    }

    /// Returns how many of the next bytes are in one piece of user memory.
    pub fn pinnable(&self) -> usize {
        // SAFETY: The iterator is valid by the type invariant.
        unsafe {
            match sys::rxe_shim_user_backed_iter(self.0.get()) {
                true => sys::iov_iter_single_seg_count(self.0.get()),
                false => 0,
            }
        }
    }

    /// Pins the next bytes, up to `length` and `pages`, without passing over them. Sleeps.
    pub fn pin(&self, length: usize, pages: u32) -> Result<Pinned> {
        let length = length.min(self.pinnable());
        if length == 0 {
            return Err(EINVAL);
        }
        // SAFETY: The iterator is valid and has this direction by the type invariant, and it has
        // `length` bytes of user memory.
        unsafe { Pinned::new(self.0.get(), length, pages, WRITABLE) }
    }
}

impl Outgoing {
    /// Takes as much as fits into `to`, and returns how much that was. A fault cuts it short.
    #[inline]
    pub fn read(&self, to: &mut [u8]) -> usize {
        // SAFETY: The iterator is a valid source by the type invariant, and `to` is a slice.
        unsafe { sys::_copy_from_iter(to.as_mut_ptr().cast(), to.len(), self.0.get()) }
    }

    /// As [`read`](Self::read), but leaves the bytes to be taken again.
    pub fn peek(&self, to: &mut [u8]) -> usize {
        let length = self.read(to);
        // SAFETY: The iterator is valid by the type invariant, and has just gone this far.
        unsafe { sys::iov_iter_revert(self.0.get(), length) };
        length
    }
}

impl Incoming {
    /// Stores as much of `from` as fits, and returns how much that was. A fault cuts it short.
    #[inline]
    pub fn write(&self, from: &[u8]) -> usize {
        // SAFETY: The iterator is a valid destination by the type invariant, and `from` is a slice.
        unsafe { sys::_copy_to_iter(from.as_ptr().cast(), from.len(), self.0.get()) }
    }
}
