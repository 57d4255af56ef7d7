// SPDX-License-Identifier: GPL-2.0

//! Work items that can be queued from any context and shut down for good.
//!
//! An item is a field of its owner, which lives in an [`Arc`]. While it is queued it holds a
//! reference to the owner, so the owner may be dropped wherever the handler runs. `ID` tells the
//! items of one owner apart.

use crate::{
    cpu::{Cpu, Online},
    runtime::{self, Queue},
    Bh, BhGuard,
};
use core::{marker::PhantomData, ptr};
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Full},
        Arc, ArcBorrow, LockClassKey,
    },
    types::Opaque,
};

/// Creates a [`Work`] initialiser with a lock class of its own and, optionally, a name.
#[macro_export]
macro_rules! new_work {
    ($($name:literal)?) => {
        $crate::Work::new(::kernel::optional_name!($($name)?), ::kernel::static_lock_class!())
    };
}

/// Creates a [`BhWork`] initialiser with a lock class of its own and, optionally, a name.
#[macro_export]
macro_rules! new_bh_work {
    ($($name:literal)?) => {
        $crate::BhWork::new(::kernel::optional_name!($($name)?), ::kernel::static_lock_class!())
    };
}

/// The owner of a [`Work`].
pub trait WorkHandler<const ID: u32 = 0>: Send + Sync + Sized + 'static {
    /// Returns the item.
    fn work(&self) -> &Work<Self, ID>;

    /// Does the work, and may sleep. Never runs twice at once for one item.
    fn run_work(this: ArcBorrow<'_, Self>);
}

/// Work for a kernel thread, of the kind that the [`Runtime`](crate::Runtime) was made for.
#[pin_data]
pub struct Work<T, const ID: u32 = 0> {
    #[pin]
    item: Item<T>,
}

impl<T: WorkHandler<ID>, const ID: u32> Work<T, ID> {
    /// Creates an initialiser. [`new_work!`] supplies the name and the key.
    pub fn new(name: &'static CStr, key: Pin<&'static LockClassKey>) -> impl PinInit<Self> {
        pin_init!(Self { item <- Item::new(Self::run, name, key) })
    }

    /// Makes the handler start at least once more, and see all that the caller did. Any context.
    #[inline]
    pub fn queue(owner: ArcBorrow<'_, T>) {
        Item::queue(owner, |owner| &owner.work().item, &runtime::THREADED, None);
    }

    /// Cancels the item, waits for its handler, and makes `queue` do nothing from now on. Sleeps.
    pub fn shutdown(&self) {
        self.item.shutdown();
    }

    /// # Safety
    ///
    /// Only the work queue may call this.
    unsafe extern "C" fn run(work: *mut sys::work_struct) {
        // SAFETY: `new` gave this function to an `Item<T>`, which has just left its queue.
        if let Some(owner) = unsafe { Item::<T>::start(work) } {
            T::run_work(owner.as_arc_borrow());
        }
    }
}

/// The owner of a [`BhWork`].
pub trait BhWorkHandler<const ID: u32 = 0>: Send + Sync + Sized + 'static {
    /// Whether the item runs in the high-priority softirq instead of that of the tasklets.
    const HIGH_PRIORITY: bool = false;

    /// Returns the item.
    fn bh_work(&self) -> &BhWork<Self, ID>;

    /// Does the work, in a softirq. Never runs twice at once for one item.
    fn run_bh_work(this: ArcBorrow<'_, Self>, bh: &Bh);
}

/// Work for a softirq on the CPU that queues it, or on the one that is running its handler.
#[pin_data]
pub struct BhWork<T, const ID: u32 = 0> {
    #[pin]
    item: Item<T>,
}

impl<T: BhWorkHandler<ID>, const ID: u32> BhWork<T, ID> {
    /// Creates an initialiser. [`new_bh_work!`] supplies the name and the key.
    pub fn new(name: &'static CStr, key: Pin<&'static LockClassKey>) -> impl PinInit<Self> {
        pin_init!(Self { item <- Item::new(Self::run, name, key) })
    }

    /// Makes the handler start at least once more, and see all that the caller did. Any context.
    #[inline]
    pub fn queue(owner: ArcBorrow<'_, T>) {
        Self::queue_for(owner, None);
    }

    /// As [`queue`](Self::queue), but for `cpu` if that is online.
    #[inline]
    pub fn queue_on(owner: ArcBorrow<'_, T>, cpu: Cpu, bh: &Bh) {
        Self::queue_for(owner, cpu.online(bh));
    }

    #[inline]
    fn queue_for(owner: ArcBorrow<'_, T>, cpu: Option<Online<'_>>) {
        let queue = if T::HIGH_PRIORITY {
            &runtime::HIGH_SOFTIRQ
        } else {
            &runtime::SOFTIRQ
        };
        Item::queue(owner, |owner| &owner.bh_work().item, queue, cpu);
    }

    /// Cancels the item, waits for its handler, and makes `queue` do nothing from now on. Sleeps.
    pub fn shutdown(&self) {
        self.item.shutdown();
    }

    /// # Safety
    ///
    /// Only the work queue may call this.
    unsafe extern "C" fn run(work: *mut sys::work_struct) {
        // SAFETY: `new` gave this function to an `Item<T>`, which has just left its queue.
        if let Some(owner) = unsafe { Item::<T>::start(work) } {
            T::run_bh_work(owner.as_arc_borrow(), &BhGuard::new());
        }
    }
}

/// What the two kinds of work have in common.
///
/// # Invariants
///
/// `owner` is null or comes from [`Arc::into_raw`], for a `T` from which `self` can be borrowed.
/// It is not null from before `work` is queued until its function has started or it is cancelled.
#[pin_data]
#[repr(C)]
struct Item<T> {
    #[pin]
    work: Opaque<sys::work_struct>,
    owner: Atomic<*const T>,
    _owns: PhantomData<Arc<T>>,
}

// SAFETY: A work item belongs to no thread, and the bounds are those of `Arc<T>`.
unsafe impl<T: Send + Sync> Send for Item<T> {}

// SAFETY: The work queue functions synchronise themselves, and `owner` is atomic.
unsafe impl<T: Send + Sync> Sync for Item<T> {}

impl<T> Item<T> {
    fn new(
        run: unsafe extern "C" fn(*mut sys::work_struct),
        name: &'static CStr,
        key: Pin<&'static LockClassKey>,
    ) -> impl PinInit<Self> {
        pin_init!(Self {
            // SAFETY: `work` is valid for writes, and the name and the key are static.
            work <- Opaque::ffi_init(|work| unsafe {
                sys::init_work_with_key(work, Some(run), false, name.as_char_ptr(), key.as_ptr())
            }),
            owner: Atomic::new(ptr::null()),
            _owns: PhantomData,
        })
    }

    /// The exchange is fully ordered, so the handler sees what every caller of `queue` did.
    #[inline]
    fn swap_owner(&self, new: Option<Arc<T>>) -> Option<Arc<T>> {
        let old = self
            .owner
            .xchg(new.map_or(ptr::null(), Arc::into_raw), Full);
        // SAFETY: By the type invariant `old` owns a reference, which the exchange has made ours.
        (!old.is_null()).then(|| unsafe { Arc::from_raw(old) })
    }

    #[inline]
    fn queue(
        owner: ArcBorrow<'_, T>,
        item_of: impl FnOnce(&T) -> &Self,
        queue: &Queue,
        cpu: Option<Online<'_>>,
    ) {
        let item = item_of(&owner);
        let already_due = item.swap_owner(Some(owner.into())).is_some();
        // SAFETY: `new` initialised the work, and the reference just stored keeps it valid.
        if !already_due && !unsafe { queue.push(item.work.get(), cpu) } {
            // Either the item or the runtime has been shut down.
            item.swap_owner(None);
        }
    }

    /// Takes the reference that the item held while it was queued.
    ///
    /// # Safety
    ///
    /// The caller must be the function of `work`, which must be the field of an `Item<T>`.
    unsafe fn start(work: *mut sys::work_struct) -> Option<Arc<T>> {
        // SAFETY: `work` is the first field, and `owner` keeps the item valid until it is taken.
        unsafe { &*work.cast::<Self>() }.swap_owner(None)
    }

    fn shutdown(&self) {
        // SAFETY: `new` initialised the work.
        unsafe { sys::disable_work_sync(self.work.get()) };
        self.swap_owner(None);
    }
}
