// SPDX-License-Identifier: GPL-2.0

//! Packets on their way out: built in place, and sent in batches.

use super::{
    host::{Host, Piece},
    packet::{account, push, PartingAck},
    placement::{Traffic, BULK},
    Caller, Setup,
};
use crate::{
    counters::Counter,
    ingress, params,
    path::{Connection, Path},
    trace::Witness,
};
use kext::Bh;
use net::{Batch, Flow, Ingress, Outcome, PushError};
use roce::{
    wire::{Body, Frame, Header, Response, Service},
    Buffer, Fault, Outgoing, Psn, SendError, Sent, Sink,
};

/// What each role may send in one step, in bytes. A packet counts as at least `PACKET_COST`.
const BUDGET: u32 = 128 << 10;
const PACKET_COST: u32 = 1024;

/// The way to one destination.
struct Lane<'a> {
    flow: Flow,
    /// There is none without a route.
    batch: Option<Batch<'a>>,
    may_batch: bool,
    /// How the packets come back in, if they are for this very device.
    loopback: Option<Ingress>,
}

/// What a [`Wire`] does with the packets that it need not send itself.
pub(super) struct Duties {
    /// Whether to take data in bulk, or leave that to another CPU.
    pub(super) takes_bulk: bool,
    /// Whether to keep an acknowledgement for [`Wire::parting_ack`].
    pub(super) holds_acks: bool,
}

pub(super) struct Wire<'a> {
    setup: &'a Setup,
    /// The way of a connection. A datagram brings its own.
    connection: Option<&'a Connection>,
    bh: &'a Bh,
    lane: Option<Lane<'a>>,
    /// The PSN of the first packet in the batch.
    first: Psn,
    spent: u32,
    duties: Duties,
    ack: Option<Header>,
    traffic: Traffic,
}

impl<'a> Wire<'a> {
    #[inline]
    pub(super) fn new(
        setup: &'a Setup,
        connection: Option<&'a Connection>,
        duties: Duties,
        bh: &'a Bh,
    ) -> Self {
        Self {
            setup,
            connection,
            bh,
            lane: None,
            first: Psn::default(),
            spent: 0,
            duties,
            ack: None,
            traffic: Traffic::default(),
        }
    }

    pub(super) fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// The acknowledgement that has been held back, if any.
    #[inline]
    pub(super) fn parting_ack(&self) -> Option<PartingAck> {
        Some(PartingAck {
            header: self.ack?,
            flow: self.connection?.flow,
        })
    }

    /// Counts `packets` of `length` bytes each.
    #[inline]
    fn charge(&mut self, packets: u32, length: u32) {
        self.traffic.add(packets, length);
        let cost = length.max(PACKET_COST).saturating_mul(packets);
        self.spent = self.spent.saturating_add(cost);
    }

    /// The path that the address handle of a datagram names.
    fn datagram_path(&self, host: &Host<'_>, packet: &Outgoing) -> Option<&'a Path> {
        let Some(Buffer::Send { index, .. }) = packet.source else {
            return None;
        };
        let number = host.sends.get(index)?.wr.destination?.ah;
        let (pd, path) = self.setup.device.addresses.peek(number, self.bh)?;
        (*pd == self.setup.pd).then_some(path)
    }

    /// Makes the lane lead to the destination of `packet`.
    #[inline]
    fn steer(&mut self, host: &Host<'_>, packet: &Outgoing) -> Result<(), SendError> {
        if self.setup.identity.service != Service::Ud {
            if self.lane.is_none() {
                let Connection { path, flow } = self.connection.ok_or(SendError::BadAddress)?;
                self.open(path, flow);
            }
            return Ok(());
        }
        let path = (self.datagram_path(host, packet)).ok_or(SendError::BadAddress)?;
        let flow = path.flow(&self.setup.identity, packet.header.destination);
        if self.lane.as_ref().is_none_or(|lane| lane.flow != flow) {
            self.send_batch().map_err(SendError::Congested)?;
            self.open(path, &flow);
        }
        Ok(())
    }

    fn open(&mut self, path: &Path, flow: &Flow) {
        let device = &*self.setup.device;
        let lane = self.lane.insert(Lane {
            flow: *flow,
            batch: None,
            may_batch: params::BATCHING.get(),
            loopback: None,
        });
        if path.is_local {
            lane.batch = Batch::unrouted(&device.namespace, flow, self.bh);
            lane.loopback = Some(Ingress {
                ifindex: flow.ifindex,
                vlan_id: path.vector.vlan_id,
                ..Ingress::by(&device.netdev)
            });
        } else {
            lane.batch = Batch::routed(&device.namespace, flow, self.bh);
            // A batch needs a UDP checksum and predictable IPv4 IDs. Only a reliable connection can
            // notice a path that breaks on either, and mend it.
            lane.may_batch &= self.setup.identity.service == Service::Rc;
        }
    }

    /// Adds `packet` to the batch, or gives `None` if there is no room for it.
    #[inline]
    fn append(
        &mut self,
        host: &mut Host<'_>,
        packet: &Outgoing,
        frame: &Frame,
    ) -> Result<Option<Sent>, SendError> {
        let lane = self.lane.as_mut().ok_or(SendError::BadAddress)?;
        let Some(batch) = &mut lane.batch else {
            let witness = Witness::of_header(&lane.flow, &packet.header, packet.length);
            self.setup.discard(Counter::NoRoute, 1, &witness, self.bh);
            return Ok(Some(Sent::Leading));
        };
        let pushed = push(batch, frame, |payload| match packet.source {
            Some(source) => host.read(source, payload),
            None => Ok(()),
        });
        match pushed {
            Ok(()) if batch.len() > 1 => Ok(Some(Sent::Joined)),
            Ok(()) => {
                self.first = packet.header.psn;
                Ok(Some(Sent::Leading))
            }
            Err(PushError::NoRoom) => Ok(None),
            Err(PushError::Fill(error)) => Err(error),
        }
    }

    /// Sends the batch, or gives the PSN that it began with if the way out is full.
    fn send_batch(&mut self) -> Result<(), Psn> {
        let Some(Lane {
            flow,
            batch: Some(batch),
            loopback,
            ..
        }) = &mut self.lane
        else {
            return Ok(());
        };
        if batch.is_empty() {
            return Ok(());
        }
        let (device, bh) = (&*self.setup.device, self.bh);
        let send = |batch: &mut Batch<'a>| match loopback.and_then(|by| batch.loop_back(by)) {
            Some(datagrams) => {
                ingress::dispatch(device, datagrams, Caller::Loopback, bh);
                Outcome::Sent
            }
            None => batch.send(),
        };
        (account(self.setup, flow, batch, send, bh).then_some(())).ok_or(self.first)
    }
}

impl<'h> Sink<Host<'h>> for Wire<'_> {
    #[inline]
    fn send(&mut self, host: &mut Host<'h>, packet: &Outgoing) -> Result<Sent, SendError> {
        let is_ack = matches!(packet.header.body, Body::Response(Response::Ack { .. }));
        if self.duties.holds_acks && is_ack {
            self.ack = Some(packet.header);
            return Ok(Sent::Leading);
        }
        if !self.duties.takes_bulk && packet.length >= BULK {
            return Err(SendError::Yield);
        }
        self.steer(host, packet)?;
        let lane = self.lane.as_ref().ok_or(SendError::BadAddress)?;
        let alone = packet.alone || !lane.may_batch;
        let frame = Frame::new(&packet.header, packet.length);

        // The budget ends between two batches, so that it cuts none short.
        let joins = |batch: &Batch<'_>| !batch.is_empty() && batch.accepts(frame.size());
        let mut sent = None;
        if !alone && lane.batch.as_ref().is_some_and(joins) {
            sent = self.append(host, packet, &frame)?;
        }
        if sent.is_none() {
            self.send_batch().map_err(SendError::Congested)?;
            if self.spent >= BUDGET {
                return Err(SendError::Yield);
            }
            sent = self.append(host, packet, &frame)?;
        }
        // Not even an empty batch has room when memory is short.
        let Some(sent) = sent else {
            self.setup.note(Counter::SendNoMemory, self.bh);
            return Err(SendError::Congested(packet.header.psn));
        };

        self.charge(1, packet.length);
        if alone {
            self.send_batch().map_err(SendError::Congested)?;
        }
        Ok(sent)
    }

    /// Takes the packets that lie in the first piece of memory, so that they share its checks.
    #[inline]
    fn extend(&mut self, host: &mut Host<'h>, packet: &Outgoing, limit: u32) -> u32 {
        let batch = self.lane.as_mut().and_then(|lane| lane.batch.as_mut());
        let (Some(batch), Some(source), 1..) = (batch, packet.source, limit) else {
            return 0;
        };
        let mut frame = Frame::new(&packet.header, packet.length);
        let limit = limit.min(batch.room() as u32);
        let (rest, length) = (source.after(packet.length), packet.length);
        let mut taken = 0;
        // A packet that fails here is offered again by itself, and then the fault is reported.
        let _ = host.for_each_piece(rest, length.saturating_mul(limit), false, |piece, _| {
            while let (Piece::Registered(span), true) = (piece, taken < limit) {
                let offset = taken.wrapping_mul(length) as usize;
                let Ok(part) = span.slice(offset, length as usize) else {
                    break;
                };
                frame.renumber(packet.header.psn.after(taken).after(1));
                if push(batch, &frame, |to| part.read(to).map_err(|_| Fault::Denied)).is_err() {
                    break;
                }
                taken = taken.wrapping_add(1);
            }
            Err(Fault::Pending)
        });
        self.charge(taken, length);
        taken
    }

    #[inline]
    fn flush(&mut self) -> Result<(), Psn> {
        self.spent = 0;
        self.send_batch()
    }
}
