// SPDX-License-Identifier: GPL-2.0

//! Requests to modify a queue pair.

use super::{QpChanges, QpState, QpType};
use crate::{device::PORT, mem::Access, AddressVector, Mtu};
use kernel::prelude::*;

/// A request to modify a queue pair, which has yet to be checked against its state.
pub struct QpModify {
    kind: QpType,
    mask: sys::ib_qp_attr_mask,
    changes: QpChanges,
}

impl QpModify {
    /// # Safety
    ///
    /// `attr` and `mask` must be the arguments of the current `modify_qp`.
    pub(super) unsafe fn from_raw(
        kind: QpType,
        attr: *const sys::ib_qp_attr,
        mask: sys::ib_qp_attr_mask,
        pkeys: usize,
    ) -> Result<Self> {
        if mask & !sys::IB_QP_ATTR_STANDARD_BITS != 0 {
            return Err(EOPNOTSUPP);
        }

        macro_rules! masked {
            ($bit:ident, $field:ident) => {
                // SAFETY: A field that the mask names is initialised. The others need not be.
                (mask & sys::$bit != 0).then(|| unsafe { (*attr).$field })
            };
        }

        // There is one port, and the core refuses an alternate path on RoCE.
        let pkey_index = masked!(IB_QP_PKEY_INDEX, pkey_index);
        if masked!(IB_QP_PORT, port_num).is_some_and(|port| port != PORT)
            || masked!(IB_QP_PATH_MIG_STATE, path_mig_state)
                .is_some_and(|state| state != sys::IB_MIG_MIGRATED)
            || pkey_index.is_some_and(|index| usize::from(index) >= pkeys)
        {
            return Err(EINVAL);
        }

        let state = masked!(IB_QP_STATE, qp_state).map(|raw| QpState::from_raw(raw).ok_or(EINVAL));
        let mtu = masked!(IB_QP_PATH_MTU, path_mtu).map(|raw| Mtu::from_raw(raw).ok_or(EINVAL));
        let access =
            masked!(IB_QP_ACCESS_FLAGS, qp_access_flags).map(|raw| Access::try_from(raw as u32));
        // SAFETY: The core has resolved the source of the path, and holds it during the call.
        let path = masked!(IB_QP_AV, ah_attr).map(|raw| unsafe { AddressVector::from_raw(&raw) });

        let changes = QpChanges {
            state: state.transpose()?,
            notify_drained: masked!(IB_QP_EN_SQD_ASYNC_NOTIFY, en_sqd_async_notify)
                .map(|flag| flag != 0),
            access: access.transpose()?,
            pkey_index,
            qkey: masked!(IB_QP_QKEY, qkey),
            path: path.transpose()?,
            path_mtu: mtu.transpose()?,
            destination_qpn: masked!(IB_QP_DEST_QPN, dest_qp_num),
            send_psn: masked!(IB_QP_SQ_PSN, sq_psn),
            receive_psn: masked!(IB_QP_RQ_PSN, rq_psn),
            max_rd_atomic: masked!(IB_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
            max_dest_rd_atomic: masked!(IB_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
            timeout: masked!(IB_QP_TIMEOUT, timeout),
            retry_count: masked!(IB_QP_RETRY_CNT, retry_cnt),
            rnr_retry: masked!(IB_QP_RNR_RETRY, rnr_retry),
            min_rnr_timer: masked!(IB_QP_MIN_RNR_TIMER, min_rnr_timer),
        };
        Ok(Self {
            kind,
            mask,
            changes,
        })
    }

    /// Returns the changes if they are legal for a queue pair in the state `current`, whatever the
    /// consumer believes that to be. Otherwise fails with `EINVAL`.
    ///
    /// Does not sleep, so the driver can call it under the lock that holds the state still.
    pub fn check(&self, current: QpState) -> Result<QpChanges> {
        let next = self.changes.state.unwrap_or(current);
        // SAFETY: The states and the type, which index a table, are valid.
        let legal = unsafe {
            sys::ib_modify_qp_is_ok(current as u32, next as u32, self.kind as u32, self.mask)
        };
        legal.then_some(self.changes).ok_or(EINVAL)
    }
}
