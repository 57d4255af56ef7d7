// SPDX-License-Identifier: GPL-2.0

//! The user ABI of `rdma_user_rxe.h`: work queue entries, and the driver's part of the verbs.
//!
//! User space can rewrite an entry at any moment, so each byte is copied once and only the copy is
//! looked at. The fields in which the C driver keeps its progress are neither read nor written.

use core::mem::offset_of;
use kernel::prelude::*;
use rdma::{
    mem::Access,
    ring::{MmapInfo, Slot},
    work::{
        Destination, Filled, Operands, Operation, ReceiveSlot, Remote, Room, SendFlags, SendWr,
        Sge, Status,
    },
};
use sys::{rxe_dma_info, rxe_recv_wqe, rxe_send_wqe, rxe_send_wr};
use zerocopy_derive::{FromBytes, Immutable, IntoBytes};

pub(crate) const VERSION: u32 = 2;

const SGE_SIZE: u32 = size_of::<Sge>() as u32;
const SEND_DMA: usize = offset_of!(rxe_send_wqe, dma);
const SEND_OPERANDS: usize = offset_of!(rxe_send_wr, wr);
const SEND_DATA: usize = size_of::<rxe_send_wqe>();
const RECEIVE_DMA: usize = offset_of!(rxe_recv_wqe, dma);
const RECEIVE_DATA: usize = size_of::<rxe_recv_wqe>();

/// `struct rxe_create_qp_resp`
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct QpCreated {
    pub(crate) receives: MmapInfo,
    pub(crate) sends: MmapInfo,
}

/// `struct rxe_create_srq_resp`. Only XRC, which there is none of, has a use for the number.
#[derive(Default, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct SrqCreated {
    pub(crate) ring: MmapInfo,
    pub(crate) number: [u32; 2],
}

/// `struct rxe_create_ah_resp`
#[derive(IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct AhCreated {
    pub(crate) number: u32,
    pub(crate) reserved: u32,
}

/// `struct rxe_modify_srq_cmd`
#[derive(FromBytes, IntoBytes)]
#[repr(C)]
pub(crate) struct ModifySrq {
    pub(crate) mmap_info_address: u64,
}

/// The start of `struct rxe_send_wr`.
#[derive(FromBytes)]
#[repr(C)]
struct SendHead {
    id: u64,
    _reserved: u32,
    opcode: u32,
    flags: u32,
    /// Big-endian immediate data, or a key to invalidate.
    extra: u32,
}

/// The start of `struct rxe_dma_info`.
#[derive(FromBytes)]
#[repr(C)]
struct Dma {
    length: u32,
    _cursor: [u32; 2],
    sges: u32,
}

#[derive(FromBytes)]
#[repr(C)]
struct RdmaOperands {
    addr: u64,
    rkey: u32,
}

#[derive(FromBytes)]
#[repr(C)]
struct AtomicOperands {
    addr: u64,
    compare_add: u64,
    swap: u64,
    rkey: u32,
}

#[derive(FromBytes)]
#[repr(C)]
struct FlushOperands {
    addr: u64,
    _length: u32,
    rkey: u32,
    placement: u8,
    selectivity: u8,
}

#[derive(FromBytes)]
#[repr(C)]
struct DatagramOperands {
    qpn: u32,
    qkey: u32,
    _pkey_index: u32,
    ah: u32,
}

#[derive(FromBytes)]
#[repr(C)]
struct BindOperands {
    addr: u64,
    length: u64,
    region: u32,
    window: u32,
    key: u32,
    access: u32,
}

kernel::static_assert!(size_of::<SendHead>() == SEND_OPERANDS);
kernel::static_assert!(offset_of!(SendHead, opcode) == offset_of!(rxe_send_wr, opcode));
kernel::static_assert!(offset_of!(Dma, sges) == offset_of!(rxe_dma_info, num_sge));
kernel::static_assert!(SEND_DATA == 208 && RECEIVE_DATA == 40);

/// How many bytes of a send slot hold SGEs or inline data, if it is to take either of these.
pub(crate) fn send_room(max_sge: u32, max_inline: u32) -> u32 {
    // An ATOMIC WRITE keeps its value there.
    sge_bytes(max_sge.max(1)).max(max_inline)
}

/// How many SGEs fit `bytes`.
pub(crate) fn sges_in(bytes: u32) -> u32 {
    bytes / SGE_SIZE
}

fn sge_bytes(sges: u32) -> u32 {
    sges.saturating_mul(SGE_SIZE)
}

pub(crate) fn send_slot_size(room: u32) -> usize {
    SEND_DATA.saturating_add(room as usize)
}

pub(crate) fn receive_slot_size(max_sge: u32) -> usize {
    RECEIVE_DATA.saturating_add(sge_bytes(max_sge) as usize)
}

/// Copies the send request in `slot`. One that makes no sense becomes [`Operation::Invalid`].
pub(crate) fn read_send(slot: Slot<'_>, is_datagram: bool, room: Room<'_>) -> (SendWr, Filled) {
    let mut wr = SendWr {
        id: 0,
        flags: SendFlags::default(),
        operation: Operation::Invalid(Status::LocalQpOperation),
        destination: None,
    };
    let filled = slot.read::<SendHead>(0).and_then(|head| {
        wr.id = head.id;
        wr.flags = SendFlags::from_raw(head.flags);
        if is_datagram {
            let DatagramOperands { qpn, qkey, ah, .. } = slot.read(SEND_OPERANDS)?;
            wr.destination = Some(Destination { ah, qpn, qkey });
        }
        let dma: Dma = slot.read(SEND_DMA)?;
        let (extra, length) = (head.extra, dma.length);
        let operation = Operation::decode(
            head.opcode,
            &Fields {
                slot,
                extra,
                length,
            },
        )
        .ok()?;
        let filled = read_payload(slot, &head, &dma, &operation, room).ok()?;
        wr.operation = operation;
        Some(filled)
    });
    (wr, filled.unwrap_or(Filled::NOTHING))
}

/// A send slot, and those of its fields that have been copied already.
struct Fields<'a> {
    slot: Slot<'a>,
    extra: u32,
    length: u32,
}

impl Fields<'_> {
    #[inline]
    fn operands<T: FromBytes>(&self) -> Result<T> {
        self.slot.read(SEND_OPERANDS).ok_or(EINVAL)
    }
}

impl Operands for Fields<'_> {
    #[inline]
    fn extra(&self) -> u32 {
        self.extra
    }

    #[inline]
    fn remote(&self) -> Result<Remote> {
        let RdmaOperands { addr, rkey } = self.operands()?;
        Ok(Remote { addr, rkey })
    }

    #[inline]
    fn atomic(&self) -> Result<(Remote, u64, u64)> {
        let atomic: AtomicOperands = self.operands()?;
        let (addr, rkey) = (atomic.addr, atomic.rkey);
        Ok((Remote { addr, rkey }, atomic.compare_add, atomic.swap))
    }

    #[inline]
    fn other(&self, opcode: u32) -> Result<Operation> {
        Ok(match opcode {
            sys::IB_WR_ATOMIC_WRITE => Operation::AtomicWrite {
                remote: self.remote()?,
                value: self.slot.read(SEND_DATA).ok_or(EINVAL)?,
            },
            sys::IB_WR_FLUSH => {
                let flush: FlushOperands = self.operands()?;
                let (addr, rkey) = (flush.addr, flush.rkey);
                Operation::Flush {
                    remote: Remote { addr, rkey },
                    length: self.length,
                    placement: flush.placement,
                    selectivity: flush.selectivity,
                }
            }
            sys::IB_WR_BIND_MW => {
                let bind: BindOperands = self.operands()?;
                let Ok(access) = Access::try_from(bind.access) else {
                    return Ok(Operation::Invalid(Status::WindowBind));
                };
                Operation::BindWindow {
                    window: bind.window,
                    region: bind.region,
                    key: bind.key as u8,
                    access,
                    addr: bind.addr,
                    length: bind.length,
                }
            }
            _ => return Err(EINVAL),
        })
    }
}

fn read_payload(
    slot: Slot<'_>,
    head: &SendHead,
    dma: &Dma,
    operation: &Operation,
    room: Room<'_>,
) -> Result<Filled> {
    let copy = |bytes: &mut [u8]| slot.read_bytes(SEND_DATA, bytes).ok_or(EINVAL);
    let is_flagged_inline = head.flags & SendFlags::INLINE != 0;
    match operation {
        // `ibv_wr_set_inline_data` does not set the flag: it leaves a length and no SGEs.
        Operation::Send(_) | Operation::Write { .. } if is_flagged_inline || dma.sges == 0 => {
            room.inline(dma.length as usize, copy)
        }
        _ if operation.fills_buffers() && is_flagged_inline => Err(EINVAL),
        Operation::Send(_) | Operation::Write { .. } => read_sges(room, dma, copy),
        _ if operation.fills_buffers() => read_sges(room, dma, copy),
        _ => Ok(Filled::NOTHING),
    }
}

fn read_sges(room: Room<'_>, dma: &Dma, copy: impl Fn(&mut [u8]) -> Result) -> Result<Filled> {
    room.sges(dma.sges as usize, |sges| copy(sges.as_mut_bytes()))
}

/// Copies the receive in `slot`. On an error `current` holds it with no buffers.
pub(crate) fn read_receive(slot: Slot<'_>, current: &mut ReceiveSlot) -> Result {
    let id = slot.read(0).unwrap_or_default();
    let sges = slot.read::<Dma>(RECEIVE_DMA).map_or(0, |dma| dma.sges);
    current.fill(id, sges as usize, |sges| {
        (slot.read_bytes(RECEIVE_DATA, sges.as_mut_bytes())).ok_or(EINVAL)
    })
}
