// SPDX-License-Identifier: GPL-2.0

//! `sockaddr_in` and `sockaddr_in6`.

use core::net::IpAddr;
use kernel::prelude::*;
use zerocopy::byteorder::network_endian::U16;

#[derive(zerocopy_derive::FromBytes, zerocopy_derive::IntoBytes)]
#[repr(C)]
struct Raw {
    family: u16,
    port: U16,
    /// In an IPv6 address, this is the flow label.
    ipv4: [u8; 4],
    ipv6: [u8; 16],
    scope: u32,
}

const IPV4_LENGTH: usize = 16;
const IPV6_LENGTH: usize = size_of::<Raw>();
/// RFC 2133 had no scope.
const SHORT_IPV6_LENGTH: usize = 24;

/// The bytes of an address of either family.
#[derive(Default)]
#[repr(align(4))]
pub struct Sockaddr(pub [u8; IPV6_LENGTH]);

/// One end of a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Address {
    /// The host.
    pub ip: IpAddr,
    /// The port.
    pub port: u16,
    /// The index of the interface that an IPv6 address belongs to, or zero.
    pub scope: u32,
}

impl Address {
    /// Reads an address that is `length` bytes long. `AF_UNSPEC` gives `None`.
    pub(crate) fn parse(bytes: &Sockaddr, length: usize) -> Result<Option<Self>> {
        let raw: Raw = zerocopy::transmute!(bytes.0);
        let (ip, scope) = match (raw.family.into(), length) {
            (_, ..2) => return Err(EINVAL),
            (sys::AF_UNSPEC, _) => return Ok(None),
            (sys::AF_INET, IPV4_LENGTH..) => (raw.ipv4.into(), 0),
            (sys::AF_INET6, IPV6_LENGTH..) => (raw.ipv6.into(), raw.scope),
            (sys::AF_INET6, SHORT_IPV6_LENGTH..) => (raw.ipv6.into(), 0),
            (sys::AF_INET | sys::AF_INET6, _) => return Err(EINVAL),
            _ => return Err(EAFNOSUPPORT),
        };
        let port = raw.port.get();
        Ok(Some(Self { ip, port, scope }))
    }

    /// Returns the C structure and its length.
    pub fn to_raw(&self) -> (Sockaddr, usize) {
        let (family, ipv4, ipv6, length) = match self.ip {
            IpAddr::V4(ip) => (sys::AF_INET, ip.octets(), [0; 16], IPV4_LENGTH),
            IpAddr::V6(ip) => (sys::AF_INET6, [0; 4], ip.octets(), IPV6_LENGTH),
        };
        let raw = Raw {
            family: family as u16,
            port: self.port.into(),
            ipv4,
            ipv6,
            scope: self.scope,
        };
        (Sockaddr(zerocopy::transmute!(raw)), length)
    }
}
