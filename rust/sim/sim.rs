// SPDX-License-Identifier: GPL-2.0

//! Two queue pairs and the network between them, on a virtual clock.
//!
//! A [`Sim`] runs the real transport against a model of its owner, and is a pure function of its
//! [`Setup`]. Cargo builds it for the host tests and Kbuild for KUnit, and both run [`scenarios`].

#![forbid(unsafe_code)]
#![allow(
    clippy::arithmetic_side_effects,
    clippy::expect_used,
    clippy::indexing_slicing,
    reason = "only tests link this crate"
)]

mod endpoint;
mod link;
mod memory;
mod node;
mod platform;
mod random;
pub mod scenarios;
mod simulation;
mod work;

pub use endpoint::Endpoint;
pub use link::{encode, Conditions, Link, Record, NETWORK};
pub use memory::{iova, Ram, Region, RKEY, SHARED};
pub use node::Node;
pub use platform::{Crc, List};
pub use random::Random;
pub use simulation::{Setup, Sim};
pub use work::{Receive, Ring, Work};

use roce::Nanos;

/// A microsecond.
pub const US: Nanos = 1_000;
/// A millisecond.
pub const MS: Nanos = 1_000 * US;
/// A second.
pub const SECOND: Nanos = 1_000 * MS;

/// `copy_from_slice`, with a panic that objtool knows under every rustc.
fn copy(to: &mut [u8], from: &[u8]) {
    assert!(to.len() == from.len());
    to.copy_from_slice(from);
}

/// What did not hold, and where. A panic would take the kernel down with the test.
#[derive(Clone, Copy, Debug)]
pub struct Failed(pub &'static str);

/// The outcome of a simulation.
pub type Check<T = ()> = Result<T, Failed>;

/// Returns [`Failed`] unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr) => {
        let holds: bool = $condition;
        if !holds {
            let what = concat!(file!(), ":", line!(), ": ", stringify!($condition));
            return Err($crate::Failed(what));
        }
    };
}
