// SPDX-License-Identifier: GPL-2.0

//! Where a packet came in.

use crate::{skb::Skb, NetDevice};
use core::ptr::NonNull;
use kernel::prelude::*;

const ETHERNET_HEADER_LEN: c_int = 14;
const ETHERNET_SOURCE_OFFSET: usize = 6;

/// Where datagrams came in. The indices are those of the listener's namespace.
///
/// Traffic from this host to one of its own addresses passes through the loopback device, but
/// counts as coming in by the device that has the address.
#[derive(Clone, Copy)]
pub struct Ingress {
    /// The device that the IP layer received them from, which may be a VLAN device.
    pub ifindex: u32,
    /// The device underneath all VLANs, or `ifindex` if that is in another namespace.
    pub real_ifindex: u32,
    /// The ID of the VLAN device, if `ifindex` is one.
    pub vlan_id: Option<u16>,
    /// The sender of the Ethernet frame, if there was one.
    pub source_mac: Option<[u8; 6]>,
}

impl Ingress {
    /// Describes an arrival by `device`, with no Ethernet frame.
    #[inline]
    pub fn by(device: &NetDevice) -> Self {
        let vlan_id = device.vlan_id();
        let real = vlan_id
            .map(|_| device.real_device())
            .filter(|real| real.namespace() == device.namespace());
        Self {
            ifindex: device.ifindex(),
            real_ifindex: real.unwrap_or(device).ifindex(),
            vlan_id,
            source_mac: None,
        }
    }

    /// Describes the arrival of a packet. Returns `None` if the device has just gone.
    ///
    /// # Safety
    ///
    /// The IP layer must be delivering `skb` locally, under the RCU read lock.
    #[inline]
    pub(crate) unsafe fn of(skb: &Skb) -> Option<Self> {
        // SAFETY: Such a packet has a device, a route, an IP header and the IP layer's control
        // block, and RCU protects the devices.
        unsafe {
            let carrier = *skb.device();
            let mut device = carrier;
            let flags = (&raw const (*carrier).flags).read_volatile();
            // The loopback device and a VRF stand in for the device that was meant.
            if flags & (sys::IFF_LOOPBACK | sys::IFF_MASTER) != 0 {
                let ifindex = match Interfaces::of(skb) {
                    Interfaces { routed, slave: 0 } => routed,
                    Interfaces { slave, .. } => slave,
                };
                let net = sys::rxe_shim_dev_net(carrier);
                device = NonNull::new(sys::dev_get_by_index_rcu(net, ifindex))?.as_ptr();
            }
            let is_ethernet = u32::from((*carrier).type_) == sys::ARPHRD_ETHER;
            Some(Self {
                source_mac: if is_ethernet { source_mac(skb) } else { None },
                ..Self::by(NetDevice::from_raw(device))
            })
        }
    }
}

/// The device indices that sockets are matched against.
pub(crate) struct Interfaces {
    pub(crate) routed: c_int,
    /// The member of a VRF that the packet came in by, or zero.
    pub(crate) slave: c_int,
}

impl Interfaces {
    /// # Safety
    ///
    /// As for [`Ingress::of`].
    pub(crate) unsafe fn of(skb: &Skb) -> Self {
        let raw = skb.as_raw();
        // SAFETY: The packet has an IP header, and the route and control block of that version.
        let (routed, slave) = unsafe {
            let ip = skb
                .data()
                .offset(sys::rxe_shim_skb_network_offset(raw) as isize);
            if *ip >> 4 == 6 {
                (sys::rxe_shim_inet6_iif(raw), sys::rxe_shim_inet6_sdif(raw))
            } else {
                (sys::rxe_shim_inet_iif(raw), sys::rxe_shim_inet_sdif(raw))
            }
        };
        Self { routed, slave }
    }
}

/// Reads the source of the Ethernet header, which a copy of our own multicast does not have.
///
/// # Safety
///
/// The network header of `skb` must be set.
#[inline]
unsafe fn source_mac(skb: &Skb) -> Option<[u8; 6]> {
    let raw = skb.as_raw();
    // SAFETY: What lies between the MAC header and the network header is in the linear part.
    unsafe {
        if !sys::rxe_shim_skb_mac_header_was_set(raw) {
            return None;
        }
        let mac = sys::rxe_shim_skb_mac_offset(raw);
        let len = sys::rxe_shim_skb_network_offset(raw).wrapping_sub(mac);
        (len >= ETHERNET_HEADER_LEN).then(|| {
            let header = skb.data().offset(mac as isize);
            header.add(ETHERNET_SOURCE_OFFSET).cast::<[u8; 6]>().read()
        })
    }
}
