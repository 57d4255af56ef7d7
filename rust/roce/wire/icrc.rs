// SPDX-License-Identifier: GPL-2.0

//! The invariant CRC: CRC-32 over everything from the IP header on that no router may change.
//!
//! Payloads go to the host's CRC. Headers and short payloads go through a table here instead: that
//! masks the variant fields without a copy, and spares a small packet the vector unit, which a
//! kernel must save and restore.

use super::BTH_LEN;

/// The Ethernet CRC-32, with no inversion before or after, as Linux's `crc32_le` has it.
pub trait Crc32 {
    /// Continues `state` over `bytes`.
    fn update(state: u32, bytes: &[u8]) -> u32;
}

/// The state after the eight bytes of ones that stand for InfiniBand's local route header.
const SEED: u32 = 0xdebb_20e3;
const POLYNOMIAL: u32 = 0xedb8_8320;

/// Up to this many bytes, the table is the quicker.
const SHORT: usize = 192;

// The fields that count as all ones, in the first bytes of each header.
/// Type of service, time to live and header checksum.
const IPV4_VARIANT: [u8; 12] = [0, 0xff, 0, 0, 0, 0, 0, 0, 0xff, 0, 0xff, 0xff];
/// Traffic class, flow label and hop limit.
const IPV6_VARIANT: [u8; 12] = [0x0f, 0xff, 0xff, 0xff, 0, 0, 0, 0xff, 0, 0, 0, 0];
/// The checksum.
const UDP_VARIANT: [u8; 8] = [0, 0, 0, 0, 0, 0, 0xff, 0xff];
/// The congestion bits.
const BTH_VARIANT: [u8; BTH_LEN] = [0, 0, 0, 0, 0xff, 0, 0, 0, 0, 0, 0, 0];

/// What each byte of a word, with each value, adds to the state.
static TABLE: [[u32; 256]; 4] = {
    let mut table = [[0; 256]; 4];
    let mut entry = 0;
    #[expect(clippy::indexing_slicing, reason = "evaluated by the compiler")]
    while entry < 4 * 256 {
        let mut state = (entry as u32 % 256) << (entry / 256 * 8);
        let mut bit = 0;
        while bit < 32 {
            state = (state >> 1) ^ ((state & 1) * POLYNOMIAL);
            bit += 1;
        }
        table[entry / 256][entry % 256] = state;
        entry += 1;
    }
    table
};

/// The ICRC of a packet: `network` is its IP and UDP headers, `transport` the rest up to the ICRC.
#[inline(always)]
pub(super) fn icrc<C: Crc32>(network: &[u8], transport: &[u8]) -> Option<u32> {
    let (ip, udp) = network.split_last_chunk()?;
    let (ip_start, ip_rest) = ip.split_first_chunk::<12>()?;
    let (bth, rest) = transport.split_first_chunk()?;
    if (ip_rest.len() | rest.len()) % 4 != 0 {
        return None;
    }

    let [version, ..] = *ip_start;
    let mut state = match version >> 4 {
        4 => masked(SEED, ip_start, IPV4_VARIANT),
        _ => masked(SEED, ip_start, IPV6_VARIANT),
    };
    state = words(state, ip_rest);
    state = masked(state, udp, UDP_VARIANT);
    state = masked(state, bth, BTH_VARIANT);
    Some(!match rest.len() {
        ..=SHORT => words(state, rest),
        _ => C::update(state, rest),
    })
}

#[inline(always)]
fn masked<const N: usize>(mut state: u32, bytes: &[u8; N], ones: [u8; N]) -> u32 {
    let (mut bytes, mut ones) = (&bytes[..], &ones[..]);
    while let (Some(next), Some(mask)) = (take_word(&mut bytes), take_word(&mut ones)) {
        state = word(state, next | mask);
    }
    state
}

#[inline(always)]
fn words(mut state: u32, mut bytes: &[u8]) -> u32 {
    while let Some(next) = take_word(&mut bytes) {
        state = word(state, next);
    }
    state
}

#[inline(always)]
fn take_word(bytes: &mut &[u8]) -> Option<u32> {
    let (word, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(u32::from_le_bytes(*word))
}

#[inline(always)]
fn word(state: u32, next: u32) -> u32 {
    let [a, b, c, d] = (state ^ next).to_le_bytes();
    let entry = |row: &[u32; 256], byte: u8| row.get(usize::from(byte)).copied().unwrap_or(0);
    entry(&TABLE[0], a) ^ entry(&TABLE[1], b) ^ entry(&TABLE[2], c) ^ entry(&TABLE[3], d)
}
