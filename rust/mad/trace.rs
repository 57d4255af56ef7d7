// SPDX-License-Identifier: GPL-2.0

//! The trace events. Each function costs one no-op instruction while nobody listens.
//!
//! C header: `include/cm_trace.h`

use crate::{counters::file_name, Device, Tally};
use cm::{
    reason,
    wire::{Glimpse, Kind, Mad},
    CommId, Status,
};
use kernel::prelude::*;
use kext::{emit_trace, is_traced};

/// A string that is terminated for as long as `device` is borrowed. A rename may be writing to it,
/// but an event measures a string once, and copies no more.
fn name(device: &Device) -> *const c_char {
    // SAFETY: The device is valid by its type invariant.
    unsafe { (&raw const (*device.as_raw()).name).cast() }
}

#[cold]
#[inline(never)]
fn message(device: &Device, mad: &Mad, is_sent: bool) {
    let glimpse = Glimpse::of(mad);
    let (device, kind) = (name(device), file_name(glimpse.kind).as_char_ptr());
    let (from, to, tid) = (glimpse.ids.local, glimpse.ids.remote, glimpse.transaction);
    let reason = (glimpse.reason.map_or(c"none", reason::describe)).as_char_ptr();
    // SAFETY: The strings are terminated.
    unsafe {
        match is_sent {
            true => emit_trace!(icm_send(device, kind, from, to, tid, reason)),
            false => emit_trace!(icm_receive(device, kind, from, to, tid, reason)),
        }
    }
}

#[inline]
pub(crate) fn sending(device: &Device, mad: &Mad) {
    if is_traced!(icm_send) {
        message(device, mad, true);
    }
}

#[inline]
pub(crate) fn arrived(device: &Device, mad: &Mad) {
    if is_traced!(icm_receive) {
        message(device, mad, false);
    }
}

#[inline]
pub(crate) fn counted(device: &Device, tally: Tally, kind: Option<Kind>) {
    if is_traced!(icm_count) {
        let (kind, counter) = (file_name(kind).as_char_ptr(), tally.name().as_char_ptr());
        // SAFETY: The strings are terminated.
        unsafe { emit_trace!(icm_count(name(device), kind, counter)) };
    }
}

/// The connection `id` is published with `status`, and was in the state `from`.
#[inline]
pub(crate) fn published(device: &Device, id: CommId, from: sys::ib_cm_state, status: &Status) {
    if is_traced!(icm_state) && from != status.state as u32 {
        let (peer, to) = (status.remote_id.unwrap_or(0), status.state as u32);
        // SAFETY: The name is terminated.
        unsafe { emit_trace!(icm_state(name(device), id, peer, from, to)) };
    }
}

/// A consumer's handler has returned `result`.
#[inline]
pub(crate) fn handled(device: &Device, id: CommId, event: sys::ib_cm_event_type, result: c_int) {
    if is_traced!(icm_handler) {
        // SAFETY: The name is terminated.
        unsafe { emit_trace!(icm_handler(name(device), id, event, result)) };
    }
}
