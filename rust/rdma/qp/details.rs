// SPDX-License-Identifier: GPL-2.0

//! What `rdma resource show qp -dd` prints.
//!
//! C header: [`include/rdma/restrack.h`](srctree/include/rdma/restrack.h)

use super::{Qp, QueuePair};
use crate::{object::errno, Driver, Gid};
use kernel::{error::to_result, prelude::*};

/// The longest text of an IPv6 address, with its terminator.
const GID_TEXT_LEN: usize = 46;

/// The driver's table in a netlink message. Each method fails if the message is full.
///
/// # Invariants
///
/// The pointer is to a message that we may append to.
pub struct Details(*mut sys::sk_buff);

impl Details {
    /// Adds a number.
    pub fn number(&mut self, name: &CStr, value: u32) -> Result {
        // SAFETY: We may append by the type invariant, and the name is terminated.
        to_result(unsafe { sys::rdma_nl_put_driver_u32(self.0, name.as_char_ptr(), value) })
    }

    /// Adds a word.
    pub fn word(&mut self, name: &CStr, value: &CStr) -> Result {
        let (name, value) = (name.as_char_ptr(), value.as_char_ptr());
        // SAFETY: We may append by the type invariant, and both strings are terminated.
        to_result(unsafe { sys::rdma_nl_put_driver_string(self.0, name, value) })
    }

    /// Adds a GID, written as an IPv6 address.
    pub fn gid(&mut self, name: &CStr, gid: Gid) -> Result {
        let mut text = [0; GID_TEXT_LEN];
        let (text, format) = (text.as_mut_ptr(), c"%pI6c".as_char_ptr());
        // SAFETY: The format reads 16 bytes, and `scnprintf` terminates what it writes within the
        // buffer. We may append by the type invariant.
        to_result(unsafe {
            sys::scnprintf(text, GID_TEXT_LEN, format, gid.0.as_ptr());
            sys::rdma_nl_put_driver_string(self.0, name.as_char_ptr(), text)
        })
    }
}

/// On failure the core removes the whole entry, and begins its next message with it.
///
/// # Safety
///
/// Only for the core to call, as `ib_device_ops::fill_res_qp_entry`.
pub(crate) unsafe extern "C" fn fill<D: Driver>(
    message: *mut sys::sk_buff,
    qp: *mut sys::ib_qp,
) -> c_int {
    // SAFETY: The core lends the message for the call.
    let table = unsafe { sys::rxe_shim_begin_driver_table(message) };
    if table.is_null() {
        return const { -(sys::EMSGSIZE as c_int) };
    }
    // SAFETY: The core tracks a queue pair only once it is created, and waits for the reference
    // that it holds during this call before it destroys it.
    let state = unsafe { Qp::<D>::get(qp) };
    errno(|| {
        // INVARIANT: The driver can only borrow this, and can make no other to swap it with.
        state.value.describe(&mut Details(message))?;
        // SAFETY: The table was begun in this message.
        unsafe { sys::rxe_shim_nla_nest_end(message, table) };
        Ok(())
    })
}
