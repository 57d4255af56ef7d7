// SPDX-License-Identifier: GPL-2.0

//! From the UDP port to the inbox of a queue pair.
//!
//! Nothing here is believed: it only sorts packets by the number that they name. The queue pair
//! checks each one whole.

use crate::{
    counters::{Counter, Strays},
    device::Device,
    qp::{Caller, Qp},
    trace::{self, Witness},
};
use kernel::{prelude::*, sync::Arc};
use kext::{Bh, Reservation, Table};
use net::Datagrams;
use roce::{wire, Qpn};

/// The way into one namespace.
pub(crate) struct Ingress {
    /// By the index of their network device.
    devices: Table<Device>,
    pub(crate) strays: Arc<Strays>,
}

impl Ingress {
    pub(crate) fn new() -> Result<Self> {
        Ok(Self {
            devices: Table::new(0..=u32::MAX)?,
            strays: Strays::new()?,
        })
    }

    /// Makes room for a device on the network device `ifindex`, which can have only one.
    pub(crate) fn reserve(&self, ifindex: u32) -> Result<Reservation<Device>> {
        let place = self.devices.reserve_at(ifindex, GFP_KERNEL);
        place.map_err(|error| if error == EBUSY { EEXIST } else { error })
    }

    #[cold]
    fn discard(&self, run: Datagrams, bh: &Bh) {
        self.strays.add(run.len(), bh);
        Witness::of_run(&run).dropped(None, Counter::NoLink, run.len());
    }
}

impl net::Receiver for Ingress {
    fn receive(&self, datagrams: Datagrams, bh: &Bh) {
        match self.devices.get(datagrams.ingress().real_ifindex, bh) {
            Some(device) => dispatch(&device, datagrams, Caller::Network, bh),
            None => self.discard(datagrams, bh),
        }
    }
}

/// Hands each run of `datagrams` to its queue pair.
pub(crate) fn dispatch(device: &Device, mut datagrams: Datagrams, caller: Caller, bh: &Bh) {
    trace::arrived(device, &datagrams);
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
        let first = Witness::of_run(&datagrams);
        match datagrams.split_front(len) {
            Some(run) => deliver(device, qpn, run, caller, bh),
            None => device.discard(Counter::NoMemory, len, &first, bh),
        }
    }
}

fn deliver(device: &Device, qpn: Option<Qpn>, run: Datagrams, caller: Caller, bh: &Bh) {
    let drop_as = |cause| device.discard(cause, run.len(), &Witness::of_run(&run), bh);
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
        Some(qp) if !is_ours => {
            let cause = match device.handle.has_gid(run.destination().into()) {
                true => Counter::WrongVlan,
                false => Counter::WrongGid,
            };
            qp.setup.discard_run(cause, &run, bh);
        }
        Some(qp) => Qp::offer(qp, run, caller, bh),
        None => drop_as(Counter::NoQp),
    }
}

/// Not inlined, so that other packets do not pay for its frame.
#[inline(never)]
fn deliver_to_group(device: &Device, run: Datagrams, caller: Caller, bh: &Bh) {
    let members = device.groups.members(run.destination().into(), bh);
    let mut qps = members.filter_map(|member| device.qps.get(member.get(), bh));
    let Some(first) = qps.next() else {
        return device.discard(Counter::NoGroup, run.len(), &Witness::of_run(&run), bh);
    };
    for qp in qps {
        match run.try_clone() {
            Some(copy) => Qp::offer(qp, copy, caller, bh),
            None => qp.setup.discard_run(Counter::NoMemory, &run, bh),
        }
    }
    Qp::offer(first, run, caller, bh);
}
