// SPDX-License-Identifier: GPL-2.0

//! IP addresses as C has them.

use core::net::{Ipv4Addr, Ipv6Addr};

#[inline]
pub(crate) fn be32(address: Ipv4Addr) -> u32 {
    u32::from_ne_bytes(address.octets())
}

#[inline]
pub(crate) fn in6_addr(address: Ipv6Addr) -> sys::in6_addr {
    let mut raw = sys::in6_addr::default();
    raw.in6_u.u6_addr8 = address.octets();
    raw
}
