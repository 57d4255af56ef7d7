// SPDX-License-Identifier: GPL-2.0

//! The invariant CRC: CRC-32 over everything from the IP header on that no router may change.

use super::BTH_LEN;

/// The Ethernet CRC-32, with no inversion before or after, as Linux's `crc32_le` has it.
pub trait Crc32 {
    /// Continues `state` over `bytes`.
    fn update(state: u32, bytes: &[u8]) -> u32;
}

/// The state after the eight bytes of ones that stand for InfiniBand's local route header.
const SEED: u32 = 0xdebb_20e3;

const UDP_LEN: usize = 8;
/// IPv4 with all options, or IPv6 with a short extension header, and then UDP and the BTH.
const MAX_MASKED: usize = 64 + UDP_LEN + BTH_LEN;

/// The ICRC of a packet: `network` is its IP and UDP headers, `transport` the rest up to the ICRC.
#[inline]
pub(super) fn icrc<C: Crc32>(network: &[u8], transport: &[u8]) -> Option<u32> {
    let (bth, rest) = transport.split_first_chunk::<BTH_LEN>()?;
    let mut buffer = [0; MAX_MASKED];
    let masked = buffer.get_mut(..network.len().checked_add(BTH_LEN)?)?;

    let (masked_network, masked_bth) = masked.split_last_chunk_mut::<BTH_LEN>()?;
    super::encode::copy(masked_network, network);
    *masked_bth = *bth;
    // The congestion bits.
    masked_bth[4] = 0xff;

    let (ip, udp) = masked_network.split_last_chunk_mut::<UDP_LEN>()?;
    // The UDP checksum.
    [udp[6], udp[7]] = [0xff; 2];

    let ip = ip.first_chunk_mut::<12>()?;
    if ip[0] >> 4 == 4 {
        // Type of service, time to live and header checksum.
        [ip[1], ip[8], ip[10], ip[11]] = [0xff; 4];
    } else {
        // Traffic class, flow label and hop limit.
        ip[0] |= 0x0f;
        [ip[1], ip[2], ip[3], ip[7]] = [0xff; 4];
    }

    Some(!C::update(C::update(SEED, masked), rest))
}
