// SPDX-License-Identifier: GPL-2.0

//! Paths, as consumers describe them and as messages carry them.

use crate::{
    time,
    wire::{Lap, Path, Req},
};

/// A global identifier of a port.
pub type Gid = [u8; 16];

/// Stands for a LID that the sender cannot know, because a router lies in between.
const PERMISSIVE_LID: u16 = 0xffff;

/// An Omni-Path LID from here on does not fit a message, and travels inside the GID.
const FIRST_EXTENDED_LID: u32 = 0xc000;
const OPA_OUI: [u8; 3] = [0x00, 0x06, 0x6a];

/// Returns whether a GID carries an Omni-Path LID.
pub fn is_opa_gid(gid: &Gid) -> bool {
    matches!(*gid, [.., a, b, c, _, _, _, _, _] if [a, b, c] == OPA_OUI)
}

fn opa_lid(gid: &Gid) -> u32 {
    u128::from_be_bytes(*gid) as u32
}

fn opa_gid(gid: &Gid, lid: u32) -> Gid {
    let [a, b, c] = OPA_OUI;
    let interface = u64::from_be_bytes([a, b, c, 0, 0, 0, 0, 0]) | u64::from(lid);
    ((u128::from_be_bytes(*gid) >> 64 << 64) | u128::from(interface)).to_be_bytes()
}

/// The kind of network that a path crosses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Fabric {
    /// InfiniBand.
    #[default]
    InfiniBand,
    /// Omni-Path.
    OmniPath,
    /// RoCE directly on Ethernet.
    RoceV1,
    /// RoCE on UDP.
    RoceV2,
}

impl Fabric {
    /// Returns whether this is either version of RoCE.
    pub fn is_roce(self) -> bool {
        matches!(self, Self::RoceV1 | Self::RoceV2)
    }
}

/// A path from here to the peer.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are those of a PathRecord")]
pub struct PathRecord {
    pub fabric: Fabric,
    pub source_gid: Gid,
    pub destination_gid: Gid,
    pub source_lid: u32,
    pub destination_lid: u32,
    pub flow_label: u32,
    pub hop_limit: u8,
    pub traffic_class: u8,
    pub service_level: u8,
    pub rate: u8,
    pub mtu: u8,
    pub pkey: u16,
    pub life_time: u8,
}

/// How a message arrived.
#[derive(Clone, Copy, Default)]
pub struct Origin {
    /// The kind of port, or for RoCE the kind of packet.
    pub fabric: Fabric,
    /// The LID of the sender, or of the last router.
    pub lid: u32,
    /// The low bits of the LID to which it was sent.
    pub path_bits: u8,
    /// The service level on the last link.
    pub service_level: u8,
    /// The hop limit for an answer, or zero if that needs no global route header.
    pub hop_limit: u8,
}

impl PathRecord {
    /// Describes the path in a REQ. Beyond a router the peer reaches us at `return_lid`.
    pub(crate) fn offer(&self, ack_delay: u8, return_lid: Option<u16>) -> Path {
        let mut path = Path {
            local_lid: self.source_lid as u16,
            remote_lid: self.destination_lid as u16,
            local_gid: self.source_gid,
            remote_gid: self.destination_gid,
            flow_label: self.flow_label,
            rate: self.rate,
            traffic_class: self.traffic_class,
            hop_limit: self.hop_limit,
            service_level: self.service_level,
            subnet_local: self.hop_limit <= 1,
            ack_timeout: time::ack_timeout(self.life_time, ack_delay),
        };
        let highest_lid = self.source_lid.max(self.destination_lid);
        if self.fabric == Fabric::OmniPath && highest_lid >= FIRST_EXTENDED_LID {
            path.local_gid = opa_gid(&self.source_gid, self.source_lid);
            path.remote_gid = opa_gid(&self.destination_gid, self.destination_lid);
            (path.local_lid, path.remote_lid) = (0, 0);
        }
        if !path.subnet_local {
            path.local_lid = return_lid.unwrap_or(PERMISSIVE_LID);
            path.remote_lid = PERMISSIVE_LID;
        }
        path
    }

    /// Turns round a path that the peer has described.
    fn reverse(path: &Path, pkey: u16, mtu: u8, origin: &Origin) -> Self {
        let mut record = Self {
            fabric: origin.fabric,
            source_gid: path.remote_gid,
            destination_gid: path.local_gid,
            source_lid: path.remote_lid.into(),
            destination_lid: path.local_lid.into(),
            flow_label: path.flow_label,
            hop_limit: path.hop_limit,
            traffic_class: path.traffic_class,
            service_level: path.service_level,
            rate: path.rate,
            mtu,
            pkey,
            life_time: path.ack_timeout.saturating_sub(1),
        };
        if origin.fabric.is_roce() {
            return record;
        }
        if !path.subnet_local && path.local_lid == PERMISSIVE_LID {
            record.destination_lid = origin.lid;
            record.service_level = origin.service_level;
        }
        if !path.subnet_local && path.remote_lid == PERMISSIVE_LID {
            record.source_lid = origin.path_bits.into();
        }
        if origin.fabric == Fabric::OmniPath && is_opa_gid(&path.local_gid) {
            record.source_lid = opa_lid(&path.remote_gid);
            record.destination_lid = opa_lid(&path.local_gid);
        } else {
            record.fabric = Fabric::InfiniBand;
        }
        record
    }

    /// Returns the way back along the primary path of a REQ.
    pub fn primary_of(req: &Req, origin: &Origin) -> Self {
        let mut record = Self::reverse(&req.primary, req.pkey, req.mtu, origin);
        record.hop_limit = origin.hop_limit;
        if record.fabric == Fabric::InfiniBand {
            record.destination_lid = origin.lid;
        }
        record
    }

    /// Returns the way back along the alternate path of a REQ, if it has one.
    pub fn alternate_of(req: &Req, origin: &Origin) -> Option<Self> {
        let path = &req.alternate;
        (path.local_lid != 0 || is_opa_gid(&path.local_gid))
            .then(|| Self::reverse(path, req.pkey, req.mtu, origin))
    }

    /// Returns the way back along the path that a LAP proposes as the alternate to this one.
    pub fn proposed_by(&self, lap: &Lap, origin: &Origin) -> Self {
        let path = Path {
            local_lid: lap.local_lid,
            remote_lid: lap.remote_lid,
            local_gid: lap.local_gid,
            remote_gid: lap.remote_gid,
            flow_label: lap.flow_label,
            rate: lap.rate,
            traffic_class: lap.traffic_class,
            hop_limit: lap.hop_limit,
            service_level: lap.service_level,
            subnet_local: lap.subnet_local,
            ack_timeout: lap.ack_timeout,
        };
        Self::reverse(&path, self.pkey, self.mtu, origin)
    }
}

/// A path that the host has resolved.
#[derive(Clone)]
pub struct Route<A> {
    /// Where to send.
    pub address: A,
    /// What the address was made from.
    pub path: PathRecord,
    /// The exponent of the time to wait for an acknowledgement, and to stay in timewait.
    pub ack_timeout: u8,
}

impl<A> Route<A> {
    /// Returns a route whose timeout is one round trip.
    pub fn new(address: A, path: PathRecord) -> Self {
        Self {
            address,
            path,
            ack_timeout: time::round_trip(path.life_time),
        }
    }
}

/// The routes of a connection.
#[derive(Clone)]
pub struct Routes<A> {
    /// The one in use.
    pub primary: Route<A>,
    /// The one to which the queue pair can migrate.
    pub alternate: Option<Route<A>>,
}

impl<A> From<Route<A>> for Routes<A> {
    fn from(primary: Route<A>) -> Self {
        Self {
            primary,
            alternate: None,
        }
    }
}
