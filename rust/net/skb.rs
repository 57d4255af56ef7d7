// SPDX-License-Identifier: GPL-2.0

//! Socket buffers.
//!
//! C header: [`include/linux/skbuff.h`](srctree/include/linux/skbuff.h)

use core::{mem::ManuallyDrop, ptr::NonNull, slice};
use kernel::prelude::*;

/// Allocations fail quietly and never sleep.
const GFP: sys::gfp_t = sys::GFP_ATOMIC | sys::__GFP_NOWARN;

/// A socket buffer. Offsets count from `skb->data`.
///
/// # Invariants
///
/// The pointer is the only reference to a valid `struct sk_buff`, though clones may share its
/// data. The buffer has no destructor that needs a particular context.
pub(crate) struct Skb(NonNull<sys::sk_buff>);

// SAFETY: A buffer belongs to no thread, and `Drop` works in any context.
unsafe impl Send for Skb {}

impl Skb {
    /// Allocates an empty buffer with `headroom` bytes before its data and `tailroom` after.
    #[inline]
    pub(crate) fn new(headroom: u16, tailroom: u16) -> Option<Self> {
        let size = u32::from(headroom).wrapping_add(tailroom.into());
        // SAFETY: Always safe to call.
        let skb = NonNull::new(unsafe { sys::rxe_shim_alloc_skb(size, GFP) })?;
        // SAFETY: The buffer is empty and has room for `headroom` bytes.
        unsafe { sys::rxe_shim_skb_reserve(skb.as_ptr(), headroom.into()) };
        // INVARIANT: The buffer is new.
        Some(Self(skb))
    }

    /// Takes over a buffer.
    ///
    /// # Safety
    ///
    /// The caller must give up the only reference to a valid buffer.
    #[inline]
    pub(crate) unsafe fn from_raw(skb: *mut sys::sk_buff) -> Self {
        // SAFETY: A valid buffer is not null.
        Self(unsafe { NonNull::new_unchecked(skb) })
    }

    #[inline]
    pub(crate) fn as_raw(&self) -> *mut sys::sk_buff {
        self.0.as_ptr()
    }

    #[inline]
    pub(crate) fn into_raw(self) -> *mut sys::sk_buff {
        ManuallyDrop::new(self).as_raw()
    }

    /// Returns another buffer over the same data, with a copy of the control block.
    pub(crate) fn try_clone(&self) -> Option<Self> {
        // SAFETY: The buffer is valid, and `Skb` is not `Sync`, so nothing races with marking it
        // as cloned.
        NonNull::new(unsafe { sys::skb_clone(self.as_raw(), GFP) }).map(Self)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        // SAFETY: The buffer is valid by the type invariant.
        unsafe { (*self.as_raw()).len as usize }
    }

    /// Returns the length of the part that is not in page fragments.
    #[inline]
    pub(crate) fn linear_len(&self) -> usize {
        // SAFETY: The buffer is valid by the type invariant.
        let paged = unsafe { (*self.as_raw()).data_len };
        self.len().wrapping_sub(paged as usize)
    }

    /// Returns the memory that the buffer accounts for.
    #[inline]
    pub(crate) fn truesize(&self) -> usize {
        // SAFETY: The buffer is valid by the type invariant.
        unsafe { (*self.as_raw()).truesize as usize }
    }

    #[inline]
    pub(crate) fn data(&self) -> *mut u8 {
        // SAFETY: The buffer is valid by the type invariant.
        unsafe { (*self.as_raw()).data }
    }

    #[inline]
    pub(crate) fn shared_info(&self) -> *mut sys::skb_shared_info {
        let skb = self.as_raw();
        // SAFETY: The buffer is valid, and `end` is an offset into its head.
        #[cfg(CONFIG_64BIT)]
        let end = unsafe { (*skb).head.add((*skb).end as usize) };
        // SAFETY: The buffer is valid.
        #[cfg(not(CONFIG_64BIT))]
        let end = unsafe { (*skb).end };
        end.cast()
    }

    /// Returns the place of `skb->dev`.
    #[inline]
    pub(crate) fn device(&self) -> *mut *mut sys::net_device {
        let skb = self.as_raw();
        // SAFETY: The buffer is valid by the type invariant.
        unsafe {
            &raw mut (*(*skb).__bindgen_anon_1.__bindgen_anon_1)
                .__bindgen_anon_1
                .dev
        }
    }

    /// Returns the place of `skb->next`.
    #[inline]
    pub(crate) fn next(&self) -> *mut *mut sys::sk_buff {
        // SAFETY: The buffer is valid by the type invariant.
        unsafe { &raw mut (*(*self.as_raw()).__bindgen_anon_1.__bindgen_anon_1).next }
    }

    /// Returns the segment size of a GSO buffer, and zero for any other.
    #[inline]
    pub(crate) fn gso_size(&self) -> usize {
        // SAFETY: A valid buffer has valid shared information.
        unsafe { (*self.shared_info()).gso_size.into() }
    }

    /// Returns whether the page fragments are mapped and will not change.
    ///
    /// Spliced and zero-copy pages still belong to somebody else, who may write to them.
    #[inline]
    pub(crate) fn has_private_frags(&self) -> bool {
        // SAFETY: The buffer and its shared information are valid.
        unsafe {
            u32::from((*self.shared_info()).flags) & sys::SKBFL_SHARED_FRAG == 0
                && sys::rxe_shim_skb_frags_readable(self.as_raw())
        }
    }

    /// Borrows `len` bytes at `offset`, if they lie in the linear part or in one private fragment.
    #[inline]
    pub(crate) fn contiguous(&self, offset: usize, len: usize) -> Option<&[u8]> {
        let Some(mut offset) = offset.checked_sub(self.linear_len()) else {
            let fits = offset.checked_add(len)? <= self.linear_len();
            // SAFETY: The range is within the linear part, which holders of clones copy before
            // they write to it.
            return fits.then(|| unsafe { slice::from_raw_parts(self.data().add(offset), len) });
        };
        if cfg!(CONFIG_HIGHMEM) || !self.has_private_frags() {
            return None;
        }
        let info = self.shared_info();
        // SAFETY: The first `nr_frags` fragments are initialised, and holders of clones copy the
        // shared information before they change them.
        let frags: &[sys::skb_frag] = unsafe {
            slice::from_raw_parts((&raw const (*info).frags).cast(), (*info).nr_frags.into())
        };
        for frag in frags {
            let frag_len = frag.len as usize;
            if let Some(beyond) = offset.checked_sub(frag_len) {
                offset = beyond;
                continue;
            }
            // SAFETY: The range is within a fragment that is mapped, that nobody writes to, and
            // that the buffer holds a reference to.
            return (offset.checked_add(len)? <= frag_len).then(|| unsafe {
                let start = sys::rxe_shim_skb_frag_address(frag).cast::<u8>();
                slice::from_raw_parts(start.add(offset), len)
            });
        }
        None
    }

    /// Fills `to` with the bytes at `offset`. Fails if they are out of range or in device memory.
    pub(crate) fn copy_out(&self, offset: usize, to: &mut [u8]) -> Option<()> {
        let (offset, len) = (c_int::try_from(offset).ok()?, to.len().try_into().ok()?);
        // SAFETY: The buffer is valid, `to` holds `len` bytes, and the range is checked.
        let status =
            unsafe { sys::skb_copy_bits(self.as_raw(), offset, to.as_mut_ptr().cast(), len) };
        (status == 0).then_some(())
    }

    /// Replaces pages that a zero-copy sender has lent with copies, so the buffer may be kept.
    #[cfg(CONFIG_NETFILTER)]
    pub(crate) fn return_lent_pages(&mut self) -> bool {
        // SAFETY: The buffer is valid and not shared.
        unsafe { sys::rxe_shim_skb_orphan_frags_rx(self.as_raw(), GFP) == 0 }
    }

    /// Lets go of the device, route, socket and connection, so that the buffer may outlive them.
    #[inline]
    pub(crate) fn detach(&mut self) {
        let skb = self.as_raw();
        // SAFETY: The buffer is valid and not shared.
        unsafe {
            if !(*skb).sk.is_null() {
                sys::rxe_shim_skb_orphan(skb);
            }
            sys::skb_scrub_packet(skb, false);
            *self.device() = core::ptr::null_mut();
        }
    }
}

impl Drop for Skb {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: We own the reference by the type invariant.
        unsafe { sys::rxe_shim_dev_consume_skb_any(self.as_raw()) }
    }
}
