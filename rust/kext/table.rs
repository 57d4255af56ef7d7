// SPDX-License-Identifier: GPL-2.0

//! Numbered objects that the data path finds without a lock or a reference count.

use crate::{
    rcu_drop::{RcuDrop, RcuSpace},
    Bh,
};
use core::{iter, marker::PhantomData, ops::RangeInclusive, ptr};
use kernel::{
    alloc::Flags,
    error::to_result,
    prelude::*,
    sync::{rcu, Arc, ArcBorrow},
    types::Opaque,
};

/// A map from `u32` to [`Arc<T>`] that hands out the indices. Its memory grows with use.
///
/// Every operation works in any context, given allocation flags that suit it. The table's
/// reference to a value is dropped a grace period after its [`Entry`], in a softirq.
///
/// # Invariants
///
/// Each pointer in the array is the [`Arc::as_ptr`] of a reference that outlives its removal by a
/// grace period.
pub struct Table<T> {
    array: Arc<Array>,
    range: RangeInclusive<u32>,
    // Invariant, because values go both in and out through a shared reference.
    _values: PhantomData<fn(Arc<T>) -> Arc<T>>,
}

impl<T: Send + Sync + 'static> Table<T> {
    /// Creates an empty table that hands out the indices in `range`. Sleeps.
    pub fn new(range: RangeInclusive<u32>) -> Result<Self> {
        let array = pin_init!(Array {
            // SAFETY: `raw` is valid for writes.
            raw <- Opaque::ffi_init(|raw| unsafe { sys::rxe_shim_xa_init_alloc_irq(raw) }),
            next: Opaque::new(0),
        });
        Ok(Self {
            array: Arc::pin_init(array, GFP_KERNEL)?,
            range,
            _values: PhantomData,
        })
    }

    /// Reserves a free index, going round the range so that none is reused soon.
    ///
    /// Fails with `EBUSY` if the range is full.
    pub fn reserve(&self, flags: Flags) -> Result<Reservation<T>> {
        let space = RcuSpace::new(flags)?;
        let limit = sys::xa_limit {
            min: *self.range.start(),
            max: *self.range.end(),
        };
        let next = self.array.next.get();
        let mut index = 0;
        // SAFETY: The lock is held, and protects `next` too. A null entry reserves the index.
        to_result(self.array.locked(|raw| unsafe {
            sys::__xa_alloc_cyclic(raw, &mut index, ptr::null_mut(), limit, next, gfp(flags))
        }))?;
        Ok(self.reserved(index, space))
    }

    /// Reserves `index`, which may lie outside the range. Fails with `EBUSY` if it is taken.
    pub fn reserve_at(&self, index: u32, flags: Flags) -> Result<Reservation<T>> {
        let space = RcuSpace::new(flags)?;
        // SAFETY: The lock is held. A null entry reserves the index.
        to_result(self.array.locked(|raw| unsafe {
            sys::__xa_insert(raw, index as c_ulong, ptr::null_mut(), gfp(flags))
        }))?;
        Ok(self.reserved(index, space))
    }

    fn reserved(&self, index: u32, space: RcuSpace<Arc<T>>) -> Reservation<T> {
        let array = self.array.clone();
        Reservation {
            slot: Slot { array, index },
            space,
            _value: PhantomData,
        }
    }

    /// Returns the value published at `index`. It may have been withdrawn since.
    #[inline]
    pub fn get<'a>(&self, index: u32, _: &'a Bh) -> Option<ArcBorrow<'a, T>> {
        // SAFETY: `new` initialised the array.
        let value = unsafe { sys::xa_load(self.array.raw.get(), index as c_ulong) };
        // SAFETY: By the type invariant, and because no grace period ends while there is a `Bh`.
        (!value.is_null()).then(|| unsafe { ArcBorrow::from_raw(value.cast()) })
    }

    /// As [`get`](Self::get), for a reference that lasts as long as bottom halves stay off.
    #[inline]
    pub fn peek<'a>(&self, index: u32, bh: &'a Bh) -> Option<&'a T> {
        let value: *const T = &*self.get(index, bh)?;
        // SAFETY: The borrow that it came from is valid for `'a`.
        Some(unsafe { &*value })
    }

    /// Walks the published values in order of index. The caller may sleep between two of them.
    pub fn iter(&self) -> impl Iterator<Item = Arc<T>> + '_ {
        let mut from: Option<c_ulong> = Some(0);
        iter::from_fn(move || {
            let mut index = from?;
            let raw = self.array.raw.get();
            let _rcu = rcu::read_lock();
            // SAFETY: `new` initialised the array.
            let value = unsafe { sys::xa_find(raw, &mut index, c_ulong::MAX, sys::XA_PRESENT) };
            from = index.checked_add(1);
            // SAFETY: By the type invariant, and because the RCU read lock is held.
            (!value.is_null()).then(|| unsafe { ArcBorrow::<T>::from_raw(value.cast()) }.into())
        })
    }
}

/// `Flags` does not give up its bits, so tell only whether the caller may sleep.
fn gfp(flags: Flags) -> sys::gfp_t {
    if flags.contains(GFP_KERNEL) {
        sys::GFP_KERNEL
    } else {
        sys::GFP_ATOMIC
    }
}

/// An index that is taken but finds nothing yet. Dropping it frees the index.
pub struct Reservation<T> {
    slot: Slot,
    space: RcuSpace<Arc<T>>,
    _value: PhantomData<fn(Arc<T>)>,
}

impl<T: Send + Sync + 'static> Reservation<T> {
    /// Returns the index.
    pub fn index(&self) -> u32 {
        self.slot.index
    }

    /// Makes the index find `value`.
    pub fn publish(self, value: Arc<T>) -> Entry<T> {
        let pointer = Arc::as_ptr(&value).cast_mut().cast();
        let Slot { array, index } = &self.slot;
        // Storing over a reservation allocates nothing, and so cannot fail. The array keeps the
        // two low bits of a pointer for itself; an `Arc` puts its value after a 32-bit count.
        //
        // SAFETY: The lock is held. `Entry` upholds the invariant of `Table`.
        array.locked(|raw| unsafe {
            sys::__xa_store(raw, *index as c_ulong, pointer, sys::GFP_ATOMIC)
        });
        Entry {
            slot: self.slot,
            _value: self.space.fill(value),
        }
    }
}

/// A published value. Dropping it withdraws the value and frees the index, without waiting.
pub struct Entry<T: Send + Sync + 'static> {
    // Dropped first: the grace period has to start after the removal.
    slot: Slot,
    _value: RcuDrop<Arc<T>>,
}

impl<T: Send + Sync + 'static> Entry<T> {
    /// Returns the index.
    pub fn index(&self) -> u32 {
        self.slot.index
    }
}

/// Owns an index of an array.
struct Slot {
    array: Arc<Array>,
    index: u32,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.array
            // SAFETY: The lock is held.
            .locked(|raw| unsafe { sys::__xa_erase(raw, self.index as c_ulong) });
    }
}

#[pin_data(PinnedDrop)]
struct Array {
    #[pin]
    raw: Opaque<sys::xarray>,
    /// Where the search for a free index starts.
    next: Opaque<u32>,
}

// SAFETY: An XArray belongs to no thread.
unsafe impl Send for Array {}

// SAFETY: Both fields are changed only under the array's lock, and `raw` is read under RCU.
unsafe impl Sync for Array {}

impl Array {
    fn locked<R>(&self, change: impl FnOnce(*mut sys::xarray) -> R) -> R {
        let raw = self.raw.get();
        // SAFETY: `Table::new` initialised the array.
        let irq_state = unsafe { sys::rxe_shim_xa_lock_irqsave(raw) };
        let result = change(raw);
        // SAFETY: The lock was taken above.
        unsafe { sys::rxe_shim_xa_unlock_irqrestore(raw, irq_state) };
        result
    }
}

#[pinned_drop]
impl PinnedDrop for Array {
    fn drop(self: Pin<&mut Self>) {
        // An allocation that failed half-way can leave empty nodes behind.
        //
        // SAFETY: `Table::new` initialised the array, and nothing refers to it any more.
        unsafe { sys::xa_destroy(self.raw.get()) };
    }
}
