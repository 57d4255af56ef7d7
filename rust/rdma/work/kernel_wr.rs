// SPDX-License-Identifier: GPL-2.0

//! Views of the requests that kernel ULPs post.

use super::{Destination, Filled, Operands, Operation, Remote, Room, SendFlags, SendWr, Sge};
use crate::mem::{Access, Span};
use core::{marker::PhantomData, mem, slice};
use kernel::prelude::*;

/// # Safety
///
/// If `count` is positive, `list` must point to that many entries that stay unchanged for `'a`.
unsafe fn sge_list<'a>(list: *const sys::ib_sge, count: c_int) -> Result<&'a [Sge]> {
    match usize::try_from(count) {
        // SAFETY: The caller vouches for the entries, and `Sge` has their layout.
        Ok(count @ 1..) => Ok(unsafe { slice::from_raw_parts(list.cast(), count) }),
        Ok(0) => Ok(&[]),
        Err(_) => Err(EINVAL),
    }
}

/// One request of a `post_send` call.
///
/// # Invariants
///
/// A kernel ULP is posting `wr` to `qp` for all of `'a`. As the verbs API requires, `wr` is the
/// head of the larger structure that its opcode and the QP's type call for.
pub struct KernelSendWr<'a> {
    qp: *mut sys::ib_qp,
    wr: *const sys::ib_send_wr,
    ah_number: unsafe fn(*mut sys::ib_ah) -> u32,
    _call: PhantomData<&'a sys::ib_send_wr>,
}

impl KernelSendWr<'_> {
    /// # Safety
    ///
    /// The arguments must satisfy the type's invariants, and be used for one view only.
    /// `ah_number` must accept any live address handle of the QP's device.
    pub(crate) unsafe fn from_raw(
        qp: *mut sys::ib_qp,
        wr: *const sys::ib_send_wr,
        ah_number: unsafe fn(*mut sys::ib_ah) -> u32,
    ) -> Self {
        Self {
            qp,
            wr,
            ah_number,
            _call: PhantomData,
        }
    }

    pub(super) fn qp(&self) -> *mut sys::ib_qp {
        self.qp
    }

    /// Copies the request's buffer list, or its inline data, into `room`.
    pub(super) fn parse(&self, room: Room<'_>) -> Result<(SendWr, Filled)> {
        // SAFETY: By the invariants both are valid, and a QP's type never changes.
        let (wr, qp_type) = unsafe { (&*self.wr, (*self.qp).qp_type) };
        let datagram = matches!(qp_type, sys::IB_QPT_UD | sys::IB_QPT_GSI);
        let destination = match wr.opcode {
            sys::IB_WR_SEND | sys::IB_WR_SEND_WITH_IMM if datagram => {
                // SAFETY: A send on a datagram QP is an `ib_ud_wr`.
                Some(self.destination(unsafe { &*self.wr.cast() })?)
            }
            // An opcode that the QP's type lacks is queued all the same, since `ib_drain_sq`
            // posts a write to any QP.
            _ => None,
        };
        let operation = Operation::decode(wr.opcode, &Fields(self.wr))?;

        let flags = wr.send_flags as u32;
        let filled = match operation {
            // ULPs need not initialise the list of a request that has no payload.
            Operation::LocalInvalidate { .. } | Operation::RegisterMr { .. } => Filled::NOTHING,
            _ => {
                // SAFETY: The list is part of the request.
                let sges = unsafe { sge_list(wr.sg_list, wr.num_sge) }?;
                if flags & SendFlags::INLINE != 0 && !operation.fills_buffers() {
                    // SAFETY: The addresses of inline data are kernel virtual addresses, valid
                    // during the call.
                    unsafe { gather(sges, room) }?
                } else {
                    room.copy_sges(sges)?
                }
            }
        };

        let wr = SendWr {
            // SAFETY: Both members of the union are plain bits.
            id: unsafe { wr.__bindgen_anon_1.wr_id },
            flags: SendFlags::from_raw(flags),
            operation,
            destination,
        };
        Ok((wr, filled))
    }

    fn destination(&self, wr: &sys::ib_ud_wr) -> Result<Destination> {
        if wr.ah.is_null() {
            return Err(EINVAL);
        }
        Ok(Destination {
            // SAFETY: The ULP keeps the handle alive, and made it on this device.
            ah: unsafe { (self.ah_number)(wr.ah) },
            qpn: wr.remote_qpn,
            qkey: wr.remote_qkey,
        })
    }
}

/// The request of a [`KernelSendWr`], for [`Operation::decode`] alone.
///
/// That calls each method only for the opcodes whose structure the method reads.
struct Fields(*const sys::ib_send_wr);

impl Operands for Fields {
    fn extra(&self) -> u32 {
        // SAFETY: The request is valid, and both members of the union are 32-bit integers.
        unsafe { (*self.0).ex.invalidate_rkey }
    }

    fn remote(&self) -> Result<Remote> {
        // SAFETY: A read or a write is an `ib_rdma_wr`.
        let wr = unsafe { &*self.0.cast::<sys::ib_rdma_wr>() };
        let (addr, rkey) = (wr.remote_addr, wr.rkey);
        Ok(Remote { addr, rkey })
    }

    fn atomic(&self) -> Result<(Remote, u64, u64)> {
        // SAFETY: An atomic request is an `ib_atomic_wr`.
        let wr = unsafe { &*self.0.cast::<sys::ib_atomic_wr>() };
        let (addr, rkey) = (wr.remote_addr, wr.rkey);
        Ok((Remote { addr, rkey }, wr.compare_add, wr.swap))
    }

    /// The kernel's verbs have no structure for ATOMIC WRITE, FLUSH or binding a window.
    fn other(&self, opcode: u32) -> Result<Operation> {
        if opcode != sys::IB_WR_REG_MR {
            return Err(EINVAL);
        }
        // SAFETY: A registration is an `ib_reg_wr`.
        let wr = unsafe { &*self.0.cast::<sys::ib_reg_wr>() };
        if wr.mr.is_null() {
            return Err(EINVAL);
        }
        // SAFETY: The ULP owns the region, and does not change it while posting.
        let (lkey, iova, length) = unsafe { ((*wr.mr).lkey, (*wr.mr).iova, (*wr.mr).length) };
        Ok(Operation::RegisterMr {
            key: wr.key,
            access: Access::try_from(wr.access as u32)?,
            lkey,
            iova,
            length,
        })
    }
}

/// Copies the bytes that `sges` describe into `room`.
///
/// # Safety
///
/// Each entry must describe readable kernel memory.
unsafe fn gather(sges: &[Sge], room: Room<'_>) -> Result<Filled> {
    let length = usize::try_from(super::buffer::total_length(sges))?;
    room.inline(length, |mut rest| {
        for sge in sges {
            let length = sge.length as usize;
            let part;
            (part, rest) = mem::take(&mut rest)
                .split_at_mut_checked(length)
                .ok_or(EINVAL)?;
            // SAFETY: The caller vouches for the entry.
            unsafe { Span::contiguous(sge.addr as usize, length, false) }.read(part)?;
        }
        Ok(())
    })
}

/// Where a kernel ULP posts receives.
#[derive(Clone, Copy)]
pub(crate) struct Receiver {
    /// The address of the QP or SRQ.
    pub(crate) target: usize,
    /// The DMA lkey of its PD.
    pub(crate) dma_lkey: u32,
}

/// One request of a `post_recv` or `post_srq_recv` call.
///
/// # Invariants
///
/// A kernel ULP is posting `wr` to `receiver`.
pub struct KernelReceiveWr<'a> {
    wr: &'a sys::ib_recv_wr,
    receiver: Receiver,
}

impl<'a> KernelReceiveWr<'a> {
    /// # Safety
    ///
    /// The arguments must satisfy the type's invariants, and be used for one view only.
    pub(crate) unsafe fn new(wr: &'a sys::ib_recv_wr, receiver: Receiver) -> Self {
        Self { wr, receiver }
    }

    pub(super) fn id(&self) -> u64 {
        // SAFETY: Both members of the union are plain bits.
        unsafe { self.wr.__bindgen_anon_1.wr_id }
    }

    pub(super) fn receiver(&self) -> Receiver {
        self.receiver
    }

    pub(super) fn sges(&self) -> Result<&'a [Sge]> {
        // SAFETY: The list is part of the request.
        unsafe { sge_list(self.wr.sg_list, self.wr.num_sge) }
    }
}
