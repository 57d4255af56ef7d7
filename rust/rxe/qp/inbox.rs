// SPDX-License-Identifier: GPL-2.0

//! Packets on their way in: checked one by one, and given to the transport.

use super::{
    host::{Host, Piece},
    packet::KernelCrc,
    placement::Traffic,
};
use crate::{
    counters::Counter,
    params,
    path::{Path, ECN_CONGESTED, ECN_MASK},
    trace::Witness,
};
use net::{DatagramQueue, Datagrams, Scratch};
use rdma::work::{Network, Origin};
use roce::{
    wire::{self, Service, GRH_LEN},
    Buffer, Discard, Fault, Nanos, Payload, Qpn, Rejected, Transport,
};

/// How many packets one step takes, rounded up to whole batches.
const BUDGET: u32 = 64;

const IPV4_HEADER_LEN: usize = 20;
const MAD_BASE_VERSION: u8 = 1;

/// RoCEv2 reports the kind of a datagram's route header in the service level of its completion.
const SL_IPV4: u8 = 2;
const SL_IPV6: u8 = 3;

#[derive(Default)]
pub(super) struct Inbox {
    /// Packets of which the first could not be taken yet.
    stalled: Option<Datagrams>,
}

impl Inbox {
    pub(super) fn is_stalled(&self) -> bool {
        self.stalled.is_some()
    }

    /// Gives `transport` what has arrived, in order. A connection takes only what came along `path`.
    #[inline]
    pub(super) fn drain(
        &mut self,
        arrivals: &DatagramQueue,
        transport: &mut Transport,
        host: &mut Host<'_>,
        path: Option<&Path>,
        now: Nanos,
    ) -> Traffic {
        let mut taken = Traffic::default();
        while let Some(mut run) = self.stalled.take().or_else(|| arrivals.pop(host.bh)) {
            taken.add(run.len() as u32, run.segment_len() as u32);
            match admit(&run, host, path) {
                Ok(()) => take(&mut run, transport, host, path, now),
                Err(cause) => {
                    host.setup.discard_run(cause, &run, host.bh);
                    continue;
                }
            }
            if !run.is_empty() {
                self.stalled = Some(run);
                break;
            }
            if taken.packets >= BUDGET {
                break;
            }
        }
        taken
    }
}

/// Checks the addresses of `run`, and notes them if a completion has to tell them.
#[inline]
fn admit(run: &Datagrams, host: &mut Host<'_>, path: Option<&Path>) -> Result<(), Counter> {
    if host.setup.identity.service != Service::Ud {
        let vector = &path.ok_or(Counter::WrongState)?.vector;
        if vector.source != run.destination().into() {
            return Err(Counter::WrongGid);
        }
        let is_from_peer = vector.destination == run.source().into();
        return is_from_peer.then_some(()).ok_or(Counter::WrongPeer);
    }

    let (network, sl) = if run.source().is_ipv4() {
        (Network::Ipv4, SL_IPV4)
    } else {
        (Network::Ipv6, SL_IPV6)
    };
    host.origin = Some(Origin {
        src_qp: 0,
        sl,
        network,
        vlan: run.ingress().vlan_id,
        smac: run.ingress().source_mac,
    });
    Ok(())
}

/// Takes packets off the front of `run`, until it is empty or one has to wait.
#[inline]
fn take(
    run: &mut Datagrams,
    transport: &mut Transport,
    host: &mut Host<'_>,
    path: Option<&Path>,
    now: Nanos,
) {
    let device = &*host.setup.device;
    let mut scratch = Scratch::new(&device.namespace, host.bh);
    let is_lossy =
        transport.identity().service == Service::Rc && path.is_some_and(|path| path.is_local);
    let loss = if is_lossy {
        params::LOOPBACK_LOSS.get()
    } else {
        0
    };
    let (mut packets, mut bytes) = (0usize, 0usize);

    while !run.is_empty() {
        if loss > 0 && u32::from_ne_bytes(kext::random_bytes()) % 1_000_000 < loss {
            discard_front(run, Counter::LoopbackLost, host);
            run.pop_front();
            continue;
        }
        let mut result = take_front(run, &mut scratch, transport, host, now);
        // GRO does not say whether the IPv4 IDs of what it merged were rising or fixed.
        if result == Err(Discard::BadIcrc.into()) && run.set_fixed_ids(true) {
            result = take_front(run, &mut scratch, transport, host, now);
            run.set_fixed_ids(false);
        }
        match result {
            Ok(size) => {
                packets = packets.wrapping_add(1);
                bytes = bytes.wrapping_add(size);
            }
            Err(Rejected::Dropped(reason)) => discard_front(run, reason.into(), host),
            Err(Rejected::Later) => break,
        }
        run.pop_front();
    }
    device.counters.received(packets, bytes, host.bh);
}

#[inline]
fn discard_front(run: &Datagrams, cause: Counter, host: &Host<'_>) {
    (host.setup).discard(cause, 1, &Witness::of_run(run), host.bh);
}

/// Gives `transport` the first packet of `run`, and returns its size from the IP header on.
#[inline]
fn take_front(
    run: &Datagrams,
    scratch: &mut Scratch<'_>,
    transport: &mut Transport,
    host: &mut Host<'_>,
    now: Nanos,
) -> Result<usize, Rejected> {
    let datagram = run.front(scratch).ok_or(Discard::Malformed)?;
    let network = datagram.headers;
    let (header, bytes) = wire::decode::<KernelCrc>(network, datagram.payload)?;
    // The core logs an error for each such MAD, with no limit to the rate.
    if header.destination == Qpn::GSI && bytes.first() != Some(&MAD_BASE_VERSION) {
        return Err(Discard::Malformed.into());
    }
    transport.receive(now, host, &header, &mut Arrived { network, bytes })?;
    if run.traffic_class() & ECN_MASK == ECN_CONGESTED {
        transport.marked(now, &header);
    }
    Ok(network.len().wrapping_add(datagram.payload.len()))
}

/// The payload of a packet whose ICRC is good.
struct Arrived<'a> {
    network: &'a [u8],
    bytes: &'a [u8],
}

impl<'h> Payload<Host<'h>> for Arrived<'_> {
    #[inline]
    fn length(&self) -> u32 {
        self.bytes.len() as u32
    }

    #[inline]
    fn place(&mut self, host: &mut Host<'h>, to: Buffer, ends_message: bool) -> Result<(), Fault> {
        host.place(to, Piece::Private(self.bytes), ends_message)
    }

    /// The IPv6 header, or zeros and then the IPv4 header.
    fn route_header(&self) -> [u8; GRH_LEN] {
        let mut header = [0; GRH_LEN];
        let start = match self.network.first() {
            Some(first) if first >> 4 == 4 => &mut header[GRH_LEN - IPV4_HEADER_LEN..],
            _ => &mut header[..],
        };
        start
            .iter_mut()
            .zip(self.network)
            .for_each(|(to, from)| *to = *from);
        header
    }
}
