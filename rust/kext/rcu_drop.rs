// SPDX-License-Identifier: GPL-2.0

//! Dropping a value after an RCU grace period.

use crate::runtime::Hold;
use core::mem::{ManuallyDrop, MaybeUninit};
use kernel::{alloc::Flags, prelude::*, types::Opaque};

#[repr(C)]
struct Node<T> {
    head: Opaque<sys::callback_head>,
    value: T,
    // After `value`, whose destructor may need a `Hold` of its own.
    hold: Option<Hold>,
}

/// The memory for an [`RcuDrop`], so that making one cannot fail.
pub(crate) struct RcuSpace<T>(KBox<MaybeUninit<Node<T>>>);

impl<T: Send + 'static> RcuSpace<T> {
    pub(crate) fn new(flags: Flags) -> Result<Self> {
        Ok(Self(KBox::new_uninit(flags)?))
    }

    pub(crate) fn fill(self, value: T) -> RcuDrop<T> {
        RcuDrop(ManuallyDrop::new(self.0.write(Node {
            head: Opaque::uninit(),
            value,
            hold: None,
        })))
    }
}

/// Owns a value that outlives it by a grace period and is then dropped with bottom halves off.
pub(crate) struct RcuDrop<T: Send + 'static>(ManuallyDrop<KBox<Node<T>>>);

// SAFETY: `head` is unused until `drop`.
unsafe impl<T: Send> Send for Node<T> {}

// SAFETY: A shared reference gives access to nothing.
unsafe impl<T: Send> Sync for Node<T> {}

impl<T: Send + 'static> RcuDrop<T> {
    /// # Safety
    ///
    /// `head` must be the one that `drop` passed to `call_rcu`.
    unsafe extern "C" fn free(head: *mut sys::callback_head) {
        // SAFETY: `head` is the first field of a node that came from `KBox::into_raw`.
        drop(unsafe { KBox::from_raw(head.cast::<Node<T>>()) });
    }
}

impl<T: Send + 'static> Drop for RcuDrop<T> {
    fn drop(&mut self) {
        // With no runtime to wait for it, the callback could outlive the module. Leak instead.
        let Some(hold) = Hold::new() else { return };
        self.0.hold = Some(hold);
        // SAFETY: The box is not used again.
        let node = KBox::into_raw(unsafe { ManuallyDrop::take(&mut self.0) });
        // SAFETY: `head` is the first field of the node, which is valid until `free` runs.
        unsafe { sys::call_rcu(node.cast(), Some(Self::free)) };
    }
}
