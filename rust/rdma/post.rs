// SPDX-License-Identifier: GPL-2.0

//! The chains of work requests that kernel ULPs post.
//!
//! A request can complete, and be freed by its owner, as soon as it has been queued. So its link to
//! the next one is read first.

use crate::{
    ah::Ah,
    object::errno,
    work::{KernelReceiveWr, KernelSendWr, Receiver},
    AddressHandle, Driver,
};
use kernel::prelude::*;

/// Lends `post` a cursor that starts at `first`, and names the request it stopped at if it fails.
///
/// # Safety
///
/// `bad` must be valid for writes.
#[inline]
unsafe fn with_cursor<W>(
    first: *const W,
    bad: *mut *const W,
    post: impl FnOnce(&mut *const W) -> Result,
) -> c_int {
    let mut cursor = first;
    // SAFETY: Guaranteed by the caller.
    errno(|| post(&mut cursor).inspect_err(|_| unsafe { bad.write(cursor) }))
}

/// The requests of one `ib_post_send`.
///
/// # Invariants
///
/// `cursor` is null or the rest of a chain that a ULP is posting to `qp` for all of `'a`, and
/// `ah_number` accepts the address handles of its device.
pub struct SendList<'a> {
    qp: *mut sys::ib_qp,
    cursor: &'a mut *const sys::ib_send_wr,
    ah_number: unsafe fn(*mut sys::ib_ah) -> u32,
}

impl SendList<'_> {
    /// Runs the body of `post_send`.
    ///
    /// # Safety
    ///
    /// The pointers must be the arguments of the current call, from a ULP to a device of `D`.
    #[inline]
    pub(crate) unsafe fn lend<D: Driver>(
        qp: *mut sys::ib_qp,
        first: *const sys::ib_send_wr,
        bad: *mut *const sys::ib_send_wr,
        post: impl FnOnce(SendList<'_>) -> Result,
    ) -> c_int {
        let ah_number = ah_number::<D>;
        let post = |cursor: &mut _| {
            post(SendList {
                qp,
                cursor,
                ah_number,
            })
        };
        // SAFETY: The core always passes somewhere to name the bad request.
        unsafe { with_cursor(first, bad, post) }
    }

    /// Hands the requests to `post` in order, up to the first that it refuses. If the verb then
    /// fails, the ULP is told that this one and those after it were not posted.
    #[inline]
    pub fn try_for_each(self, mut post: impl FnMut(KernelSendWr<'_>) -> Result) -> Result {
        while !self.cursor.is_null() {
            let wr = *self.cursor;
            // SAFETY: By the type invariants. The list is consumed, so this is the only view.
            let (next, view) = unsafe {
                (
                    (*wr).next,
                    KernelSendWr::from_raw(self.qp, wr, self.ah_number),
                )
            };
            post(view)?;
            *self.cursor = next;
        }
        Ok(())
    }
}

/// # Safety
///
/// `ah` must be a live address handle of `D`.
unsafe fn ah_number<D: Driver>(ah: *mut sys::ib_ah) -> u32 {
    // SAFETY: Guaranteed by the caller.
    unsafe { Ah::<D>::get(ah) }.number()
}

/// The requests of one `ib_post_recv` or `ib_post_srq_recv`.
///
/// # Invariants
///
/// `cursor` is null or the rest of a chain that a ULP is posting to `receiver` for all of `'a`.
pub struct ReceiveList<'a> {
    receiver: Receiver,
    cursor: &'a mut *const sys::ib_recv_wr,
}

impl ReceiveList<'_> {
    /// Runs the body of `post_recv` or `post_srq_recv`.
    ///
    /// # Safety
    ///
    /// The pointers must be the arguments of the current call. It comes from a ULP, because neither
    /// command is in the device's `uverbs_cmd_mask`.
    #[inline]
    pub(crate) unsafe fn lend(
        receiver: Receiver,
        first: *const sys::ib_recv_wr,
        bad: *mut *const sys::ib_recv_wr,
        post: impl FnOnce(ReceiveList<'_>) -> Result,
    ) -> c_int {
        // SAFETY: The core always passes somewhere to name the bad request.
        unsafe { with_cursor(first, bad, |cursor| post(ReceiveList { receiver, cursor })) }
    }

    /// Hands the requests to `post` in order, up to the first that it refuses. If the verb then
    /// fails, the ULP is told that this one and those after it were not posted.
    #[inline]
    pub fn try_for_each(self, mut post: impl FnMut(KernelReceiveWr<'_>) -> Result) -> Result {
        while !self.cursor.is_null() {
            let wr = *self.cursor;
            // SAFETY: By the type invariants. The list is consumed, so this is the only view.
            let (next, view) = unsafe { ((*wr).next, KernelReceiveWr::new(&*wr, self.receiver)) };
            post(view)?;
            *self.cursor = next;
        }
        Ok(())
    }
}
