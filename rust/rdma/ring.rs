// SPDX-License-Identifier: GPL-2.0

//! Rings shared with user space.
//!
//! A ring is a header followed by a power-of-two number of slots of a power-of-two size. Its two
//! indices are stored already masked and are equal when it is empty, so one slot stays unused.
//!
//! User space can change any byte at any moment. The geometry and the kernel's index are therefore
//! kept privately and only ever written to the header, the other index is masked when it is read,
//! and slots are only copied, never borrowed. Nothing here can be led outside the ring, but what
//! is read is untrusted, and need not be the same the next time.
//!
//! Creating a ring sleeps. Everything else works in any context, except that a ring must not be
//! dropped with interrupts off or under a spin lock that leaves bottom halves on.
//!
//! C header: [`include/uapi/rdma/rdma_user_rxe.h`](srctree/include/uapi/rdma/rdma_user_rxe.h)

mod mmap;
mod pages;
mod resize;

pub use mmap::MmapInfo;
pub(crate) use mmap::{mmap, Offers};
pub use resize::Resize;

use crate::Udata;
use core::{
    mem::{offset_of, MaybeUninit},
    ptr::{self, NonNull},
    // The other side is a C11 program, so these are the atomics that pair with it. Unlike the
    // kernel crate's, they are also inlined.
    sync::atomic::{
        compiler_fence, AtomicU32,
        Ordering::{Acquire, Release, SeqCst},
    },
};
use kernel::{prelude::*, sync::Arc};
use mmap::Offer;
use pages::Pages;
use zerocopy::Immutable;

type Header = sys::rxe_queue_buf;

const PRODUCER: usize = offset_of!(Header, producer_index);
const CONSUMER: usize = offset_of!(Header, consumer_index);
const SLOTS: usize = offset_of!(Header, data);

/// # Safety
///
/// `header` must be that of a ring whose memory lasts for `'a`.
#[inline]
unsafe fn word<'a, const OFFSET: usize>(header: NonNull<u8>) -> &'a AtomicU32 {
    const { assert!(OFFSET < SLOTS && OFFSET % size_of::<u32>() == 0) };
    // SAFETY: The word is aligned and inside the header, and the kernel accesses it only
    // atomically.
    unsafe { AtomicU32::from_ptr(header.add(OFFSET).cast().as_ptr()) }
}

/// What the two ends of a ring have in common.
///
/// # Invariants
///
/// `base` is the start of the memory that `offer` keeps alive, which holds a header and `mask + 1`
/// slots of `1 << slot_shift` bytes.
struct Ring {
    base: NonNull<u8>,
    mask: u32,
    slot_shift: u32,
    offer: Offer,
}

// SAFETY: The memory belongs to no thread, and every access to it already allows for races.
unsafe impl Send for Ring {}
// SAFETY: As above.
unsafe impl Sync for Ring {}

impl Ring {
    fn new(udata: &Udata<'_>, entries: u32, entry_size: usize) -> Result<Self> {
        let slots = entries
            .checked_add(1)
            .and_then(u32::checked_next_power_of_two)
            .ok_or(EINVAL)?;
        let slot_size = entry_size.checked_next_power_of_two().ok_or(EINVAL)?;
        let size = slot_size
            .checked_mul(slots as usize)
            .and_then(|size| size.checked_add(SLOTS))
            .ok_or(EINVAL)?;

        let offer = Offer::new(udata.offers(), size)?;
        // INVARIANT: `size` was computed from this geometry.
        let ring = Self {
            base: offer.pages().base(),
            mask: slots.wrapping_sub(1),
            slot_shift: slot_size.trailing_zeros(),
            offer,
        };
        ring.publish::<{ offset_of!(Header, log2_elem_size) }>(ring.slot_shift);
        ring.publish::<{ offset_of!(Header, index_mask) }>(ring.mask);
        Ok(ring)
    }

    #[inline]
    fn word<const OFFSET: usize>(&self) -> &AtomicU32 {
        // SAFETY: By the type invariant.
        unsafe { word::<OFFSET>(self.base) }
    }

    #[inline]
    fn publish<const OFFSET: usize>(&self, value: u32) {
        self.word::<OFFSET>().store(value, Release);
    }

    #[inline]
    fn peer_index<const OFFSET: usize>(&self) -> u32 {
        self.word::<OFFSET>().load(Acquire) & self.mask
    }

    #[inline]
    fn step(&self, index: u32, count: u32) -> u32 {
        index.wrapping_add(count) & self.mask
    }

    #[inline]
    fn distance(&self, from: u32, to: u32) -> u32 {
        to.wrapping_sub(from) & self.mask
    }

    #[inline]
    fn slot_size(&self) -> usize {
        1usize.wrapping_shl(self.slot_shift)
    }

    /// Returns the start of [`Self::slot_size`] bytes of the ring, whatever `index` is.
    #[inline]
    fn slot(&self, index: u32) -> *mut u8 {
        let offset = ((index & self.mask) as usize).wrapping_shl(self.slot_shift);
        // SAFETY: The index has been masked, so the slot exists by the type invariant.
        unsafe { self.base.add(SLOTS).add(offset).as_ptr() }
    }
}

/// The kernel's end of a ring. `OWN` is the place in the header of the index that it moves.
pub struct End<const OWN: usize> {
    ring: Ring,
    index: u32,
}

/// The kernel's end of a ring that user space fills: a send, receive or shared receive queue.
pub type Consumer = End<CONSUMER>;

/// The kernel's end of a ring that user space empties: a completion queue.
pub type Producer = End<PRODUCER>;

impl<const OWN: usize> End<OWN> {
    /// Creates an empty ring for at least `entries` entries of at least `entry_size` bytes.
    ///
    /// The memory is charged to the caller's cgroup, and only the caller's context can map it.
    pub fn new(udata: &Udata<'_>, entries: u32, entry_size: usize) -> Result<Self> {
        let ring = Ring::new(udata, entries, entry_size)?;
        Ok(Self { ring, index: 0 })
    }

    /// Returns what user space has to pass to `mmap`.
    pub fn mmap_info(&self) -> MmapInfo {
        self.ring.offer.info()
    }

    /// Returns how many entries fit.
    #[inline]
    pub fn capacity(&self) -> u32 {
        self.ring.mask
    }

    #[inline]
    fn move_to(&mut self, index: u32) {
        self.index = index;
        self.ring.publish::<OWN>(index);
    }
}

impl Consumer {
    /// Returns the number of unconsumed entries, which user space can also make fall.
    #[inline]
    pub fn occupancy(&self) -> u32 {
        self.ring
            .distance(self.index, self.ring.peer_index::<PRODUCER>())
    }

    /// Returns a way to watch the occupancy without `self`.
    pub fn gauge(&self) -> Gauge {
        Gauge {
            pages: self.ring.offer.pages().clone(),
            mask: self.ring.mask,
        }
    }

    /// Returns the `n`th unconsumed entry, counting from 0, if it has been produced.
    #[inline]
    pub fn peek(&self, n: u32) -> Option<Slot<'_>> {
        (n < self.occupancy()).then(|| Slot {
            ring: &self.ring,
            index: self.ring.step(self.index, n),
        })
    }

    /// Hands the oldest slot back to user space. The caller has seen it with [`Self::peek`].
    #[inline]
    pub fn advance(&mut self) {
        self.move_to(self.ring.step(self.index, 1));
    }

    /// Consumes every entry without reading it.
    pub fn discard_all(&mut self) {
        self.move_to(self.ring.peer_index::<PRODUCER>());
    }
}

/// How full a ring is by its header, which user space can make say anything.
///
/// # Invariants
///
/// `pages` are those of a ring.
pub struct Gauge {
    pages: Arc<Pages>,
    mask: u32,
}

impl Gauge {
    /// Returns the number of entries, which is at most the ring's capacity.
    #[inline]
    pub fn occupancy(&self) -> u32 {
        let base = self.pages.base();
        // SAFETY: By the type invariant there is a header, which `self` keeps alive.
        let (head, tail) = unsafe { (word::<CONSUMER>(base), word::<PRODUCER>(base)) };
        tail.load(Acquire).wrapping_sub(head.load(Acquire)) & self.mask
    }
}

/// An entry of a [`Consumer`], which can only be copied out.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    ring: &'a Ring,
    index: u32,
}

impl Slot<'_> {
    /// Copies out the value at byte `offset`, unless it reaches beyond the slot.
    #[inline]
    pub fn read<T: FromBytes>(&self, offset: usize) -> Option<T> {
        let mut value = MaybeUninit::<T>::uninit();
        // SAFETY: `value` has room for a `T`.
        unsafe { self.copy(offset, value.as_mut_ptr().cast(), size_of::<T>()) }?;
        // SAFETY: Every byte has been written, and any bytes are a valid `T`.
        Some(unsafe { value.assume_init() })
    }

    /// Fills `bytes` from byte `offset` on, unless that reaches beyond the slot.
    #[inline]
    #[must_use]
    pub fn read_bytes(&self, offset: usize, bytes: &mut [u8]) -> Option<()> {
        // SAFETY: A mutable slice can be written for its length.
        unsafe { self.copy(offset, bytes.as_mut_ptr(), bytes.len()) }
    }

    /// # Safety
    ///
    /// `to` must be private memory, valid for writes of `len` bytes.
    #[inline]
    unsafe fn copy(&self, offset: usize, to: *mut u8, len: usize) -> Option<()> {
        if offset.checked_add(len)? > self.ring.slot_size() {
            return None;
        }
        // SAFETY: The source lies within the slot, and the caller vouches for the destination.
        unsafe { ptr::copy_nonoverlapping(self.ring.slot(self.index).add(offset), to, len) };
        // The compiler must now take the slot to have changed, so it cannot serve a later use of
        // the copy by reading the slot again.
        compiler_fence(SeqCst);
        Some(())
    }
}

impl Producer {
    /// Returns the number of entries that user space says it has not read.
    #[inline]
    pub fn occupancy(&self) -> u32 {
        self.ring
            .distance(self.ring.peer_index::<CONSUMER>(), self.index)
    }

    /// Appends an entry. Fails with `ENOSPC` if the ring is full or the entry exceeds a slot.
    #[inline]
    pub fn push<T: IntoBytes + Immutable>(&mut self, entry: &T) -> Result {
        if self.occupancy() == self.capacity() || size_of::<T>() > self.ring.slot_size() {
            return Err(ENOSPC);
        }
        let bytes = entry.as_bytes();
        // SAFETY: The entry fits the slot, and no reference points into a ring.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), self.ring.slot(self.index), bytes.len())
        };
        self.move_to(self.ring.step(self.index, 1));
        Ok(())
    }
}
