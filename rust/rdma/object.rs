// SPDX-License-Identifier: GPL-2.0

//! The layout that all of the core's objects share.

use core::mem::MaybeUninit;
use kernel::{prelude::*, types::Opaque};

/// A structure of the core, `C`, and the Rust value that follows it in the same allocation.
///
/// The core writes to its part whenever it likes, and runs verbs on one object concurrently, so
/// there is never a reference to the whole and never a mutable one to the value.
#[repr(C)]
pub(crate) struct Object<C, T> {
    raw: Opaque<C>,
    value: T,
}

impl<C, T> Object<C, T> {
    /// How much the core has to allocate. `kmalloc` aligns to the largest power of two that divides
    /// the size, which is enough for any Rust type.
    pub(crate) const SIZE: usize = size_of::<Self>();

    /// Allocates an object of a kind that the core leaves to the driver. Its `C` is zeroed.
    pub(crate) fn allocate() -> Result<Vacant<C, T>> {
        let memory = KBox::new_uninit(GFP_KERNEL_ACCOUNT | __GFP_ZERO)?;
        Ok(Vacant(memory))
    }

    /// Frees an object and returns its value.
    ///
    /// # Safety
    ///
    /// `raw` must come from [`Vacant::fill`], and must not be used again.
    pub(crate) unsafe fn free(raw: *mut C) -> T {
        // SAFETY: `fill` leaked an initialised `KBox<Self>`, which the caller gives back.
        KBox::into_inner(unsafe { KBox::from_raw(raw.cast::<Self>()) }).value
    }

    /// Stores the value of a new object.
    ///
    /// # Safety
    ///
    /// `raw` must point at [`Self::SIZE`] bytes from `kmalloc`, whose value nobody else is using.
    pub(crate) unsafe fn init(raw: *mut C, value: T) {
        // SAFETY: The allocation has the size and the alignment of `Self`.
        unsafe { (&raw mut (*raw.cast::<Self>()).value).write(value) }
    }

    /// Borrows the value.
    ///
    /// # Safety
    ///
    /// `raw` must have been given a `T`, which must not be taken during `'a`.
    #[inline]
    pub(crate) unsafe fn get<'a>(raw: *mut C) -> &'a T {
        // SAFETY: Guaranteed by the caller.
        unsafe { &(*raw.cast::<Self>()).value }
    }

    /// Moves the value out of an object that the core is about to free.
    ///
    /// # Safety
    ///
    /// `raw` must have been given a `T`, which nobody is using or will use again.
    pub(crate) unsafe fn take(raw: *mut C) -> T {
        // SAFETY: Guaranteed by the caller.
        unsafe { (&raw const (*raw.cast::<Self>()).value).read() }
    }
}

/// Zeroed memory for an [`Object`], so that the allocation can fail before the value is made.
pub(crate) struct Vacant<C, T>(KBox<MaybeUninit<Object<C, T>>>);

impl<C, T> Vacant<C, T> {
    /// Stores the value and gives up ownership, until [`Object::free`].
    pub(crate) fn fill(self, value: T) -> *mut C {
        let raw = KBox::into_raw(self.0).cast();
        // SAFETY: The box has the size of the object and was ours alone.
        unsafe { Object::init(raw, value) };
        raw
    }
}

/// Runs the body of a callback that answers with zero or an error number.
#[inline]
pub(crate) fn errno(body: impl FnOnce() -> Result) -> c_int {
    body().map_or_else(Error::to_errno, |()| 0)
}

/// Defines an enum over some of the values of a C enum, and `from_raw`, which refuses the others.
macro_rules! c_enum {
    (
        $(#[$meta:meta])*
        pub enum $name:ident {
            $($(#[$variant_meta:meta])* $variant:ident = $value:ident,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(u32)]
        pub enum $name {
            $($(#[$variant_meta])* $variant = sys::$value,)+
        }

        impl $name {
            pub(crate) fn from_raw(raw: u32) -> Option<Self> {
                match raw {
                    $(sys::$value => Some(Self::$variant),)+
                    _ => None,
                }
            }
        }
    };
}
pub(crate) use c_enum;
