// SPDX-License-Identifier: GPL-2.0

//! The attributes of a queue pair.

use crate::{device::PORT, mem::Access, object::c_enum, AddressVector, Mtu};
use kernel::prelude::*;

c_enum! {
    /// The transport service of a queue pair.
    pub enum QpType {
        /// Reliable connection.
        Rc = IB_QPT_RC,
        /// Unreliable connection.
        Uc = IB_QPT_UC,
        /// Unreliable datagram.
        Ud = IB_QPT_UD,
        /// The port's general services interface, which has number 1. Only the kernel creates it.
        Gsi = IB_QPT_GSI,
    }
}

c_enum! {
    /// The state of a queue pair.
    pub enum QpState {
        /// New, or reset.
        Reset = IB_QPS_RESET,
        /// Accepts receive requests.
        Init = IB_QPS_INIT,
        /// Ready to receive.
        Rtr = IB_QPS_RTR,
        /// Ready to send.
        Rts = IB_QPS_RTS,
        /// The send queue is draining or has drained.
        Sqd = IB_QPS_SQD,
        /// The send queue has failed, but receiving goes on.
        Sqe = IB_QPS_SQE,
        /// Failed: all requests are flushed.
        Error = IB_QPS_ERR,
    }
}

/// The size of a queue pair's queues.
#[derive(Clone, Copy)]
pub struct QpLimits {
    /// The number of send requests.
    pub max_send_wr: u32,
    /// The number of receives.
    pub max_receive_wr: u32,
    /// The gather elements of one send request.
    pub max_send_sge: u32,
    /// The scatter elements of one receive.
    pub max_receive_sge: u32,
    /// The inline bytes of one send request.
    pub max_inline: u32,
}

impl QpLimits {
    pub(super) fn from_raw(raw: &sys::ib_qp_cap) -> Self {
        Self {
            max_send_wr: raw.max_send_wr,
            max_receive_wr: raw.max_recv_wr,
            max_send_sge: raw.max_send_sge,
            max_receive_sge: raw.max_recv_sge,
            max_inline: raw.max_inline_data,
        }
    }

    /// Leaves `max_rdma_ctxs` alone, which the core reads again after the driver has run.
    pub(super) fn store(self, raw: &mut sys::ib_qp_cap) {
        raw.max_send_wr = self.max_send_wr;
        raw.max_recv_wr = self.max_receive_wr;
        raw.max_send_sge = self.max_send_sge;
        raw.max_recv_sge = self.max_receive_sge;
        raw.max_inline_data = self.max_inline;
    }
}

/// The attributes of a queue pair, as a query reports them.
#[derive(Clone, Copy)]
pub struct QpAttributes {
    /// The state.
    pub state: QpState,
    /// Whether the send queue is still draining in [`QpState::Sqd`].
    pub draining: bool,
    /// The operations that the peer may use.
    pub access: Access,
    /// The index in the P_Key table.
    pub pkey_index: u16,
    /// The Q_Key of a datagram queue pair.
    pub qkey: u32,
    /// The path of a connection.
    pub path: Option<AddressVector>,
    /// The MTU of that path.
    pub path_mtu: Mtu,
    /// The peer's queue pair.
    pub destination_qpn: u32,
    /// The PSN of the send queue.
    pub send_psn: u32,
    /// The PSN of the receive queue.
    pub receive_psn: u32,
    /// How many READs and atomics may be outstanding at the peer.
    pub max_rd_atomic: u8,
    /// How many READs and atomics the peer may have outstanding here.
    pub max_dest_rd_atomic: u8,
    /// The ACK timeout, as the exponent in 4.096 µs × 2ⁿ, or 0 for none.
    pub timeout: u8,
    /// The retries after a timeout or a sequence error.
    pub retry_count: u8,
    /// The retries after an RNR NAK, or 7 for any number.
    pub rnr_retry: u8,
    /// The code of the delay that our RNR NAKs ask for.
    pub min_rnr_timer: u8,
}

impl QpAttributes {
    pub(super) fn to_raw(self) -> sys::ib_qp_attr {
        sys::ib_qp_attr {
            qp_state: self.state as u32,
            cur_qp_state: self.state as u32,
            sq_draining: self.draining.into(),
            qp_access_flags: self.access.bits() as c_int,
            port_num: PORT,
            pkey_index: self.pkey_index,
            qkey: self.qkey,
            ah_attr: self.path.map(AddressVector::to_raw).unwrap_or_default(),
            path_mtu: self.path_mtu as u32,
            dest_qp_num: self.destination_qpn,
            sq_psn: self.send_psn,
            rq_psn: self.receive_psn,
            max_rd_atomic: self.max_rd_atomic,
            max_dest_rd_atomic: self.max_dest_rd_atomic,
            timeout: self.timeout,
            retry_cnt: self.retry_count,
            rnr_retry: self.rnr_retry,
            min_rnr_timer: self.min_rnr_timer,
            ..Default::default()
        }
    }

    /// Overwrites the attributes that `changes` names.
    pub fn apply(&mut self, changes: &QpChanges) {
        macro_rules! overwrite {
            ($($field:ident)+) => { $(self.$field = changes.$field.unwrap_or(self.$field);)+ };
        }
        overwrite!(
            state access pkey_index qkey path_mtu destination_qpn send_psn receive_psn
            max_rd_atomic max_dest_rd_atomic timeout retry_count rnr_retry min_rnr_timer
        );
        self.path = changes.path.or(self.path);
    }
}

/// Those of a queue pair in [`QpState::Reset`].
impl Default for QpAttributes {
    fn default() -> Self {
        Self {
            state: QpState::Reset,
            draining: false,
            access: Access::NONE,
            pkey_index: 0,
            qkey: 0,
            path: None,
            path_mtu: Mtu::Bytes256,
            destination_qpn: 0,
            send_psn: 0,
            receive_psn: 0,
            max_rd_atomic: 0,
            max_dest_rd_atomic: 0,
            timeout: 0,
            retry_count: 0,
            rnr_retry: 0,
            min_rnr_timer: 0,
        }
    }
}

/// The [`QpAttributes`] that a consumer wants changed.
///
/// The transition is legal and comes with all that it requires. PSNs have 24 bits, and the P_Key
/// index is inside the table. No other number has been checked.
#[derive(Clone, Copy)]
#[expect(missing_docs, reason = "the fields are those of `QpAttributes`")]
pub struct QpChanges {
    pub state: Option<QpState>,
    /// Whether to raise an event once the send queue has drained.
    pub notify_drained: Option<bool>,
    pub access: Option<Access>,
    pub pkey_index: Option<u16>,
    pub qkey: Option<u32>,
    pub path: Option<AddressVector>,
    pub path_mtu: Option<Mtu>,
    pub destination_qpn: Option<u32>,
    pub send_psn: Option<u32>,
    pub receive_psn: Option<u32>,
    pub max_rd_atomic: Option<u8>,
    pub max_dest_rd_atomic: Option<u8>,
    pub timeout: Option<u8>,
    pub retry_count: Option<u8>,
    pub rnr_retry: Option<u8>,
    pub min_rnr_timer: Option<u8>,
}
