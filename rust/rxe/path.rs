// SPDX-License-Identifier: GPL-2.0

//! The way to a peer, as an address handle or a connection names it.

use crate::device::Device;
use kernel::prelude::*;
use net::Flow;
use rdma::AddressVector;
use roce::{
    wire::{Service, UDP_PORT},
    Identity, Qpn,
};

/// What a hop limit of zero stands for. No router would forward such a packet.
const DEFAULT_HOP_LIMIT: u8 = 64;

// The ECN field of a traffic class.
pub(crate) const ECN_MASK: u8 = 0b11;
const ECN_CAPABLE: u8 = 0b10;
pub(crate) const ECN_CONGESTED: u8 = 0b11;

#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub(crate) vector: AddressVector,
    /// The destination is this very device, so nothing needs to leave it.
    pub(crate) is_local: bool,
}

/// The path of a connected queue pair, with the headers that all its packets share.
pub(crate) struct Connection {
    pub(crate) path: Path,
    pub(crate) flow: Flow,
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

    /// The IP and UDP headers for packets of the queue pair `from` to the queue pair `to`.
    pub(crate) fn flow(&self, from: &Identity, to: Qpn) -> Flow {
        let vector = &self.vector;
        Flow {
            source: vector.source.to_ip(),
            destination: vector.destination.to_ip(),
            ifindex: vector.egress_ifindex,
            source_port: vector.udp_source_port(from.qpn.get(), to.get()),
            destination_port: UDP_PORT,
            // Only a reliable connection has a window to cut when it hears of a mark.
            traffic_class: match (from.service, vector.traffic_class & ECN_MASK) {
                (Service::Rc, 0) => vector.traffic_class | ECN_CAPABLE,
                _ => vector.traffic_class,
            },
            hop_limit: match vector.hop_limit {
                0 => DEFAULT_HOP_LIMIT,
                limit => limit,
            },
            flow_label: vector.flow_label,
        }
    }
}
