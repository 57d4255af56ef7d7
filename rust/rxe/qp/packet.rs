// SPDX-License-Identifier: GPL-2.0

//! Putting one packet into a batch, and a batch on its way.

use super::Setup;
use crate::{
    counters::Counter,
    trace::{self, Witness},
};
use kext::Bh;
use net::{Batch, Flow, Outcome, PushError};
use roce::{
    wire::{Crc32, Frame, Header},
    Fault, SendError,
};

/// The kernel's CRC-32, which uses the CPU's carry-less multiplication.
pub(super) struct KernelCrc;

impl Crc32 for KernelCrc {
    #[inline]
    fn update(state: u32, bytes: &[u8]) -> u32 {
        kext::crc32_le(state, bytes)
    }
}

/// Adds the packet `frame` to `batch`, with the payload that `fill` supplies.
#[inline]
pub(super) fn push(
    batch: &mut Batch<'_>,
    frame: &Frame,
    fill: impl FnOnce(&mut [u8]) -> Result<(), Fault>,
) -> Result<(), PushError<SendError>> {
    batch.push(frame.size(), |network, buffer| {
        match frame.write::<KernelCrc, _>(network, buffer, fill) {
            Some(filled) => filled.map_err(SendError::Fault),
            None => Err(SendError::BadAddress),
        }
    })
}

/// Has `send` empty `batch` and counts what became of it. Tells whether there was room for it.
#[inline]
pub(super) fn account<'a>(
    qp: &Setup,
    flow: &Flow,
    batch: &mut Batch<'a>,
    send: impl FnOnce(&mut Batch<'a>) -> Outcome,
    bh: &Bh,
) -> bool {
    let (packets, bytes) = (batch.len(), batch.wire_len());
    let device = &*qp.device;
    trace::sending(device, flow, batch);
    let first = Witness::of_batch(flow, batch);
    let outcome = send(batch);
    match outcome {
        Outcome::Sent => {
            device.counters.sent(packets, bytes, bh);
            if packets > 1 {
                device.counters.add(Counter::SentBatches, 1, bh);
            }
        }
        Outcome::NoRoute => qp.discard(Counter::NoRoute, packets, &first, bh),
        Outcome::Firewall => qp.discard(Counter::Firewall, packets, &first, bh),
        Outcome::OverMtu => qp.discard(Counter::OverMtu, packets, &first, bh),
        Outcome::Congested => {
            device.counters.add(Counter::SendCongested, 1, bh);
            first.dropped(Some(device), Counter::SendCongested, packets);
        }
    }
    outcome != Outcome::Congested
}

/// An acknowledgement that is sent after the engine has been left. By then the user may be posting
/// a reply, which would otherwise wait for the network stack to be done with this.
pub(super) struct PartingAck {
    pub(super) flow: Flow,
    pub(super) header: Header,
}

impl PartingAck {
    /// Tells whether there was room for it.
    #[inline]
    pub(super) fn send(&self, qp: &Setup, bh: &Bh) -> bool {
        let Self { flow, header } = self;
        let Some(mut batch) = Batch::routed(&qp.device.namespace, flow, bh) else {
            let witness = Witness::of_header(flow, header, 0);
            qp.discard(Counter::NoRoute, 1, &witness, bh);
            return true;
        };
        if push(&mut batch, &Frame::new(header, 0), |_| Ok(())).is_err() {
            qp.note(Counter::SendNoMemory, bh);
            return false;
        }
        account(qp, flow, &mut batch, Batch::send, bh)
    }
}
