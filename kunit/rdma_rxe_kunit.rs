// SPDX-License-Identifier: GPL-2.0

//! The KUnit suites, as a module of their own. It has its own copy of every crate that it tests.

mod deferred;
mod queues;
mod shared;
mod transport;

use kernel::prelude::*;

module! {
    type: Suites,
    name: "rdma_rxe_kunit",
    description: "KUnit tests of the Soft-RoCE driver",
    license: "GPL v2",
}

/// KUnit runs the suites once this has been initialised.
struct Suites {
    _runtime: kext::Runtime,
}

impl kernel::Module for Suites {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let runtime = kext::Runtime::new(c"rdma_rxe_kunit")?;
        Ok(Self { _runtime: runtime })
    }
}

/// Sleeps for `milliseconds`.
fn sleep(milliseconds: i64) {
    kernel::time::delay::fsleep(kernel::time::Delta::from_millis(milliseconds));
}

/// Whether `condition` comes to hold within five seconds.
fn eventually(condition: impl Fn() -> bool) -> bool {
    (0..5000).any(|_| {
        sleep(1);
        condition()
    })
}
