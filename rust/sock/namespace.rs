// SPDX-License-Identifier: GPL-2.0

//! What a network namespace has to say about addresses and ports.

use core::{net::IpAddr, ptr};
use kernel::types::Opaque;

/// A network namespace.
///
/// # Invariants
///
/// The wrapped `struct net` has an active reference.
#[repr(transparent)]
pub struct Namespace(Opaque<sys::net>);

impl Namespace {
    /// Returns the C structure.
    pub fn as_raw(&self) -> *mut sys::net {
        self.0.get()
    }

    /// Returns a number that no other namespace has had or will have.
    pub fn cookie(&self) -> u64 {
        // SAFETY: The namespace is valid by the type invariant, and its cookie never changes.
        unsafe { (*self.as_raw()).net_cookie }
    }

    /// Returns whether the address is one of this host's.
    pub fn is_local(&self, ip: IpAddr) -> bool {
        match ip {
            IpAddr::V4(ip) => {
                let ip = u32::from_ne_bytes(ip.octets());
                // SAFETY: The namespace is valid by the type invariant.
                unsafe { sys::inet_addr_type(self.as_raw(), ip) == sys::RTN_LOCAL }
            }
            IpAddr::V6(ip) => {
                let mut raw = sys::in6_addr::default();
                raw.in6_u.u6_addr8 = ip.octets();
                // SAFETY: The namespace is valid by the type invariant, and null means any device.
                // It has a table of addresses unless IPv6 was turned off at boot.
                unsafe {
                    sys::rxe_shim_ipv6_mod_enabled()
                        && sys::ipv6_chk_addr(self.as_raw(), &raw, ptr::null(), 0) != 0
                }
            }
        }
    }

    /// Returns whether the calling task may bind the port.
    pub fn may_bind(&self, port: u16) -> bool {
        // SAFETY: The namespace is valid by the type invariant, and the capability exists.
        unsafe {
            !sys::rxe_shim_port_is_privileged(self.as_raw(), port)
                || sys::rxe_shim_net_capable(self.as_raw(), sys::CAP_NET_BIND_SERVICE as i32)
        }
    }

    /// Returns the first and the last port for sockets that name none.
    pub fn local_ports(&self) -> (u16, u16) {
        let (mut first, mut last) = (0, 0);
        // SAFETY: The namespace is valid by the type invariant, and so are the two integers.
        unsafe { sys::rxe_shim_local_port_range(self.as_raw(), &mut first, &mut last) };
        (first as u16, last as u16)
    }

    /// Returns the default of `IPV6_V6ONLY`.
    pub fn binds_ipv6_only(&self) -> bool {
        // SAFETY: The namespace is valid by the type invariant.
        unsafe { sys::rxe_shim_bindv6only(self.as_raw()) }
    }
}
