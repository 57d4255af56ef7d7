// SPDX-License-Identifier: GPL-2.0

//! Scatter/gather entries, and what may be believed of them.

use crate::mem::Span;
use core::{mem::offset_of, ops::Deref};
use kernel::prelude::*;
use zerocopy_derive::{Immutable, KnownLayout};

/// A scatter/gather entry, laid out as both `struct ib_sge` and `struct rxe_sge`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Sge {
    /// The start, in the address space of the region that `lkey` names.
    pub addr: u64,
    /// The length in bytes.
    pub length: u32,
    /// The local key.
    pub lkey: u32,
}

static_assert!(size_of::<Sge>() == size_of::<sys::ib_sge>());
static_assert!(offset_of!(Sge, length) == offset_of!(sys::ib_sge, length));
static_assert!(offset_of!(Sge, lkey) == offset_of!(sys::ib_sge, lkey));

// SAFETY: It consists of integers.
unsafe impl Zeroable for Sge {}

/// The sum of the lengths of `sges`.
#[inline]
pub(super) fn total_length(sges: &[Sge]) -> u64 {
    sges.iter()
        .fold(0, |sum, sge| sum.wrapping_add(sge.length.into()))
}

/// What a kernel ULP lends the device by posting a request.
#[derive(Clone, Copy)]
pub(super) struct Loan {
    /// The key under which addresses are kernel virtual addresses.
    pub(super) dma_lkey: u32,
    /// Whether the buffers are to be filled.
    pub(super) writable: bool,
}

/// The scatter/gather list of a queued request.
///
/// # Invariants
///
/// If there is a `loan`, a kernel ULP posted `sges`, and the request stays queued for `'a`.
#[derive(Clone, Copy)]
pub struct Buffers<'a> {
    sges: &'a [Sge],
    loan: Option<Loan>,
}

impl<'a> Buffers<'a> {
    /// # Safety
    ///
    /// The arguments must satisfy the type's invariants.
    #[inline]
    pub(super) unsafe fn new(sges: &'a [Sge], loan: Option<Loan>) -> Self {
        Self { sges, loan }
    }

    pub(super) fn sges(&self) -> &'a [Sge] {
        self.sges
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.sges.len()
    }

    /// Whether there are no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.sges.is_empty()
    }

    /// The entries, in order.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = Buffer<'a>> + Clone + 'a {
        let loan = self.loan;
        self.sges.iter().map(move |sge| Buffer { sge, loan })
    }
}

/// One entry of [`Buffers`], with the same invariants.
#[derive(Clone, Copy)]
pub struct Buffer<'a> {
    sge: &'a Sge,
    loan: Option<Loan>,
}

impl<'a> Buffer<'a> {
    /// The memory itself, if a kernel ULP posted the entry under its PD's DMA lkey.
    ///
    /// Any other entry has to be looked up by its key. The span is writable only if the request
    /// is one that fills its buffers.
    #[inline]
    pub fn kernel_span(&self) -> Option<Span<'a>> {
        let loan = self.loan.filter(|loan| loan.dma_lkey == self.sge.lkey)?;
        let Sge { addr, length, .. } = *self.sge;
        // SAFETY: The device has no DMA device, so the ULP's DMA addresses are kernel virtual
        // addresses, and it keeps the buffer until the request completes, which is after `'a`.
        Some(unsafe { Span::contiguous(addr as usize, length as usize, loan.writable) })
    }
}

impl Deref for Buffer<'_> {
    type Target = Sge;

    #[inline]
    fn deref(&self) -> &Sge {
        self.sge
    }
}
