// SPDX-License-Identifier: GPL-2.0

//! From the UDP port to the inbox of a queue pair.
//!
//! Nothing here is believed: it only sorts packets by the number that they name. The queue pair
//! checks each one whole.

use crate::{
    counters::Counter,
    device::Device,
    qp::{Caller, Qp},
};
use kernel::prelude::*;
use kext::{Bh, Reservation, Table};
use net::Datagrams;
use roce::{wire, Qpn};

/// The devices of one namespace, by the index of their network device.
pub(crate) struct Ingress(Table<Device>);

impl Ingress {
    pub(crate) fn new() -> Result<Self> {
        Table::new(0..=u32::MAX).map(Self)
    }

    /// Makes room for a device on the network device `ifindex`, which can have only one.
    pub(crate) fn reserve(&self, ifindex: u32) -> Result<Reservation<Device>> {
        let place = self.0.reserve_at(ifindex, GFP_KERNEL);
        place.map_err(|error| if error == EBUSY { EEXIST } else { error })
    }
}

impl net::Receiver for Ingress {
    fn receive(&self, datagrams: Datagrams, bh: &Bh) {
        if let Some(device) = self.0.get(datagrams.ingress().real_ifindex, bh) {
            dispatch(&device, datagrams, Caller::Network, bh);
        }
    }
}

/// Hands each run of `datagrams` to its queue pair.
pub(crate) fn dispatch(device: &Device, mut datagrams: Datagrams, caller: Caller, bh: &Bh) {
    if datagrams.is_batch() {
        device.counters.add(Counter::ReceivedBatches, 1, bh);
    }
    // Our own batches have one destination, but GRO merges whatever shares a UDP port.
    loop {
        let destination = |n| datagrams.peek(n).map(|bth| wire::destination(&bth));
        let qpn = destination(0);
        let Some(len) = (1..datagrams.len()).find(|&n| destination(n) != qpn) else {
            return deliver(device, qpn, datagrams, caller, bh);
        };
        match datagrams.split_front(len) {
            Some(run) => deliver(device, qpn, run, caller, bh),
            None => device.counters.add(Counter::Overrun, len, bh),
        }
    }
}

fn deliver(device: &Device, qpn: Option<Qpn>, run: Datagrams, caller: Caller, bh: &Bh) {
    let len = run.len();
    let drop_as = |counter| device.counters.add(counter, len, bh);
    let Some(qpn) = qpn else {
        return drop_as(Counter::Malformed);
    };

    if qpn == Qpn::MULTICAST {
        return deliver_to_group(device, run, caller, bh);
    }

    // A frame of one VLAN does not reach the addresses of another.
    let is_ours = caller == Caller::Loopback
        || (device.handle).has_gid_on(run.destination().into(), run.ingress().ifindex);
    match device.qps.get(qpn.get(), bh) {
        Some(_) if !is_ours => drop_as(Counter::WrongAddress),
        Some(qp) => Qp::offer(qp, run, caller, bh),
        None => drop_as(Counter::NoQp),
    }
}

/// Not inlined, so that other packets do not pay for its frame.
#[inline(never)]
fn deliver_to_group(device: &Device, run: Datagrams, caller: Caller, bh: &Bh) {
    let len = run.len();
    let drop_as = |counter| device.counters.add(counter, len, bh);
    let members = device.groups.members(run.destination().into(), bh);
    let mut qps = members.filter_map(|member| device.qps.get(member.get(), bh));
    let Some(first) = qps.next() else {
        return drop_as(Counter::NoQp);
    };
    for qp in qps {
        match run.try_clone() {
            Some(copy) => Qp::offer(qp, copy, caller, bh),
            None => drop_as(Counter::Overrun),
        }
    }
    Qp::offer(first, run, caller, bh);
}
