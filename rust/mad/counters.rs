// SPDX-License-Identifier: GPL-2.0

//! A port's counters, and their files in sysfs.

use cm::wire::Kind;
use kernel::{
    prelude::*,
    sync::atomic::{Atomic, Relaxed},
    types::Opaque,
};

/// What is counted, for each kind of message.
#[derive(Clone, Copy)]
pub enum Tally {
    /// Transmissions. Those of a request are counted when it ends.
    Sent,
    /// Transmissions but the first, and answers to duplicates.
    Retried,
    /// Arrivals.
    Received,
    /// Arrivals that had been seen before.
    Duplicate,
    /// Arrivals that were malformed or unexpected, or for which there was no room.
    Dropped,
}

/// In the order of [`Tally`], with how many of the files each has.
const FOLDERS: [(&CStr, usize); 5] = [
    (c"cm_tx_msgs", OTHER),
    (c"cm_tx_retries", OTHER),
    (c"cm_rx_msgs", OTHER),
    (c"cm_rx_duplicates", OTHER),
    (c"cm_rx_dropped", FILES.len()),
];

/// In the order of [`Kind`]. The last is for what is of no kind.
const FILES: [&CStr; 12] = [
    c"req",
    c"mra",
    c"rej",
    c"rep",
    c"rtu",
    c"dreq",
    c"drep",
    c"sidr_req",
    c"sidr_rep",
    c"lap",
    c"apr",
    c"other",
];
const OTHER: usize = FILES.len() - 1;

impl Tally {
    pub(crate) fn name(self) -> &'static CStr {
        FOLDERS.get(self as usize).map_or(c"", |(name, _)| name)
    }
}

fn file(kind: Option<Kind>) -> usize {
    kind.map_or(OTHER, |kind| kind as usize)
}

pub(crate) fn file_name(kind: Option<Kind>) -> &'static CStr {
    FILES.get(file(kind)).copied().unwrap_or(c"")
}

#[repr(C)]
struct Counter {
    attribute: Opaque<sys::ib_port_attribute>,
    value: Atomic<u64>,
}

struct Folder {
    counters: [Counter; FILES.len()],
    attributes: [*mut sys::attribute; FILES.len() + 1],
    group: Opaque<sys::attribute_group>,
}

struct Tables {
    folders: [Folder; FOLDERS.len()],
    groups: [*const sys::attribute_group; FOLDERS.len() + 1],
}

// SAFETY: The tables consist of integers, raw pointers and optional function pointers.
unsafe impl pin_init::Zeroable for Tables {}

/// # Invariants
///
/// The pointers in the tables are null or lead into the same box, and do not change after `new`.
pub(crate) struct Counters(KBox<Tables>);

// SAFETY: Only the values change, and they are atomic.
unsafe impl Send for Counters {}

// SAFETY: As above.
unsafe impl Sync for Counters {}

impl Counters {
    pub(crate) fn new() -> Result<Self> {
        let mut boxed = KBox::init(pin_init::init_zeroed::<Tables>(), GFP_KERNEL)?;
        let Tables { folders, groups } = &mut *boxed;
        let named = folders.iter_mut().zip(FOLDERS).zip(groups);
        for ((folder, (name, files)), listed) in named {
            let counters = folder.counters.iter().zip(FILES).take(files);
            for ((counter, name), listed) in counters.zip(&mut folder.attributes) {
                *listed = counter.attribute.get().cast();
                // SAFETY: The attribute is zeroed, and nobody else knows of it yet.
                let attribute = unsafe { &mut *counter.attribute.get() };
                attribute.attr.name = name.as_char_ptr();
                attribute.attr.mode = 0o444;
                attribute.show = Some(show);
                // SAFETY: The pointer comes from a reference.
                unsafe { sys::rxe_shim_sysfs_attr_init(&mut attribute.attr) };
            }
            *listed = folder.group.get();
            // SAFETY: The group is zeroed, and nobody else knows of it yet.
            let group = unsafe { &mut *folder.group.get() };
            group.name = name.as_char_ptr();
            group.__bindgen_anon_2.attrs = folder.attributes.as_mut_ptr();
        }
        Ok(Self(boxed))
    }

    /// Returns the list of groups, which ends in null and which sysfs only reads.
    pub(crate) fn groups(&self) -> *mut *const sys::attribute_group {
        self.0.groups.as_ptr().cast_mut()
    }

    pub(crate) fn add(&self, tally: Tally, kind: Option<Kind>, amount: u64) {
        let folder = self.0.folders.get(tally as usize);
        if let Some(counter) = folder.and_then(|folder| folder.counters.get(file(kind))) {
            counter.value.add(amount, Relaxed);
        }
    }
}

/// # Safety
///
/// Only for sysfs to call, as the `show` of the attribute of a [`Counter`].
unsafe extern "C" fn show(
    _: *mut sys::ib_device,
    _port: u32,
    attribute: *mut sys::ib_port_attribute,
    page: *mut c_char,
) -> isize {
    // SAFETY: The attribute is the first field of a counter, which outlives its file.
    let value = unsafe { &(*attribute.cast::<Counter>()).value }.load(Relaxed);
    // SAFETY: `page` is the one that sysfs passed, and the argument matches the format.
    unsafe { sys::sysfs_emit(page, c"%llu\n".as_char_ptr(), value) as isize }
}
