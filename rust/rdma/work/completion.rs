// SPDX-License-Identifier: GPL-2.0

//! Completions as plain values, and their two ABI forms.

use super::{Extra, Operation};
use core::mem::offset_of;
use kernel::prelude::*;
use zerocopy_derive::{Immutable, KnownLayout};

/// The device's only port.
const PORT: u8 = 1;

/// `IBV_WC_WITH_INV`. The provider passes the flags on as they are, and to libibverbs the kernel's
/// bit for this means a good IP checksum.
const USER_WITH_INVALIDATE: u32 = 1 << 3;

/// How a request ended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Status {
    /// It succeeded.
    Success = sys::IB_WC_SUCCESS as u8,
    /// The message is too long, or does not fit the buffers.
    LocalLength = sys::IB_WC_LOC_LEN_ERR as u8,
    /// The request makes no sense on this QP.
    LocalQpOperation = sys::IB_WC_LOC_QP_OP_ERR as u8,
    /// A local key does not allow the access.
    LocalProtection = sys::IB_WC_LOC_PROT_ERR as u8,
    /// The QP was in error before the request could finish.
    Flushed = sys::IB_WC_WR_FLUSH_ERR as u8,
    /// A key could not be bound, registered or invalidated.
    WindowBind = sys::IB_WC_MW_BIND_ERR as u8,
    /// The response does not match the request.
    BadResponse = sys::IB_WC_BAD_RESP_ERR as u8,
    /// An incoming write with immediate data was refused.
    LocalAccess = sys::IB_WC_LOC_ACCESS_ERR as u8,
    /// The responder found the request invalid.
    RemoteInvalidRequest = sys::IB_WC_REM_INV_REQ_ERR as u8,
    /// The remote key does not allow the access.
    RemoteAccess = sys::IB_WC_REM_ACCESS_ERR as u8,
    /// The responder failed for a reason of its own.
    RemoteOperation = sys::IB_WC_REM_OP_ERR as u8,
    /// The responder never answered.
    RetryExceeded = sys::IB_WC_RETRY_EXC_ERR as u8,
    /// The responder never had a receive ready.
    RnrRetryExceeded = sys::IB_WC_RNR_RETRY_EXC_ERR as u8,
}

/// The kind of request that ended.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum CompletionOpcode {
    /// [`Operation::Send`]
    Send = sys::IB_WC_SEND as u8,
    /// [`Operation::Write`]
    Write = sys::IB_WC_RDMA_WRITE as u8,
    /// [`Operation::Read`]
    Read = sys::IB_WC_RDMA_READ as u8,
    /// [`Operation::CompareSwap`]
    CompareSwap = sys::IB_WC_COMP_SWAP as u8,
    /// [`Operation::FetchAdd`]
    FetchAdd = sys::IB_WC_FETCH_ADD as u8,
    /// [`Operation::AtomicWrite`]
    AtomicWrite = sys::IB_WC_ATOMIC_WRITE as u8,
    /// [`Operation::Flush`]
    Flush = sys::IB_WC_FLUSH as u8,
    /// [`Operation::LocalInvalidate`]
    LocalInvalidate = sys::IB_WC_LOCAL_INV as u8,
    /// [`Operation::RegisterMr`]
    RegisterMr = sys::IB_WC_REG_MR as u8,
    /// [`Operation::BindWindow`]
    BindWindow = sys::IB_WC_BIND_MW as u8,
    /// A receive that a send filled.
    Receive = sys::IB_WC_RECV as u8,
    /// A receive that a write with immediate data used up.
    ReceiveWriteImmediate = sys::IB_WC_RECV_RDMA_WITH_IMM as u8,
}

impl From<&Operation> for CompletionOpcode {
    #[inline]
    fn from(operation: &Operation) -> Self {
        match operation {
            // The opcode of an error completion is undefined.
            Operation::Send(_) | Operation::Invalid(_) => Self::Send,
            Operation::Write { .. } => Self::Write,
            Operation::Read { .. } => Self::Read,
            Operation::CompareSwap { .. } => Self::CompareSwap,
            Operation::FetchAdd { .. } => Self::FetchAdd,
            Operation::AtomicWrite { .. } => Self::AtomicWrite,
            Operation::Flush { .. } => Self::Flush,
            Operation::LocalInvalidate { .. } => Self::LocalInvalidate,
            Operation::RegisterMr { .. } => Self::RegisterMr,
            Operation::BindWindow { .. } => Self::BindWindow,
        }
    }
}

/// The kind of header at the start of a datagram's receive buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Network {
    /// IPv4, in the last 20 of the 40 bytes.
    Ipv4 = sys::RDMA_NETWORK_IPV4 as u8,
    /// IPv6.
    Ipv6 = sys::RDMA_NETWORK_IPV6 as u8,
}

/// Where a datagram came from. User space sees only `src_qp` and `sl`.
#[derive(Clone, Copy)]
pub struct Origin {
    /// The sending QP.
    pub src_qp: u32,
    /// The service level field.
    pub sl: u8,
    /// The network header's type.
    pub network: Network,
    /// The VLAN that it arrived on.
    pub vlan: Option<u16>,
    /// The sender's hardware address.
    pub smac: Option<[u8; 6]>,
}

/// A completion without its `wr_id`.
#[derive(Clone, Copy)]
pub struct Completion {
    /// How the request ended.
    pub status: Status,
    /// What kind it was.
    pub opcode: CompletionOpcode,
    /// The bytes transferred.
    pub byte_len: u32,
    /// The local QP.
    pub qp_num: u32,
    /// The immediate data received, or the key invalidated.
    pub extra: Extra,
    /// Present for a received datagram, which sets `IB_WC_GRH`.
    pub origin: Option<Origin>,
}

impl Completion {
    /// A completion of no bytes, with nothing optional.
    #[inline]
    pub fn new(status: Status, opcode: CompletionOpcode, qp_num: u32) -> Self {
        Self {
            status,
            opcode,
            byte_len: 0,
            qp_num,
            extra: Extra::None,
            origin: None,
        }
    }

    /// The form that goes into a user's ring.
    #[inline]
    pub fn to_user(&self, wr_id: u64) -> UserCqe {
        let (extra_flag, ex) = match self.extra {
            Extra::None => (0, 0),
            Extra::Immediate(data) => (sys::IB_WC_WITH_IMM, data.to_be()),
            Extra::Invalidate(key) => (USER_WITH_INVALIDATE, key),
        };
        let (grh_flag, src_qp, sl) = match &self.origin {
            Some(origin) => (sys::IB_WC_GRH, origin.src_qp, origin.sl),
            None => (0, 0, 0),
        };
        UserCqe {
            wr_id,
            status: self.status as u32,
            opcode: self.opcode as u32,
            byte_len: self.byte_len,
            ex,
            qp_num: self.qp_num,
            src_qp,
            wc_flags: extra_flag | grh_flag,
            sl,
            port_num: PORT,
            ..UserCqe::default()
        }
    }

    /// The form that a kernel ULP polls, which extends the user's.
    pub(super) fn to_kernel(self, wr_id: u64, qp: *mut sys::ib_qp) -> sys::ib_wc {
        let common = self.to_user(wr_id);
        let mut flags = common.wc_flags & !USER_WITH_INVALIDATE;
        if let Extra::Invalidate(_) = self.extra {
            flags |= sys::IB_WC_WITH_INVALIDATE;
        }
        let mut wc = sys::ib_wc {
            status: common.status,
            opcode: common.opcode,
            byte_len: common.byte_len,
            qp,
            src_qp: common.src_qp,
            sl: common.sl,
            port_num: common.port_num.into(),
            ..Default::default()
        };
        wc.__bindgen_anon_1.wr_id = wr_id;
        wc.ex.imm_data = common.ex;
        if let Some(origin) = self.origin {
            flags |= sys::IB_WC_WITH_NETWORK_HDR_TYPE;
            wc.network_hdr_type = origin.network as u8;
            if let Some(vlan) = origin.vlan {
                flags |= sys::IB_WC_WITH_VLAN;
                wc.vlan_id = vlan;
            }
            if let Some(smac) = origin.smac {
                flags |= sys::IB_WC_WITH_SMAC;
                wc.smac = smac;
            }
        }
        wc.wc_flags = flags as c_int;
        wc
    }
}

/// `struct ib_uverbs_wc`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct UserCqe {
    wr_id: u64,
    status: u32,
    opcode: u32,
    vendor_err: u32,
    byte_len: u32,
    ex: u32,
    qp_num: u32,
    src_qp: u32,
    wc_flags: u32,
    pkey_index: u16,
    slid: u16,
    sl: u8,
    dlid_path_bits: u8,
    port_num: u8,
    reserved: u8,
}

static_assert!(size_of::<UserCqe>() == size_of::<sys::ib_uverbs_wc>());
static_assert!(offset_of!(UserCqe, ex) == offset_of!(sys::ib_uverbs_wc, ex));
static_assert!(offset_of!(UserCqe, wc_flags) == offset_of!(sys::ib_uverbs_wc, wc_flags));
static_assert!(offset_of!(UserCqe, port_num) == offset_of!(sys::ib_uverbs_wc, port_num));
