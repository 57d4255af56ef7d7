// SPDX-License-Identifier: GPL-2.0

//! Times, which messages carry as an exponent: `t` stands for 4.096 µs × 2^`t`.

/// A time on the owner's clock, or a duration.
pub type Nanos = u64;

const MAX_EXPONENT: u8 = 31;

pub(crate) fn nanos(exponent: u8) -> Nanos {
    4096u64.wrapping_shl(exponent.min(MAX_EXPONENT).into())
}

/// The sum of two times, rounded up to milliseconds.
pub(crate) fn sum_in_ms(one: u8, other: u8) -> u32 {
    nanos(one).saturating_add(nanos(other)).div_ceil(1_000_000) as u32
}

/// The time there and back, on a path with this packet life time.
pub(crate) fn round_trip(life_time: u8) -> u8 {
    life_time.saturating_add(1).min(MAX_EXPONENT)
}

/// The exponent nearest to a round trip plus the time that a device takes to acknowledge.
pub(crate) fn ack_timeout(life_time: u8, ack_delay: u8) -> u8 {
    let travel = round_trip(life_time);
    let comparable = travel.abs_diff(ack_delay) <= 1;
    let sum = travel.max(ack_delay).saturating_add(comparable.into());
    sum.min(MAX_EXPONENT)
}
