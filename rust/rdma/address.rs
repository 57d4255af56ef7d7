// SPDX-License-Identifier: GPL-2.0

//! GIDs and address vectors.

use crate::device::PORT;
use core::net::{IpAddr, Ipv6Addr};
use kernel::{prelude::*, sync::rcu};
use kext::netdev::{NamespaceId, NetDevice};

/// The address of a port or of a multicast group: an IPv6 or IPv4-mapped address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    pub(crate) fn from_raw(raw: &sys::ib_gid) -> Self {
        // SAFETY: Both members of the union are sixteen plain bytes.
        Self(unsafe { raw.raw })
    }

    /// Returns the address that IP headers carry.
    #[inline]
    pub fn to_ip(self) -> IpAddr {
        Ipv6Addr::from(self.0).to_canonical()
    }
}

impl From<IpAddr> for Gid {
    #[inline]
    fn from(address: IpAddr) -> Self {
        Self(match address {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => address.octets(),
        })
    }
}

/// The path of an address handle or of a connected queue pair.
///
/// It keeps nothing alive. The source was in the GID table when the path was given; the
/// destination is whatever the caller said, and may be of the other IP version.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct AddressVector {
    /// The local address.
    pub source: Gid,
    /// The remote address or multicast group.
    pub destination: Gid,
    /// The index of `source` in the GID table.
    pub source_index: u8,
    /// The network device that has `source`: the link's own, or one stacked on it.
    pub egress_ifindex: u32,
    /// The VLAN of that device.
    pub vlan_id: Option<u16>,
    /// The namespace of that device, which need not be the link's.
    pub namespace: NamespaceId,
    /// The TTL or hop limit.
    pub hop_limit: u8,
    /// The TOS or traffic class.
    pub traffic_class: u8,
    /// The flow label, of 20 bits.
    pub flow_label: u32,
    /// The service level.
    pub service_level: u8,
    /// The next hop's MAC address, if somebody has resolved it.
    pub destination_mac: [u8; 6],
}

impl AddressVector {
    const FLOW_LABEL_MASK: u32 = 0xf_ffff;

    /// # Safety
    ///
    /// `attr` must have come from the core, which holds a reference to its `sgid_attr`.
    pub(crate) unsafe fn from_raw(attr: &sys::rdma_ah_attr) -> Result<Self> {
        let route = &attr.grh;
        let source = route.sgid_attr;
        if source.is_null() || attr.type_ != sys::RDMA_AH_ATTR_TYPE_ROCE {
            return Err(EINVAL);
        }

        let _rcu = rcu::read_lock();
        // SAFETY: The entry is alive. Only its `ndev` changes, to null when it is deleted.
        let (gid, netdev) = unsafe { ((*source).gid, (&raw const (*source).ndev).read_volatile()) };
        if netdev.is_null() {
            return Err(ENODEV);
        }
        // SAFETY: A deleted entry keeps its reference to the device for a grace period.
        let netdev = unsafe { NetDevice::from_raw(netdev) };

        Ok(Self {
            source: Gid::from_raw(&gid),
            destination: Gid::from_raw(&route.dgid),
            source_index: route.sgid_index,
            egress_ifindex: netdev.ifindex(),
            vlan_id: netdev.vlan_id(),
            namespace: netdev.namespace(),
            hop_limit: route.hop_limit,
            traffic_class: route.traffic_class,
            flow_label: route.flow_label & Self::FLOW_LABEL_MASK,
            service_level: attr.sl,
            // SAFETY: The type has been checked to be RoCE.
            destination_mac: unsafe { attr.__bindgen_anon_1.roce.dmac },
        })
    }

    pub(crate) fn to_raw(self) -> sys::rdma_ah_attr {
        let mut attr = sys::rdma_ah_attr {
            type_: sys::RDMA_AH_ATTR_TYPE_ROCE,
            ah_flags: sys::IB_AH_GRH as u8,
            port_num: PORT,
            sl: self.service_level,
            ..Default::default()
        };
        attr.grh.dgid.raw = self.destination.0;
        attr.grh.sgid_index = self.source_index;
        attr.grh.hop_limit = self.hop_limit;
        attr.grh.traffic_class = self.traffic_class;
        attr.grh.flow_label = self.flow_label;
        attr.__bindgen_anon_1.roce.dmac = self.destination_mac;
        attr
    }

    /// Returns the UDP source port that the core prescribes for a connection along this path.
    pub fn udp_source_port(&self, local_qpn: u32, remote_qpn: u32) -> u16 {
        // SAFETY: The function only computes.
        unsafe { sys::rxe_shim_rdma_get_udp_sport(self.flow_label, local_qpn, remote_qpn) }
    }
}
