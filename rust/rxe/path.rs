// SPDX-License-Identifier: GPL-2.0

//! The way to a peer, as an address handle or a connection names it.

use crate::device::Device;
use kernel::prelude::*;
use net::Flow;
use rdma::AddressVector;
use roce::{wire::UDP_PORT, Qpn};

/// What a hop limit of zero stands for. No router would forward such a packet.
const DEFAULT_HOP_LIMIT: u8 = 64;

#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) vector: AddressVector,
    /// The destination is this very device, so nothing needs to leave it.
    pub(crate) is_local: bool,
}

impl Path {
    pub(crate) fn new(device: &Device, vector: AddressVector) -> Result<Self> {
        // An upper device in another namespace has a GID, and no socket of ours to answer to.
        if vector.namespace != device.namespace_id {
            return Err(EINVAL);
        }
        let is_local = device.handle.has_gid(vector.destination);
        Ok(Self { vector, is_local })
    }

    /// The IP and UDP headers for packets from the queue pair `from` to the queue pair `to`.
    pub(crate) fn flow(&self, from: Qpn, to: Qpn) -> Flow {
        let vector = &self.vector;
        Flow {
            source: vector.source.to_ip(),
            destination: vector.destination.to_ip(),
            ifindex: vector.egress_ifindex,
            source_port: vector.udp_source_port(from.get(), to.get()),
            destination_port: UDP_PORT,
            traffic_class: vector.traffic_class,
            hop_limit: match vector.hop_limit {
                0 => DEFAULT_HOP_LIMIT,
                limit => limit,
            },
            flow_label: vector.flow_label,
        }
    }
}
