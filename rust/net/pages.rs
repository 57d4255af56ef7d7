// SPDX-License-Identifier: GPL-2.0

//! Recycled pages for the payloads that are sent.
//!
//! Payloads are laid end to end in chunks of a few pages, so a batch is a few fragments and costs
//! no allocation beyond its socket buffer. A chunk is zeroed once, when it is allocated, and is
//! used again when the last buffer that refers to it has been freed.

use crate::{skb::Skb, MAX_PAYLOAD};
use core::{ptr::NonNull, slice};
use kernel::page::{PAGE_SHIFT, PAGE_SIZE};

/// 32 KiB, the most that the page allocator serves from its per-CPU lists.
const CHUNK_ORDER: usize = 15usize.saturating_sub(PAGE_SHIFT);
const CHUNK_SIZE: usize = PAGE_SIZE << CHUNK_ORDER;

/// Bounds a pool at 2 MiB. With more than that in flight, chunks are allocated afresh.
const MAX_CHUNKS: usize = 64;

kernel::static_assert!(MAX_PAYLOAD <= CHUNK_SIZE);

/// # Invariants
///
/// We hold a reference to `page`, which is `CHUNK_SIZE` initialised bytes at `address`. No socket
/// buffer refers to the bytes from `used` on, and `used <= CHUNK_SIZE`.
struct Chunk {
    page: NonNull<sys::page>,
    address: *mut u8,
    used: usize,
}

// SAFETY: Pages belong to no thread.
unsafe impl Send for Chunk {}

impl Chunk {
    fn new() -> Option<Self> {
        // SAFETY: Always safe to call.
        let page = NonNull::new(unsafe { sys::rxe_shim_alloc_chunk(CHUNK_ORDER as u32) })?;
        // SAFETY: The page is valid and not in high memory.
        let address = unsafe { sys::rxe_shim_chunk_address(page.as_ptr()) }.cast();
        // INVARIANT: The page is new and zeroed.
        Some(Self {
            page,
            address,
            used: 0,
        })
    }

    /// Starts again from the beginning if no buffer refers to the chunk, and says whether it did.
    #[inline]
    fn recycle(&mut self) -> bool {
        let page = self.page.as_ptr();
        // SAFETY: We hold a reference to the page. Others drop theirs with a full barrier, and our
        // stores to the chunk depend on this load.
        let count = unsafe { (&raw const (*page)._refcount.counter).read_volatile() };
        let idle = count == 1;
        if idle {
            // INVARIANT: The only reference is ours.
            self.used = 0;
        }
        idle
    }

    #[inline]
    fn fits(&self, len: usize) -> bool {
        len <= CHUNK_SIZE.wrapping_sub(self.used)
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: We hold a reference by the type invariant.
        unsafe { sys::rxe_shim_chunk_put(self.page.as_ptr()) }
    }
}

/// The chunks of one CPU, allocated as they are needed.
pub(crate) struct PagePool {
    chunks: [Option<Chunk>; MAX_CHUNKS],
    current: usize,
}

impl PagePool {
    pub(crate) const fn new() -> Self {
        Self {
            chunks: [const { None }; MAX_CHUNKS],
            current: 0,
        }
    }

    /// Finds `len` contiguous bytes.
    #[inline]
    pub(crate) fn room(&mut self, len: usize) -> Option<Room<'_>> {
        let current = self.chunks.get_mut(self.current)?.as_mut();
        if !current.is_some_and(|chunk| chunk.recycle() || chunk.fits(len)) {
            self.switch_chunk();
        }
        let chunk = self.chunks.get_mut(self.current)?.as_mut()?;
        // INVARIANT: Checked here.
        chunk.fits(len).then_some(Room { chunk, len })
    }

    /// Moves to the first idle chunk, which keeps the set of pages in use small and cache-warm.
    fn switch_chunk(&mut self) {
        let usable = |slot: &mut Option<Chunk>| slot.as_mut().is_none_or(Chunk::recycle);
        let found = self.chunks.iter_mut().position(usable);
        self.current = found.unwrap_or(self.current.wrapping_add(1) % MAX_CHUNKS);
        if let Some(slot) = self.chunks.get_mut(self.current) {
            if found.is_none() || slot.is_none() {
                *slot = Chunk::new();
            }
        }
    }
}

/// Space for one payload, which stays free unless it is appended to a buffer.
///
/// # Invariants
///
/// `chunk.fits(len)`.
pub(crate) struct Room<'a> {
    chunk: &'a mut Chunk,
    len: usize,
}

impl Room<'_> {
    /// Returns the space, which holds zeros or parts of earlier payloads.
    #[inline]
    pub(crate) fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: By the invariants the range is within the chunk, initialised, and ours alone.
        unsafe { slice::from_raw_parts_mut(self.chunk.address.add(self.chunk.used), self.len) }
    }

    /// Makes the space the end of `skb`.
    ///
    /// # Safety
    ///
    /// `skb` must not be cloned and must have a free fragment slot. If it has fragments, the last
    /// must end with the previous room that this pool gave out and that was appended.
    #[inline]
    pub(crate) unsafe fn append_to(self, skb: &mut Skb) {
        let Self { chunk, len } = self;
        let (page, offset, size) = (chunk.page.as_ptr(), chunk.used as i32, len as i32);
        // SAFETY: The caller vouches for the buffer. A pool moves only to empty chunks, so a room
        // that does not start its chunk directly follows the previous one. A new fragment gets a
        // page reference of its own.
        unsafe {
            let frags = i32::from((*skb.shared_info()).nr_frags);
            if frags > 0 && offset > 0 {
                sys::skb_coalesce_rx_frag(skb.as_raw(), frags.wrapping_sub(1), size, len as u32);
            } else {
                sys::rxe_shim_chunk_get(page);
                sys::rxe_shim_skb_add_rx_frag(skb.as_raw(), frags, page, offset, size, len as u32);
            }
        }
        // INVARIANT: The room fitted, and the buffer refers to nothing beyond it.
        chunk.used = chunk.used.wrapping_add(len);
    }
}
