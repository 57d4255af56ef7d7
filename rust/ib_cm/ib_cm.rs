// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand connection manager, in place of the kernel's own.
//!
//! This crate joins the state machine (`cm`) to the MAD layer and to consumers (`mad`). Each device
//! has a [`Cm`] of its own. Datagrams are handled as they arrive ([`receive`]), and consumers'
//! handlers run on the workers of [`lane`].

#![forbid(unsafe_code)]

mod device;
mod host;
mod lane;
mod receive;
mod senders;

use device::Cm;
use kernel::prelude::*;

module! {
    type: IbCm,
    name: "ib_cm",
    description: "InfiniBand connection manager, in Rust",
    license: "GPL v2",
}

mad::export!(Cm);

/// The fields are dropped from the top: the devices go first, and deferred work ends last.
struct IbCm {
    _client: mad::Registration<Cm>,
    _runtime: kext::Runtime,
}

impl kernel::Module for IbCm {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let runtime = kext::Runtime::outside_reclaim(c"ib_cm")?;
        Ok(Self {
            _client: mad::Registration::new(c"cm")?,
            _runtime: runtime,
        })
    }
}
