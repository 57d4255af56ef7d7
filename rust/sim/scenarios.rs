// SPDX-License-Identifier: GPL-2.0

//! The three behaviours that define the driver, for the host and the kernel alike.

pub mod atomic_replay;
pub mod atomic_write;
pub mod flush;

use crate::{Conditions, Setup, Sim};

/// A connection with 2% each of loss, duplication and reordering.
fn lossy(seed: u64) -> Sim {
    Sim::new(Setup {
        seed,
        conditions: Conditions::lossy(2),
        ..Setup::DEFAULT
    })
}
