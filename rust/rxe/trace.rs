// SPDX-License-Identifier: GPL-2.0

//! What the tracepoints show.
//!
//! The data path has only the branches. Packets are read back from the batch that they travel in,
//! so there is one branch for a batch, whichever way it was built.

use crate::{
    counters::Counter,
    device::Device,
    qp::{find_state, Setup},
};
use core::net::IpAddr;
use net::{Batch, Datagrams, Flow};
use rdma::{
    work::{Completion, Retired},
    Gid,
};
use roce::{
    wire::{Frame, Glimpse, Header},
    Reason, State, Transport,
};
use rxe_trace::{Event, Packet};

fn packet([from, to]: [IpAddr; 2], ifindex: u32, glimpse: Glimpse, length: usize) -> Packet {
    Packet {
        source: Gid::from(from).0,
        destination: Gid::from(to).0,
        ifindex,
        qpn: glimpse.destination.get(),
        psn: glimpse.psn.get(),
        length: length as u32,
        opcode: glimpse.opcode,
        nak: glimpse.nak,
        ack_request: glimpse.ack_request,
    }
}

#[cold]
#[inline(never)]
fn in_run(run: &Datagrams, n: usize) -> Packet {
    let ends = [run.source(), run.destination()];
    let glimpse = run.peek(n).map_or(Glimpse::UNREADABLE, Glimpse::of);
    packet(ends, run.ingress().ifindex, glimpse, run.payload_len(n))
}

fn along(flow: &Flow, glimpse: Glimpse, length: usize) -> Packet {
    let ends = [flow.source, flow.destination];
    packet(ends, flow.ifindex, glimpse, length)
}

#[cold]
#[inline(never)]
fn in_batch(flow: &Flow, batch: &Batch<'_>, n: usize) -> Packet {
    match batch.peek(n) {
        Some((start, length)) => along(flow, Glimpse::of(start), length),
        None => along(flow, Glimpse::UNREADABLE, 0),
    }
}

#[cold]
#[inline(never)]
fn unbuilt(flow: &Flow, header: Header, length: u32) -> Packet {
    let frame = Frame::new(&header, length);
    along(flow, frame.glimpse(), frame.size())
}

/// The first of some packets that may be dropped. It is empty unless drops are being traced.
pub(crate) struct Witness(Option<Packet>);

impl Witness {
    #[inline(always)]
    fn new(packet: impl FnOnce() -> Packet) -> Self {
        Self(Event::Drop.is_on().then(packet))
    }

    #[inline]
    pub(crate) fn of_run(run: &Datagrams) -> Self {
        Self::new(|| in_run(run, 0))
    }

    #[inline]
    pub(crate) fn of_batch(flow: &Flow, batch: &Batch<'_>) -> Self {
        Self::new(|| in_batch(flow, batch, 0))
    }

    /// For a packet with `length` bytes of payload that is in no buffer.
    #[inline]
    pub(crate) fn of_header(flow: &Flow, header: &Header, length: u32) -> Self {
        Self::new(|| unbuilt(flow, *header, length))
    }

    pub(crate) fn dropped(&self, device: Option<&Device>, cause: Counter, packets: usize) {
        if let Some(first) = &self.0 {
            let handle = device.map(|device| &device.handle);
            rxe_trace::drop(handle, first, cause.name(), packets as u32);
        }
    }
}

#[inline]
pub(crate) fn sending(device: &Device, flow: &Flow, batch: &Batch<'_>) {
    if Event::Send.is_on() {
        (0..batch.len()).for_each(|n| rxe_trace::send(&device.handle, &in_batch(flow, batch, n)));
    }
}

#[inline]
pub(crate) fn arrived(device: &Device, run: &Datagrams) {
    if Event::Receive.is_on() {
        (0..run.len()).for_each(|n| rxe_trace::receive(&device.handle, &in_run(run, n)));
    }
}

/// A packet goes straight from one queue pair of `device` to another.
#[inline]
pub(crate) fn handing_over(device: &Device, flow: &Flow, header: &Header, length: u32) {
    if Event::Send.is_on() {
        rxe_trace::send(&device.handle, &unbuilt(flow, *header, length));
    }
    if Event::Receive.is_on() {
        rxe_trace::receive(&device.handle, &unbuilt(flow, *header, length));
    }
}

#[inline]
pub(crate) fn counted(qp: &Setup, counter: Counter) {
    if Event::QpCount.is_on() {
        rxe_trace::qp_count(&qp.device.handle, qp.identity.qpn.get(), counter.name());
    }
}

/// `transport` has left the state whose number is `old`.
#[inline]
pub(crate) fn changed_state(qp: &Setup, old: u32, transport: &Transport) {
    if Event::QpState.is_on() {
        let reason = match (transport.state(), transport.last_error()) {
            (State::Sqe | State::Error, Some((_, reason))) => reason,
            _ => Reason::Requested,
        };
        let from = find_state(|state| state as u32 == old);
        let to = find_state(|state| state == transport.state());
        let qpn = qp.identity.qpn.get();
        rxe_trace::qp_state(&qp.device.handle, qpn, from, to, reason.name());
    }
}

#[inline]
pub(crate) fn completing(device: &Device, request: &Retired, completion: &Completion) {
    if Event::Completion.is_on() {
        rxe_trace::completion(&device.handle, request.id(), *completion);
    }
}
