// SPDX-License-Identifier: GPL-2.0

//! The interval notifier that keeps a mirror true.

use super::{page_numbers, width, Mirror};
use crate::mem::charged;
use core::ops::Range;
use kernel::{
    container_of,
    error::to_result,
    mm::Mm,
    prelude::*,
    sync::{aref::ARef, Arc},
    types::Opaque,
};

/// A mirror's subscription to changes of its address space. Dropping it sleeps.
///
/// Each fault holds a reference, so that a region is released without waiting for one.
///
/// # Invariants
///
/// `notifier` is inserted in `mm`, with [`OPS`].
#[pin_data(PinnedDrop)]
pub(super) struct Subscription {
    mirror: Arc<Mirror>,
    pub(super) mm: ARef<Mm>,
    #[pin]
    notifier: Opaque<sys::mmu_interval_notifier>,
}

// SAFETY: Any thread may remove a notifier.
unsafe impl Send for Subscription {}

// SAFETY: The notifier is only handed to functions that expect concurrent callers.
unsafe impl Sync for Subscription {}

static OPS: sys::mmu_interval_notifier_ops = sys::mmu_interval_notifier_ops {
    invalidate: Some(invalidate),
    invalidate_start: None,
    invalidate_finish: None,
};

impl Subscription {
    /// Subscribes `mirror` to the page-aligned `range` of the calling process.
    pub(super) fn new(mirror: Arc<Mirror>, range: Range<usize>) -> Result<Arc<Self>> {
        let task = current!();
        let live = task.mm().ok_or(EINVAL)?;
        // The callback can run as soon as the notifier is inserted, so that comes last.
        let subscription = try_pin_init!(Self {
            mirror,
            mm: ARef::from(&**live),
            notifier <- Opaque::try_ffi_init(|notifier: *mut sys::mmu_interval_notifier| {
                // SAFETY: The notifier is pinned and the address space has a user.
                to_result(unsafe {
                    notifier.write_bytes(0, 1);
                    sys::mmu_interval_notifier_insert(
                        notifier,
                        live.as_raw(),
                        range.start,
                        width(&range),
                        &OPS,
                    )
                })
            }),
        });
        Arc::pin_init(subscription, charged())
    }

    pub(super) fn as_raw(&self) -> *mut sys::mmu_interval_notifier {
        self.notifier.get()
    }
}

#[pinned_drop]
impl PinnedDrop for Subscription {
    fn drop(self: Pin<&mut Self>) {
        // SAFETY: The notifier is inserted. No callback runs once this returns.
        unsafe { sys::mmu_interval_notifier_remove(self.as_raw()) };
    }
}

/// # Safety
///
/// Only the memory manager may call this, for the notifier of a [`Subscription`].
unsafe extern "C" fn invalidate(
    notifier: *mut sys::mmu_interval_notifier,
    range: *const sys::mmu_notifier_range,
    sequence: c_ulong,
) -> bool {
    // SAFETY: The notifier is part of a subscription, whose mirror is set before the notifier is
    // inserted and dropped after it is removed.
    let mirror =
        unsafe { &(*container_of!(Opaque::cast_from(notifier), Subscription, notifier)).mirror };
    // SAFETY: The range is valid during the call.
    let (start, end, may_sleep) = unsafe {
        (
            (*range).start,
            (*range).end,
            sys::rxe_shim_range_blockable(range),
        )
    };
    // Only the OOM reaper cannot wait, and it tries again.
    if !may_sleep {
        return false;
    }
    let mut editor = mirror.editor.lock();
    // SAFETY: The notifier is valid, and faults check the sequence under the same lock.
    unsafe { sys::rxe_shim_interval_set_seq(notifier, sequence) };
    mirror.withdraw(&mut editor, page_numbers(start, end.saturating_sub(start)));
    true
}
