// SPDX-License-Identifier: GPL-2.0

//! Changing and reading the attributes of a queue pair.

use crate::{
    limits::MAX_RD_ATOMIC,
    path::Path,
    qp::{find_state, Engine, Qp, RIGHTS, STATES},
};
use kernel::{prelude::*, sync::ArcBorrow};
use rdma::{QpAttributes, QpChanges, QpModify, QpState};
use roce::{Attributes, Mtu, Psn, Qpn, Reply, Rights};

/// The largest code of a timeout, and the largest count of retries.
const MAX_TIMER_CODE: u8 = 31;
const MAX_RETRIES: u8 = 7;

fn state_of(engine: &Engine) -> QpState {
    find_state(|state| state == engine.transport.state())
}

/// Completes `stored` with what changes as the queue pair runs.
pub(super) fn query(qp: ArcBorrow<'_, Qp>, stored: QpAttributes) -> QpAttributes {
    let current = Qp::control(qp, |engine, _| QpAttributes {
        state: state_of(engine),
        draining: engine.transport.is_draining(),
        send_psn: engine.transport.send_psn().get(),
        receive_psn: engine.transport.receive_psn().get(),
        ..stored
    });
    current.unwrap_or(stored)
}

/// Applies all of `request` to the queue pair and to `stored`, or nothing.
pub(super) fn modify(
    qp: ArcBorrow<'_, Qp>,
    stored: &mut QpAttributes,
    request: &QpModify,
) -> Result {
    let changes = request.check(find_state(|state| qp.is_in(&[state])))?;
    let mut attributes = *stored;
    attributes.apply(&changes);
    let transport_attributes = checked(&attributes)?;

    let device = &qp.setup.device;
    let path = changes
        .path
        .map(|vector| Path::new(device, vector))
        .transpose()?;
    // No packet of this size would ever leave, and the user would see only a time-out.
    let is_too_wide = changes.path_mtu.is_some() && transport_attributes.mtu > device.active_mtu();
    if is_too_wide && path.is_some_and(|path| !path.is_local) {
        return Err(EINVAL);
    }
    let mut replies = match (changes.max_dest_rd_atomic, changes.receive_psn) {
        (Some(depth), Some(_)) => Some(new_replies(depth)?),
        // The responder goes on in SQD, and its records cannot be replaced under it.
        (Some(depth), None) if depth != stored.max_dest_rd_atomic => return Err(EINVAL),
        _ => None,
    };

    let applied = Qp::control(qp, |engine, bh| {
        // The queue pair may have failed meanwhile.
        request.check(state_of(engine))?;
        if engine.transport.is_draining()
            && !matches!(
                changes.state,
                Some(QpState::Reset | QpState::Error | QpState::Rts)
            )
        {
            return Err(EBUSY);
        }
        if changes.state == Some(QpState::Reset) {
            engine.reset(bh);
            attributes = QpAttributes::default();
            return Ok(());
        }
        engine.transport.attributes = transport_attributes;
        if let Some(path) = path {
            engine.connect(path);
        }
        if let Some(replies) = &mut replies {
            core::mem::swap(&mut engine.stores.replies, replies);
        }
        advance(engine, &changes);
        Ok(())
    });
    applied.unwrap_or(Err(EINVAL))?;
    *stored = attributes;
    Ok(())
}

/// Sets the PSNs and the state that `changes` names.
fn advance(engine: &mut Engine, changes: &QpChanges) {
    let transport = &mut engine.transport;
    if let Some(psn) = changes.send_psn {
        transport.set_send_psn(Psn::new(psn));
    }
    if let Some(psn) = changes.receive_psn {
        transport.set_receive_psn(Psn::new(psn));
    }
    if let Some((state, _)) = STATES
        .iter()
        .find(|(_, state)| Some(*state) == changes.state)
    {
        transport.set_state(*state);
    }
    if changes.notify_drained == Some(true) {
        transport.notify_when_drained();
    }
}

fn checked(attributes: &QpAttributes) -> Result<Attributes> {
    if attributes.timeout.max(attributes.min_rnr_timer) > MAX_TIMER_CODE
        || attributes.retry_count.max(attributes.rnr_retry) > MAX_RETRIES
        || attributes.max_rd_atomic.max(attributes.max_dest_rd_atomic) > MAX_RD_ATOMIC
    {
        return Err(EINVAL);
    }
    let grant =
        |rights: Rights, &(right, access)| rights.with(right, attributes.access.contains(access));
    Ok(Attributes {
        peer: Qpn::new(attributes.destination_qpn),
        mtu: Mtu::at_most(attributes.path_mtu.bytes()),
        qkey: attributes.qkey,
        rights: RIGHTS.iter().fold(Rights::NONE, grant),
        timeout: attributes.timeout,
        retry_count: attributes.retry_count,
        rnr_retry: attributes.rnr_retry,
        min_rnr_timer: attributes.min_rnr_timer,
        max_rd_atomic: attributes.max_rd_atomic,
    })
}

/// The responder's records for a peer that may have `depth` requests outstanding. The C driver
/// rounds that number up to a power of two, and its duplicates must find their record too.
fn new_replies(depth: u8) -> Result<KVec<Reply>> {
    let depth = match depth {
        0 => 0,
        _ => depth.checked_next_power_of_two().ok_or(EINVAL)?,
    };
    let mut replies = KVec::with_capacity(depth.into(), GFP_KERNEL_ACCOUNT)?;
    for _ in 0..depth {
        replies.push_within_capacity(Reply::default())?;
    }
    Ok(replies)
}
