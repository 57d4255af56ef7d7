// SPDX-License-Identifier: GPL-2.0

//! Two queue pairs of one device that are connected to each other.
//!
//! Whoever runs one goes into both, and each transport's packets are handed straight to the other:
//! the same headers and the same checks, but the payload moves from memory to memory, with no
//! socket buffer and no CRC. The second engine is only ever tried, so no two runners wait for each
//! other.

use super::{
    engine::{Next, Step},
    host::Host,
    visit::Visit,
    Engine, Qp, TICK,
};
use crate::{
    params,
    trace::{self, Witness},
};
use kext::Bh;
use net::Flow;
use roce::{
    wire::{self, GRH_LEN},
    Buffer, Fault, Nanos, Outgoing, Payload, Progress, Psn, Rejected, SendError, Sent, Sink,
    Transport,
};

/// How many packets' payload is copied at once.
const STRIDE: u32 = 64;
/// What one step may copy, in bytes. A packet counts as at least `PACKET_COST`.
const BUDGET: u32 = 512 << 10;
const PACKET_COST: u32 = 1024;
/// When to look again if the peer was busy. It has been told to run us both, and nearly always does.
const PATIENCE: Nanos = 1_000_000;
/// When to look again if a packet has to wait. Its receiver runs us both when it is ready, but not
/// if it is destroyed or leaves its state first, and a packet that has not left starts no timeout.
const RECHECK: Nanos = 64_000_000;

/// Runs `qp` together with its peer, if that is on the same device.
#[inline]
pub(super) fn step(qp: &Qp, engine: &mut Engine, now: Nanos, bh: &Bh) -> Option<Next> {
    let peer_qpn = engine.transport.attributes.peer;
    if !is_eligible(qp, engine) || peer_qpn == qp.setup.identity.qpn {
        return None;
    }
    let peer = qp.setup.device.qps.get(peer_qpn.get(), bh)?;
    let Some(mut visit) = Visit::try_new(&peer, 0, bh) else {
        return Some(Next {
            latest: Some(now.saturating_add(PATIENCE)),
            step: Step::None,
            ack: None,
        });
    };

    visit.is_peer = true;
    let mut outcome = None;
    if visit
        .peek()
        .is_some_and(|other| is_eligible(&peer, other) && mirrors(engine, other))
    {
        outcome = (visit.begin()).and_then(|other| exchange((qp, engine), (&peer, other), now, bh));
    }
    let is_put_off = outcome.is_some_and(|outcome| outcome.is_put_off);
    let latest = is_put_off.then(|| now.saturating_add(RECHECK));
    // Packets that reached the peer while we read its notes are for its own run to take.
    if visit.end(latest) || outcome.is_some() && !peer.arrivals.is_empty() {
        Qp::go_on::<TICK>(peer, Step::Here, bh);
    }
    Some(Next {
        step: outcome?.step,
        latest,
        ack: None,
    })
}

/// Whether `engine` is connected within its device, and has no packets to take first.
#[inline]
fn is_eligible(qp: &Qp, engine: &Engine) -> bool {
    engine.path().is_some_and(|path| path.is_local)
        && engine.transport.state().receives()
        && !engine.inbox.is_stalled()
        && qp.arrivals.is_empty()
        && !params::LOOPBACK_PACKETS.get()
}

/// Whether `other` is connected to `own` just as that is to it.
#[inline]
fn mirrors(own: &Engine, other: &Engine) -> bool {
    let (Some(out), Some(back)) = (own.path(), other.path()) else {
        return false;
    };
    let (own, other) = (&own.transport, &other.transport);
    other.attributes.peer == own.identity().qpn
        && other.attributes.mtu == own.attributes.mtu
        && out.vector.source == back.vector.destination
        && out.vector.destination == back.vector.source
}

#[derive(Clone, Copy)]
struct Outcome {
    step: Step,
    /// One end has told the other to offer a packet later.
    is_put_off: bool,
}

/// Lets the two ends speak in turns, until neither has more to say or the budget is spent.
/// Gives `None` if one of them is not connected.
fn exchange(
    own: (&Qp, &mut Engine),
    other: (&Qp, &mut Engine),
    now: Nanos,
    bh: &Bh,
) -> Option<Outcome> {
    let mut own = End::new(own, bh)?;
    let mut other = End::new(other, bh)?;
    let (mut speaker, mut listener) = (&mut own, &mut other);
    let mut spent = 0;
    let mut is_listener_done = false;
    let mut is_put_off = false;
    loop {
        let mut sink = Direct {
            flow: speaker.flow,
            to: listener,
            now,
            spent: 0,
            is_put_off: false,
        };
        let progress = speaker
            .transport
            .transmit(now, &mut speaker.host, &mut sink);
        speaker.host.domain.close();
        let has_spoken = sink.spent > 0;
        is_put_off |= sink.is_put_off;
        spent = sink.spent.max(PACKET_COST).saturating_add(spent);

        let is_done = progress == Progress::Done;
        let are_both_done = is_done && is_listener_done && !has_spoken;
        if are_both_done || spent >= BUDGET.saturating_mul(2) {
            let step = if are_both_done {
                Step::None
            } else {
                Step::Here
            };
            return Some(Outcome { step, is_put_off });
        }
        is_listener_done = is_done;
        core::mem::swap(&mut speaker, &mut listener);
    }
}

struct End<'a> {
    transport: &'a mut Transport,
    host: Host<'a>,
    flow: &'a Flow,
}

impl<'a> End<'a> {
    fn new((qp, engine): (&'a Qp, &'a mut Engine), bh: &'a Bh) -> Option<Self> {
        Some(Self {
            transport: &mut engine.transport,
            host: Host::new(&qp.setup, &mut engine.stores, bh),
            flow: &engine.connection.as_ref()?.flow,
        })
    }
}

/// The sink that is the other end.
struct Direct<'a, 'e> {
    flow: &'a Flow,
    to: &'a mut End<'e>,
    now: Nanos,
    spent: u32,
    is_put_off: bool,
}

impl<'h> Sink<Host<'h>> for Direct<'_, '_> {
    fn stride(&self) -> u32 {
        STRIDE
    }

    fn send(&mut self, host: &mut Host<'h>, packet: &Outgoing) -> Result<Sent, SendError> {
        if self.spent >= BUDGET {
            return Err(SendError::Yield);
        }
        let End {
            transport,
            host: peer,
            ..
        } = &mut *self.to;
        trace::handing_over(&peer.setup.device, self.flow, &packet.header, packet.length);
        // Either end may change a key, and then neither must have one open.
        host.domain.close();
        let mut payload = InPlace {
            host,
            packet,
            fault: None,
        };
        let result = transport.receive(self.now, peer, &packet.header, &mut payload);
        peer.domain.close();

        let packets = transport.attributes.mtu.packets(packet.length);
        let bytes = packets
            .saturating_mul(wire::MAX_OVERHEAD)
            .saturating_add(packet.length);
        let counters = &peer.setup.device.counters;
        match result {
            Ok(()) => counters.received(packets as usize, bytes as usize, peer.bh),
            Err(Rejected::Dropped(reason)) => {
                let first = Witness::of_header(self.flow, &packet.header, packet.length);
                (peer.setup).discard(reason.into(), packets as usize, &first, peer.bh);
            }
            Err(Rejected::Later) => {
                self.is_put_off = true;
                return Err(SendError::Fault(payload.fault.unwrap_or(Fault::Pending)));
            }
        }
        counters.sent(packets as usize, bytes as usize, peer.bh);
        self.spent = self.spent.saturating_add(packet.length.max(PACKET_COST));
        Ok(Sent::Leading)
    }

    fn flush(&mut self) -> Result<(), Psn> {
        Ok(())
    }
}

/// A payload that is still in the sender's memory.
struct InPlace<'a, 'h> {
    host: &'a mut Host<'h>,
    packet: &'a Outgoing,
    /// What went wrong at the sender. The receiver is only told to wait.
    fault: Option<Fault>,
}

impl<'p> Payload<Host<'p>> for InPlace<'_, '_> {
    const MAY_EXCEED_MTU: bool = true;

    fn length(&self) -> u32 {
        self.packet.length
    }

    fn place(
        &mut self,
        receiver: &mut Host<'p>,
        to: Buffer,
        ends_message: bool,
    ) -> Result<(), Fault> {
        let Outgoing {
            source: Some(source),
            length,
            ..
        } = *self.packet
        else {
            return Ok(());
        };
        let mut placed = Ok(());
        let read = self
            .host
            .for_each_piece(source, length, false, |piece, done| {
                let is_last = ends_message && done.wrapping_add(piece.len()) == length;
                placed = receiver.place(to.after(done), piece, is_last);
                placed
            });
        self.host.domain.close();
        placed?;
        self.fault = read.err();
        read.map_err(|_| Fault::Pending)
    }

    /// Only datagrams have one, and they always travel as packets.
    fn route_header(&self) -> [u8; GRH_LEN] {
        [0; GRH_LEN]
    }
}
