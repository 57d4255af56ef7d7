// SPDX-License-Identifier: GPL-2.0

//! The completion queue of a kernel ULP.

use super::{kernel_qp::Addressee, Completion, Retired};
use core::{mem::MaybeUninit, slice};
use kernel::prelude::*;
use kext::Fifo;

struct Entry {
    id: u64,
    addressee: Addressee,
    completion: Completion,
}

/// Completions waiting to be polled. It has no lock of its own.
pub struct KernelCq(Fifo<Entry>);

impl KernelCq {
    /// Makes room for `capacity` completions. Sleeps.
    pub fn new(capacity: usize) -> Result<Self> {
        Fifo::new(capacity).map(Self)
    }

    /// The number of completions waiting.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether none is waiting.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Queues the completion of `request`.
    ///
    /// Fails with `ENOMEM` on overflow, and with `EINVAL` unless a kernel ULP posted the request.
    pub fn push(&mut self, request: Retired, completion: &Completion) -> Result {
        self.0.push(Entry {
            id: request.id(),
            addressee: request.into_addressee().ok_or(EINVAL)?,
            completion: *completion,
        })
    }

    /// Moves the oldest completions into `buffer`, dropping those of destroyed QPs.
    pub fn poll(&mut self, buffer: &mut PollBuffer<'_>) {
        while let Some(slot) = buffer.slots.get_mut(buffer.filled) {
            let Some(entry) = self.0.pop() else { break };
            let qp = entry.addressee.qp.as_raw();
            // Whether a `wr_id` is called through depends on the CQ, so it must be the right one.
            if !qp.is_null() && entry.addressee.cq == buffer.cq {
                slot.write(entry.completion.to_kernel(entry.id, qp));
                buffer.filled = buffer.filled.wrapping_add(1);
            }
        }
    }
}

/// The array that a caller of `ib_poll_cq` wants filled.
pub struct PollBuffer<'a> {
    cq: usize,
    slots: &'a mut [MaybeUninit<sys::ib_wc>],
    filled: usize,
}

impl PollBuffer<'_> {
    /// # Safety
    ///
    /// The arguments must be those of a `poll_cq` call that outlasts the result.
    pub(crate) unsafe fn from_raw(cq: *mut sys::ib_cq, count: c_int, wc: *mut sys::ib_wc) -> Self {
        let slots = match usize::try_from(count) {
            // SAFETY: The caller of `poll_cq` lends `count` entries at `wc`.
            Ok(count @ 1..) => unsafe { slice::from_raw_parts_mut(wc.cast(), count) },
            _ => &mut [],
        };
        Self {
            cq: cq.addr(),
            slots,
            filled: 0,
        }
    }

    /// What `poll_cq` returns.
    pub(crate) fn filled(&self) -> c_int {
        self.filled as c_int
    }
}
