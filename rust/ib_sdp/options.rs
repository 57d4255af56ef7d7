// SPDX-License-Identifier: GPL-2.0

//! The options of TCP's and IP's that programs expect of a stream socket.

use core::ops::RangeInclusive;
use kernel::prelude::*;
use sock::numbers::*;

/// The level of our own options.
pub(crate) const SOL_SDP: u32 = 257;
/// Gives two 64-bit counts of the bytes that RDMA READs have moved: sent, and received.
pub(crate) const SDP_ZCOPY_BYTES: u32 = 1;

#[derive(Clone, Copy)]
pub(crate) struct Options {
    pub(crate) no_delay: i32,
    /// Seconds between probes, with `SO_KEEPALIVE`.
    pub(crate) keep_idle: i32,
    /// Seconds for which a connection without a socket waits for a peer that makes no progress.
    pub(crate) orphan_time: i32,
    pub(crate) connect_retries: i32,
    pub(crate) traffic_class: i32,
    pub(crate) ipv6_only: i32,
    // These are kept for whoever asks, and have no effect.
    cork: i32,
    quick_ack: i32,
    keep_interval: i32,
    keep_count: i32,
}

/// Any value is taken, and means yes or no.
const FLAG: RangeInclusive<i32> = 0..=1;
const SECONDS: RangeInclusive<i32> = 1..=32767;

impl Options {
    pub(crate) fn new(ipv6_only: bool) -> Self {
        Self {
            no_delay: 0,
            keep_idle: 7200,
            orphan_time: 60,
            connect_retries: 15,
            traffic_class: 0,
            ipv6_only: ipv6_only.into(),
            cork: 0,
            quick_ack: 1,
            keep_interval: 75,
            keep_count: 9,
        }
    }

    fn field(&mut self, level: u32, name: u32) -> Result<(&mut i32, RangeInclusive<i32>)> {
        Ok(match (level, name) {
            (IPPROTO_TCP, TCP_NODELAY) => (&mut self.no_delay, FLAG),
            (IPPROTO_TCP, TCP_CORK) => (&mut self.cork, FLAG),
            (IPPROTO_TCP, TCP_QUICKACK) => (&mut self.quick_ack, FLAG),
            (IPPROTO_TCP, TCP_KEEPIDLE) => (&mut self.keep_idle, SECONDS),
            (IPPROTO_TCP, TCP_KEEPINTVL) => (&mut self.keep_interval, SECONDS),
            (IPPROTO_TCP, TCP_KEEPCNT) => (&mut self.keep_count, 1..=127),
            (IPPROTO_TCP, TCP_SYNCNT) => (&mut self.connect_retries, 1..=127),
            (IPPROTO_TCP, TCP_LINGER2) => (&mut self.orphan_time, 1..=120),
            (IPPROTO_IP, IP_TOS) | (IPPROTO_IPV6, IPV6_TCLASS) => {
                (&mut self.traffic_class, 0..=255)
            }
            (IPPROTO_IPV6, IPV6_V6ONLY) => (&mut self.ipv6_only, FLAG),
            _ => return Err(ENOPROTOOPT),
        })
    }

    pub(crate) fn get(mut self, level: u32, name: u32) -> Result<i32> {
        Ok(*self.field(level, name)?.0)
    }

    pub(crate) fn set(&mut self, level: u32, name: u32, value: i32) -> Result {
        let (field, range) = self.field(level, name)?;
        *field = match range {
            _ if range == FLAG => (value != 0).into(),
            _ if range.contains(&value) => value,
            _ => return Err(EINVAL),
        };
        Ok(())
    }
}
