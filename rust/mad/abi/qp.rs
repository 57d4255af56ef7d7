// SPDX-License-Identifier: GPL-2.0

//! The attributes with which a consumer takes its queue pair through INIT, RTR and RTS.

use crate::Address;
use cm::{wire::Transport, QpSetup};
use kernel::prelude::*;

/// Writes the attributes for the state that `to` names, and returns their mask. They borrow the
/// GIDs of `setup`.
///
/// # Safety
///
/// `to` must be valid for writes. Of its fields, only `qp_state` has to be initialised.
pub(super) unsafe fn fill(
    to: *mut sys::ib_qp_attr,
    setup: &QpSetup<Address>,
    can_flush: bool,
) -> Result<u32> {
    let (terms, primary) = (&setup.terms, &setup.routes.primary);
    let mut mask = 0;
    macro_rules! set {
        ($bit:ident $(, $field:ident = $value:expr)*) => {{
            mask |= sys::$bit;
            $(
                let value = $value;
                // SAFETY: `to` is valid for writes.
                unsafe { (*to).$field = value };
            )*
        }};
    }

    // SAFETY: The state is initialised.
    let load_alternate = match unsafe { (*to).qp_state } {
        sys::IB_QPS_INIT => {
            let mut access = sys::IB_ACCESS_REMOTE_WRITE;
            if terms.responder_resources != 0 {
                access |= sys::IB_ACCESS_REMOTE_READ | sys::IB_ACCESS_REMOTE_ATOMIC;
                if can_flush {
                    access |= sys::IB_ACCESS_FLUSH_GLOBAL | sys::IB_ACCESS_FLUSH_PERSISTENT;
                }
            }
            set!(IB_QP_STATE);
            set!(IB_QP_ACCESS_FLAGS, qp_access_flags = access as c_int);
            set!(IB_QP_PKEY_INDEX, pkey_index = primary.address.pkey_index());
            set!(IB_QP_PORT, port_num = primary.address.port().number());
            false
        }
        sys::IB_QPS_RTR if setup.knows_peer => {
            set!(IB_QP_STATE);
            set!(IB_QP_AV, ah_attr = primary.address.data_attributes());
            set!(IB_QP_PATH_MTU, path_mtu = primary.path.mtu.into());
            set!(IB_QP_DEST_QPN, dest_qp_num = terms.remote_qpn);
            set!(IB_QP_RQ_PSN, rq_psn = terms.receive_psn);
            if terms.responds_reliably() {
                let resources = terms.responder_resources;
                set!(IB_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic = resources);
                set!(IB_QP_MIN_RNR_TIMER, min_rnr_timer = 0);
            }
            true
        }
        sys::IB_QPS_RTS if setup.knows_peer => {
            if setup.routes.alternate.is_some() {
                set!(IB_QP_PATH_MIG_STATE, path_mig_state = sys::IB_MIG_REARM);
            }
            if !setup.rearm {
                set!(IB_QP_STATE);
                set!(IB_QP_SQ_PSN, sq_psn = terms.send_psn);
                if terms.transport != Transport::Uc {
                    set!(IB_QP_TIMEOUT, timeout = primary.ack_timeout);
                }
                if terms.requests_reliably() {
                    set!(IB_QP_RETRY_CNT, retry_cnt = terms.retry_count);
                    set!(IB_QP_RNR_RETRY, rnr_retry = terms.rnr_retry_count);
                    set!(
                        IB_QP_MAX_QP_RD_ATOMIC,
                        max_rd_atomic = terms.initiator_depth
                    );
                }
            }
            setup.rearm
        }
        _ => return Err(EINVAL),
    };
    if let Some(alternate) = setup.routes.alternate.as_ref().filter(|_| load_alternate) {
        set!(
            IB_QP_ALT_PATH,
            alt_ah_attr = alternate.address.data_attributes(),
            alt_port_num = alternate.address.port().number(),
            alt_pkey_index = alternate.address.pkey_index(),
            alt_timeout = alternate.ack_timeout
        );
    }
    Ok(mask)
}
