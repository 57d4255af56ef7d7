// SPDX-License-Identifier: GPL-2.0

//! Putting one packet into a batch, and a batch on its way.

use crate::{counters::Counter, device::Device};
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
    device: &Device,
    batch: &mut Batch<'a>,
    send: impl FnOnce(&mut Batch<'a>) -> Outcome,
    bh: &Bh,
) -> bool {
    let (packets, bytes) = (batch.len(), batch.wire_len());
    let outcome = send(batch);
    match outcome {
        Outcome::Sent => {
            device.counters.sent(packets, bytes, bh);
            if packets > 1 {
                device.counters.add(Counter::SentBatches, 1, bh);
            }
        }
        Outcome::Lost => device.counters.add(Counter::SendError, packets, bh),
        Outcome::Congested => device.counters.add(Counter::SendCongested, 1, bh),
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
    pub(super) fn send(&self, device: &Device, bh: &Bh) -> bool {
        let Some(mut batch) = Batch::routed(&device.namespace, &self.flow, bh) else {
            device.counters.add(Counter::SendError, 1, bh);
            return true;
        };
        let frame = Frame::new(&self.header, 0);
        push(&mut batch, &frame, |_| Ok(())).is_ok() && account(device, &mut batch, Batch::send, bh)
    }
}
