// SPDX-License-Identifier: GPL-2.0

//! Route lookups.
//!
//! C header: [`include/net/dst.h`](srctree/include/net/dst.h)

use crate::{
    address::{be32, in6_addr},
    headers::UDP_PROTOCOL,
    Flow,
};
use core::{
    net::{IpAddr, Ipv4Addr},
    ptr::{self, NonNull},
};
use kernel::{error::from_err_ptr, prelude::*};

/// A reference to an output route.
///
/// It does not block the removal of a device: the stack moves such routes to a dummy device and
/// marks them obsolete.
///
/// # Invariants
///
/// We hold a reference to `dst`, and its namespace is anchored.
pub(super) struct Dst {
    dst: NonNull<sys::dst_entry>,
    cookie: u32,
}

// SAFETY: A route may be used and released by any thread.
unsafe impl Send for Dst {}

impl Dst {
    /// Looks a flow up in the routing tables and the IPsec policies.
    ///
    /// # Safety
    ///
    /// The caller must hold the RCU read lock, `net` must be live for as long as it does, and the
    /// result must be dropped while `net` is anchored.
    #[cold]
    pub(super) unsafe fn resolve(net: *mut sys::net, flow: &Flow) -> Option<Self> {
        let mut common = sys::flowi_common {
            flowic_oif: flow.ifindex as c_int,
            flowic_proto: UDP_PROTOCOL,
            ..Default::default()
        };
        let mut uli = sys::flowi_uli::default();
        uli.ports.sport = flow.source_port.to_be();
        uli.ports.dport = flow.destination_port.to_be();

        let dst = match (flow.source, flow.destination) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                // SAFETY: The caller's promise is passed on.
                common.flowic_oif = unsafe { ipv4_egress(net, common.flowic_oif, destination) }?;
                common.flowic_dscp = flow.traffic_class & !ECN_MASK;
                let mut key = sys::flowi4 {
                    __fl_common: common,
                    saddr: be32(source),
                    daddr: be32(destination),
                    uli,
                };
                // SAFETY: The namespace is live. A `struct rtable` starts with its `dst_entry`.
                unsafe { sys::ip_route_output_flow(net, &mut key, ptr::null()) }.cast()
            }
            (IpAddr::V6(source), IpAddr::V6(destination)) => {
                let mut key = sys::flowi6 {
                    __fl_common: common,
                    saddr: in6_addr(source),
                    daddr: in6_addr(destination),
                    flowlabel: flow.ipv6_flow_info().to_be(),
                    uli,
                    ..Default::default()
                };
                // SAFETY: The namespace is live.
                unsafe { sys::ip6_dst_lookup_flow(net, ptr::null(), &mut key, ptr::null()) }
            }
            _ => return None,
        };
        let dst = NonNull::new(from_err_ptr(dst).ok()?)?;
        let cookie = match flow.destination {
            IpAddr::V4(_) => 0,
            // SAFETY: This is an IPv6 route.
            IpAddr::V6(_) => unsafe { sys::rxe_shim_rt6_get_cookie(dst.as_ptr()) },
        };
        // INVARIANT: The lookup took a reference, and the caller vouches for the anchor.
        Some(Self { dst, cookie })
    }

    /// Returns whether a new lookup would give the same route.
    #[inline]
    pub(super) fn is_current(&self) -> bool {
        // SAFETY: The route and its namespace are valid by the type invariant.
        !unsafe { sys::rxe_shim_dst_check(self.as_raw(), self.cookie) }.is_null()
    }

    #[inline]
    pub(super) fn as_raw(&self) -> *mut sys::dst_entry {
        self.dst.as_ptr()
    }
}

impl Drop for Dst {
    fn drop(&mut self) {
        // SAFETY: We hold a reference, and the namespace is valid, by the type invariant.
        unsafe { sys::dst_release(self.as_raw()) }
    }
}

const ECN_MASK: u8 = 0x03;

/// Returns the device that an IPv4 lookup should be bound to, or zero for none.
///
/// A lookup bound to one device does not see the local routes of another, and would ask the wire
/// for an address of this host. IPv6 finds them by itself.
///
/// # Safety
///
/// The caller must hold the RCU read lock, and `net` must be live.
unsafe fn ipv4_egress(net: *mut sys::net, ifindex: c_int, destination: Ipv4Addr) -> Option<c_int> {
    // SAFETY: The namespace is live, and RCU protects the device.
    unsafe {
        let device = NonNull::new(sys::dev_get_by_index_rcu(net, ifindex))?.as_ptr();
        if sys::inet_addr_type_dev_table(net, device, be32(destination)) == sys::RTN_LOCAL {
            return Some(sys::rxe_shim_l3mdev_master_ifindex_rcu(device));
        }
    }
    Some(ifindex)
}
