// SPDX-License-Identifier: GPL-2.0

//! `struct ib_cm_event`. What a peer calls local, its receiver calls remote.

use crate::{Address, Received};
use cm::{
    wire::{Info, Kind, Message, Packet, Rep, Req, Transport},
    Delivery, Event, Host, Inbound, Route,
};
use core::ptr;
use kernel::prelude::*;

/// Lends `call` the C form of an event. Returns `None` if `delivery` does not describe one.
pub(crate) fn with<H: Host<Address = Address, Inbound = Received>>(
    delivery: &Delivery<H>,
    listener: *mut sys::ib_cm_id,
    call: impl FnOnce(&sys::ib_cm_event) -> c_int,
) -> Option<c_int> {
    let mut event = sys::ib_cm_event::default();
    event.event = match delivery.event {
        Event::Received(ref mad) => return with_message(delivery, mad, listener, call),
        Event::Failed(kind, status) => {
            event.param.send_status = status;
            match kind {
                Kind::Req => sys::IB_CM_REQ_ERROR,
                Kind::Rep => sys::IB_CM_REP_ERROR,
                Kind::Dreq => sys::IB_CM_DREQ_ERROR,
                Kind::SidrReq => sys::IB_CM_SIDR_REQ_ERROR,
                _ => return None,
            }
        }
        Event::Established => sys::IB_CM_USER_ESTABLISHED,
        Event::TimewaitOver => sys::IB_CM_TIMEWAIT_EXIT,
    };
    Some(call(&event))
}

fn with_message<H: Host<Address = Address, Inbound = Received>>(
    delivery: &Delivery<H>,
    mad: &Received,
    listener: *mut sys::ib_cm_id,
    call: impl FnOnce(&sys::ib_cm_event) -> c_int,
) -> Option<c_int> {
    let packet = Packet::decode(mad.mad())?;
    let kind = packet.message.kind();
    if listener.is_null() == matches!(kind, Kind::Req | Kind::SidrReq) {
        return None;
    }
    let primary = delivery.routes.as_ref().map(|routes| &routes.primary);
    let alternate = delivery.routes.as_ref();
    let alternate = alternate.and_then(|routes| routes.alternate.as_ref());
    let info = |info: &Info| ptr::from_ref(info).cast_mut().cast();
    // The event points at these.
    let (mut primary_record, mut alternate_record);

    let mut event = sys::ib_cm_event {
        private_data: kind.private_data(mad.mad()).as_ptr().cast_mut().cast(),
        ..Default::default()
    };
    let to = &mut event.param;
    event.event = match &packet.message {
        Message::Req(req) => {
            primary_record = record(primary?, req.service_id);
            alternate_record = alternate.map(|route| record(route, req.service_id));
            to.req_rcvd = sys::ib_cm_req_event_param {
                listen_id: listener,
                bth_pkey: mad.pkey(),
                port: primary?.address.port().number() as u8,
                primary_path: &mut primary_record,
                alternate_path: alternate_record
                    .as_mut()
                    .map_or(ptr::null_mut(), ptr::from_mut),
                ppath_sgid_attr: primary?.address.gid(),
                ..of_req(req, packet.modifier)?
            };
            sys::IB_CM_REQ_RECEIVED
        }
        Message::Rep(rep) => {
            to.rep_rcvd = of_rep(rep, packet.modifier, delivery.remote_qpn);
            sys::IB_CM_REP_RECEIVED
        }
        Message::Mra(mra) => {
            to.mra_rcvd.service_timeout = mra.service_timeout;
            sys::IB_CM_MRA_RECEIVED
        }
        Message::Rej(rej) => {
            to.rej_rcvd = sys::ib_cm_rej_event_param {
                reason: rej.reason.into(),
                ari: info(&rej.info),
                ari_length: rej.info_length,
            };
            sys::IB_CM_REJ_RECEIVED
        }
        Message::Rtu(_) => sys::IB_CM_RTU_RECEIVED,
        Message::Dreq(_) => sys::IB_CM_DREQ_RECEIVED,
        Message::Drep(_) => sys::IB_CM_DREP_RECEIVED,
        Message::SidrReq(req) => {
            to.sidr_req_rcvd = sys::ib_cm_sidr_req_event_param {
                listen_id: listener,
                service_id: req.service_id.to_be(),
                sgid_attr: primary?.address.gid(),
                bth_pkey: mad.pkey(),
                port: mad.port().number() as u8,
                pkey: req.pkey,
            };
            sys::IB_CM_SIDR_REQ_RECEIVED
        }
        Message::SidrRep(rep) => {
            to.sidr_rep_rcvd = sys::ib_cm_sidr_rep_event_param {
                status: rep.status.into(),
                qkey: rep.qkey,
                qpn: rep.qpn,
                info: info(&rep.info),
                sgid_attr: primary?.address.gid(),
                info_len: rep.info_length,
            };
            sys::IB_CM_SIDR_REP_RECEIVED
        }
        Message::Lap(_) => {
            primary_record = record(alternate?, 0);
            to.lap_rcvd.alternate_path = &mut primary_record;
            sys::IB_CM_LAP_RECEIVED
        }
        Message::Apr(_) => return None,
    };
    Some(call(&event))
}

/// Consumers compare the source GID with the port's own, so it must not be one that carries a LID.
fn record(route: &Route<Address>, service_id: u64) -> sys::sa_path_rec {
    let (mut path, port) = (route.path, route.address.port());
    if cm::is_opa_gid(&path.source_gid) && port.is_omni_path() {
        path.source_gid = port.gid().unwrap_or(path.source_gid);
    }
    sys::sa_path_rec {
        service_id: service_id.to_be(),
        ..route.address.record(&path, true)
    }
}

fn of_req(req: &Req, attr_mod: u32) -> Option<sys::ib_cm_req_event_param> {
    let mut to = sys::ib_cm_req_event_param {
        remote_ca_guid: req.guid.to_be(),
        remote_qkey: req.qkey,
        remote_qpn: req.qpn,
        qp_type: match req.transport()? {
            Transport::Rc => sys::IB_QPT_RC,
            Transport::Uc => sys::IB_QPT_UC,
            Transport::Xrc => sys::IB_QPT_XRC_TGT,
        },
        starting_psn: req.starting_psn,
        responder_resources: req.initiator_depth,
        initiator_depth: req.responder_resources,
        ece: sys::rdma_ucm_ece {
            vendor_id: req.vendor_id,
            attr_mod,
        },
        ..Default::default()
    };
    // SAFETY: The pointer comes from a reference.
    unsafe {
        sys::rxe_shim_set_req_bits(
            &mut to,
            req.remote_response_timeout,
            req.local_response_timeout,
            req.retry_count,
            req.rnr_retry_count,
            req.flow_control,
            req.srq,
        )
    };
    Some(to)
}

fn of_rep(rep: &Rep, attr_mod: u32, remote_qpn: u32) -> sys::ib_cm_rep_event_param {
    let mut to = sys::ib_cm_rep_event_param {
        remote_ca_guid: rep.guid.to_be(),
        remote_qkey: rep.qkey,
        remote_qpn,
        starting_psn: rep.starting_psn,
        responder_resources: rep.initiator_depth,
        initiator_depth: rep.responder_resources,
        ece: sys::rdma_ucm_ece {
            vendor_id: rep.vendor_id(),
            attr_mod,
        },
        ..Default::default()
    };
    // SAFETY: The pointer comes from a reference.
    unsafe {
        sys::rxe_shim_set_rep_bits(
            &mut to,
            rep.ack_delay,
            rep.failover,
            rep.rnr_retry_count,
            rep.flow_control,
            rep.srq,
        )
    };
    to
}
