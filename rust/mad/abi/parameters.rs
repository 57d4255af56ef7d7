// SPDX-License-Identifier: GPL-2.0

//! Commands, from the structs in which consumers describe them.
//!
//! # Safety
//!
//! The pointers within each struct must be null, or valid for as long as it is borrowed.

use crate::{Address, Device};
use cm::{
    wire::{Rep, Req, SidrRep, Transport},
    Command, Patience, Route, Routes,
};
use core::{ptr, slice};
use kernel::{prelude::*, sync::Arc};

/// # Safety
///
/// `data` must be null, or valid for reading `length` bytes during `'a`.
pub(super) unsafe fn bytes<'a>(data: *const c_void, length: u8) -> &'a [u8] {
    if data.is_null() {
        return &[];
    }
    // SAFETY: By the caller's promise.
    unsafe { slice::from_raw_parts(data.cast(), length.into()) }
}

/// # Safety
///
/// Both pointers must be null or valid, and `path` must be writable.
unsafe fn route(
    device: &Arc<Device>,
    path: *mut sys::sa_path_rec,
    gid: *const sys::ib_gid_attr,
) -> Result<Route<Address>> {
    // SAFETY: By the caller's promise.
    unsafe { Address::resolve(device, path.as_mut().ok_or(EINVAL)?, gid) }
}

/// # Safety
///
/// `path` must be null, or a valid InfiniBand record.
unsafe fn destination_lid(path: *const sys::sa_path_rec) -> Option<u16> {
    // SAFETY: By the caller's promise.
    unsafe { Some(u16::from_be(path.as_ref()?.__bindgen_anon_1.ib.dlid)) }
}

pub(super) unsafe fn connect<'a>(
    device: &Arc<Device>,
    wanted: &'a sys::ib_cm_req_param,
) -> Result<Command<'a, Address>> {
    let mut req = Req {
        vendor_id: wanted.ece.vendor_id,
        service_id: u64::from_be(wanted.service_id),
        qpn: wanted.qp_num,
        starting_psn: wanted.starting_psn,
        responder_resources: wanted.responder_resources,
        initiator_depth: wanted.initiator_depth,
        remote_response_timeout: wanted.remote_cm_response_timeout,
        local_response_timeout: wanted.local_cm_response_timeout,
        flow_control: wanted.flow_control != 0,
        retry_count: wanted.retry_count,
        rnr_retry_count: wanted.rnr_retry_count,
        max_retries: wanted.max_cm_retries,
        srq: wanted.srq != 0,
        ..Req::default()
    };
    req.set_transport(match wanted.qp_type {
        sys::IB_QPT_RC => Transport::Rc,
        sys::IB_QPT_UC => Transport::Uc,
        sys::IB_QPT_XRC_INI => Transport::Xrc,
        _ => return Err(EINVAL),
    });
    // SAFETY: The pointers are null or valid.
    unsafe {
        let mut routes = Routes::from(route(device, wanted.primary_path, wanted.ppath_sgid_attr)?);
        if !wanted.alternate_path.is_null() {
            routes.alternate = Some(route(device, wanted.alternate_path, ptr::null())?);
        }
        if let Some(lid) = destination_lid(wanted.primary_path_outbound) {
            routes.primary.address.set_data_lid(lid);
        }
        Ok(Command::Connect {
            req,
            modifier: wanted.ece.attr_mod,
            routes,
            return_lid: destination_lid(wanted.primary_path_inbound),
            private: bytes(wanted.private_data, wanted.private_data_len),
        })
    }
}

pub(super) unsafe fn accept(wanted: &sys::ib_cm_rep_param) -> Command<'_, Address> {
    let mut rep = Rep {
        qpn: wanted.qp_num,
        starting_psn: wanted.starting_psn,
        responder_resources: wanted.responder_resources,
        initiator_depth: wanted.initiator_depth,
        failover: wanted.failover_accepted,
        flow_control: wanted.flow_control != 0,
        rnr_retry_count: wanted.rnr_retry_count,
        srq: wanted.srq != 0,
        ..Rep::default()
    };
    rep.set_vendor_id(wanted.ece.vendor_id);
    Command::Accept {
        rep,
        modifier: wanted.ece.attr_mod,
        // SAFETY: The pointer is null or valid.
        private: unsafe { bytes(wanted.private_data, wanted.private_data_len) },
    }
}

pub(super) unsafe fn lookup<'a>(
    device: &Arc<Device>,
    wanted: &'a sys::ib_cm_sidr_req_param,
) -> Result<Command<'a, Address>> {
    Ok(Command::Lookup {
        service_id: u64::from_be(wanted.service_id),
        // SAFETY: The pointers are null or valid.
        route: unsafe { route(device, wanted.path, wanted.sgid_attr) }?,
        patience: Patience {
            timeout_ms: wanted.timeout_ms.try_into().unwrap_or(u32::MAX),
            retries: wanted.max_cm_retries,
        },
        // SAFETY: The pointer is null or valid.
        private: unsafe { bytes(wanted.private_data, wanted.private_data_len) },
    })
}

pub(super) unsafe fn resolve(wanted: &sys::ib_cm_sidr_rep_param) -> Command<'_, Address> {
    let mut rep = SidrRep {
        status: wanted.status as u8,
        qpn: wanted.qp_num,
        qkey: wanted.qkey,
        ..SidrRep::default()
    };
    rep.set_vendor_id(wanted.ece.vendor_id);
    Command::Resolve {
        rep,
        modifier: wanted.ece.attr_mod,
        // SAFETY: The pointer is null or valid.
        info: unsafe { bytes(wanted.info, wanted.info_length) },
        // SAFETY: The pointer is null or valid.
        private: unsafe { bytes(wanted.private_data, wanted.private_data_len) },
    }
}
