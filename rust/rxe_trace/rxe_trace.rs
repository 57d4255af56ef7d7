// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers of the driver's trace events.
//!
//! Each event has a function that emits it, in any context. Call that, and work out its arguments,
//! only if [`Event::is_on`].
//!
//! C header: `include/rxe_trace.h`

use kernel::prelude::*;
use kext::{emit_trace, is_traced};
use rdma::{work::Completion, DeviceHandle, QpState};

/// The addresses of a packet, and what its transport headers claim.
pub use sys::rxe_trace_packet as Packet;

/// The events, named after the functions that emit them.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Event {
    Send,
    Receive,
    Drop,
    QpCount,
    QpState,
    Completion,
}

impl Event {
    /// Whether anybody listens. While nobody does, this is one no-op instruction.
    #[inline(always)]
    pub fn is_on(self) -> bool {
        match self {
            Self::Send => is_traced!(rxe_send),
            Self::Receive => is_traced!(rxe_receive),
            Self::Drop => is_traced!(rxe_drop),
            Self::QpCount => is_traced!(rxe_qp_count),
            Self::QpState => is_traced!(rxe_qp_state),
            Self::Completion => is_traced!(rxe_completion),
        }
    }
}

/// Lends a name that stays terminated. An event measures a string once, and copies no more.
fn with_name(device: Option<&DeviceHandle>, emit: impl FnOnce(*const c_char)) {
    match device {
        Some(device) => device.with_name(emit),
        None => emit(c"none".as_char_ptr()),
    }
}

/// A packet is handed on.
#[cold]
pub fn send(device: &DeviceHandle, packet: &Packet) {
    // SAFETY: The name is terminated, and the packet is a reference.
    device.with_name(|name| unsafe { emit_trace!(rxe_send(name, packet)) });
}

/// A packet has arrived.
#[cold]
pub fn receive(device: &DeviceHandle, packet: &Packet) {
    // SAFETY: The name is terminated, and the packet is a reference.
    device.with_name(|name| unsafe { emit_trace!(rxe_receive(name, packet)) });
}

/// Some `packets` from `first` on go no further, perhaps for want of a `device`.
#[cold]
pub fn drop(device: Option<&DeviceHandle>, first: &Packet, cause: &CStr, packets: u32) {
    let cause = cause.as_char_ptr();
    // SAFETY: Both strings are terminated, and the packet is a reference.
    with_name(device, |name| unsafe {
        emit_trace!(rxe_drop(name, first, cause, packets))
    });
}

/// A queue pair has added one to a `counter`.
#[cold]
pub fn qp_count(device: &DeviceHandle, qpn: u32, counter: &CStr) {
    let counter = counter.as_char_ptr();
    // SAFETY: Both strings are terminated.
    device.with_name(|name| unsafe { emit_trace!(rxe_qp_count(name, qpn, counter)) });
}

/// A queue pair has changed its state.
#[cold]
pub fn qp_state(device: &DeviceHandle, qpn: u32, from: QpState, to: QpState, reason: &CStr) {
    let (from, to, reason) = (from as u32, to as u32, reason.as_char_ptr());
    // SAFETY: Both strings are terminated.
    device.with_name(|name| unsafe { emit_trace!(rxe_qp_state(name, qpn, from, to, reason)) });
}

/// The request `id` is about to be reported.
#[cold]
pub fn completion(device: &DeviceHandle, id: u64, completion: Completion) {
    let (qpn, length) = (completion.qp_num, completion.byte_len);
    let (opcode, status) = (completion.opcode as u32, completion.status as u32);
    // SAFETY: The name is terminated.
    device.with_name(|name| unsafe {
        emit_trace!(rxe_completion(name, qpn, id, opcode, status, length))
    });
}
