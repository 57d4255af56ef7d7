// SPDX-License-Identifier: GPL-2.0

//! The IP and UDP headers in front of a datagram.

use crate::Flow;
use core::net::IpAddr;

pub(crate) const UDP_PROTOCOL: u8 = 17;
pub(crate) const UDP_LEN: usize = 8;
pub(crate) const UDP_CHECKSUM_OFFSET: usize = 6;
const UDP_LENGTH_OFFSET: usize = 4;

const IPV4_LEN: usize = 20;
const IPV4_MAX_LEN: usize = 60;
const IPV4_LENGTH_OFFSET: usize = 2;
const IPV4_ID_OFFSET: usize = 4;
const IPV4_CHECKSUM_OFFSET: usize = 10;
const IPV4_DONT_FRAGMENT: u8 = 0x40;

const IPV6_LEN: usize = 40;
const IPV6_LENGTH_OFFSET: usize = 4;

/// Reads an IP header, any options or extension headers, and the UDP header that ends the slice.
///
/// A field that lies outside the slice reads as zero.
#[derive(Clone, Copy)]
pub(crate) struct View<'a>(pub(crate) &'a [u8]);

impl View<'_> {
    #[inline]
    fn field<const N: usize>(self, offset: usize) -> [u8; N] {
        let bytes = self.0.get(offset..).and_then(<[u8]>::first_chunk);
        bytes.copied().unwrap_or([0; N])
    }

    #[inline]
    fn word(self, offset: usize) -> u16 {
        u16::from_be_bytes(self.field(offset))
    }

    /// Returns the length of everything before the UDP header.
    #[inline]
    pub(crate) fn ip_len(self) -> usize {
        self.0.len().wrapping_sub(UDP_LEN)
    }

    #[inline]
    pub(crate) fn is_ipv6(self) -> bool {
        self.word(0) >> 12 == 6
    }

    #[inline]
    pub(crate) fn source(self) -> IpAddr {
        if self.is_ipv6() {
            self.field::<16>(8).into()
        } else {
            self.field::<4>(12).into()
        }
    }

    #[inline]
    pub(crate) fn destination(self) -> IpAddr {
        if self.is_ipv6() {
            self.field::<16>(24).into()
        } else {
            self.field::<4>(16).into()
        }
    }

    #[inline]
    pub(crate) fn traffic_class(self) -> u8 {
        (self.word(0) >> if self.is_ipv6() { 4 } else { 0 }) as u8
    }

    #[inline]
    pub(crate) fn ipv4_id(self) -> u16 {
        self.word(IPV4_ID_OFFSET)
    }
}

#[cfg(CONFIG_NETFILTER)]
impl View<'_> {
    /// Returns whether UDP follows an IPv4 header, or an IPv6 header with no extension.
    #[inline]
    pub(crate) fn is_plain_udp(self) -> bool {
        if self.is_ipv6() {
            self.field(6) == [UDP_PROTOCOL] && self.ip_len() == IPV6_LEN
        } else {
            self.field(9) == [UDP_PROTOCOL]
        }
    }

    #[inline]
    pub(crate) fn source_port(self) -> u16 {
        self.word(self.ip_len())
    }

    #[inline]
    pub(crate) fn destination_port(self) -> u16 {
        self.word(self.ip_len().wrapping_add(2))
    }

    #[inline]
    pub(crate) fn udp_length(self) -> u16 {
        self.word(self.ip_len().wrapping_add(UDP_LENGTH_OFFSET))
    }
}

/// A copy of the headers, to be adjusted for one datagram after another.
#[derive(Clone, Copy)]
pub(crate) struct Headers {
    bytes: [u8; IPV4_MAX_LEN + UDP_LEN],
    len: u8,
}

impl Headers {
    const EMPTY: Self = Self {
        bytes: [0; IPV4_MAX_LEN + UDP_LEN],
        len: 0,
    };

    /// Builds the headers of a flow. Fails if its addresses are of different families.
    #[inline]
    pub(crate) fn new(flow: &Flow) -> Option<Self> {
        let mut headers = Self::EMPTY;
        let ip_len = match (flow.source, flow.destination) {
            (IpAddr::V4(source), IpAddr::V4(destination)) => {
                headers.put(0, [0x45, flow.traffic_class]);
                headers.put(6, [IPV4_DONT_FRAGMENT, 0, flow.hop_limit, UDP_PROTOCOL]);
                headers.put(12, source.octets());
                headers.put(16, destination.octets());
                IPV4_LEN
            }
            (IpAddr::V6(source), IpAddr::V6(destination)) => {
                headers.put(0, ((6 << 28) | flow.ipv6_flow_info()).to_be_bytes());
                headers.put(6, [UDP_PROTOCOL, flow.hop_limit]);
                headers.put(8, source.octets());
                headers.put(24, destination.octets());
                IPV6_LEN
            }
            _ => return None,
        };
        headers.put(ip_len, flow.source_port.to_be_bytes());
        headers.put(ip_len.wrapping_add(2), flow.destination_port.to_be_bytes());
        headers.len = ip_len.wrapping_add(UDP_LEN) as u8;
        Some(headers)
    }

    /// Copies received headers. Fails if they are longer than those of a batch can be.
    #[inline]
    pub(crate) fn copy_of(view: View<'_>) -> Option<Self> {
        let mut headers = Self::EMPTY;
        let bytes = headers.bytes.get_mut(..view.0.len())?;
        for (to, from) in bytes.iter_mut().zip(view.0) {
            *to = *from;
        }
        headers.len = view.0.len() as u8;
        Some(headers)
    }

    #[inline]
    pub(crate) fn view(&self) -> View<'_> {
        View(self.bytes.get(..self.len.into()).unwrap_or_default())
    }

    #[inline]
    fn put<const N: usize>(&mut self, offset: usize, value: [u8; N]) {
        let rest = self.bytes.get_mut(offset..);
        if let Some(field) = rest.and_then(<[u8]>::first_chunk_mut) {
            *field = value;
        }
    }

    #[inline]
    fn put_word(&mut self, offset: usize, value: usize) {
        self.put(offset, (value as u16).to_be_bytes());
    }

    /// Sets the lengths and the IPv4 ID, and clears both checksums.
    #[inline]
    pub(crate) fn describe(&mut self, payload_len: usize, id: u16) {
        let ip_len = self.view().ip_len();
        let udp_length = payload_len.wrapping_add(UDP_LEN);
        if self.view().is_ipv6() {
            self.put_word(IPV6_LENGTH_OFFSET, udp_length);
        } else {
            self.put_word(IPV4_LENGTH_OFFSET, ip_len.wrapping_add(udp_length));
            self.put_word(IPV4_ID_OFFSET, id.into());
            self.put_word(IPV4_CHECKSUM_OFFSET, 0);
        }
        self.put_word(ip_len.wrapping_add(UDP_LENGTH_OFFSET), udp_length);
        self.put_word(ip_len.wrapping_add(UDP_CHECKSUM_OFFSET), 0);
    }

    /// Fills in the IPv4 header checksum that [`Self::describe`] cleared.
    #[inline]
    pub(crate) fn checksum_ip(&mut self) {
        let view = self.view();
        if !view.is_ipv6() {
            let sum = ones_complement_sum(view.0.get(..view.ip_len()).unwrap_or_default(), 0);
            self.put_word(IPV4_CHECKSUM_OFFSET, (!sum).into());
        }
    }

    /// Seeds the UDP checksum with the pseudo-header, as checksum offload expects.
    ///
    /// Only for headers from [`Self::new`], in which the addresses end the IP header.
    pub(crate) fn seed_udp_checksum(&mut self) {
        let view = self.view();
        let ip_len = view.ip_len();
        let addresses = view.0.get(if view.is_ipv6() { 8 } else { 12 }..ip_len);
        let udp_length = view.word(ip_len.wrapping_add(UDP_LENGTH_OFFSET));
        let rest = u32::from(udp_length).wrapping_add(UDP_PROTOCOL.into());
        let sum = ones_complement_sum(addresses.unwrap_or_default(), rest);
        self.put_word(ip_len.wrapping_add(UDP_CHECKSUM_OFFSET), sum.into());
    }
}

/// Adds a header's worth of big-endian words to `sum`, and folds the carries back in.
#[inline]
fn ones_complement_sum(mut bytes: &[u8], mut sum: u32) -> u16 {
    while let Some((word, rest)) = bytes.split_first_chunk() {
        sum = sum.wrapping_add(u16::from_be_bytes(*word).into());
        bytes = rest;
    }
    let fold = |sum: u32| (sum & 0xffff).wrapping_add(sum >> 16);
    fold(fold(sum)) as u16
}
