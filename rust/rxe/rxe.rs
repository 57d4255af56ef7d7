// SPDX-License-Identifier: GPL-2.0

//! Soft-RoCE: an RDMA device in software, on top of any network device.
//!
//! This crate joins the transport (`roce`) to the RDMA core (`rdma`) and the network stack (`net`).
//! [`verbs`] is the control path. The data path is [`qp`], which the doorbell and [`ingress`]
//! set going.

#![forbid(unsafe_code)]

mod abi;
mod counters;
mod cq;
mod device;
mod ingress;
mod limits;
mod links;
mod memory;
mod multicast;
mod params;
mod path;
mod pma;
mod qp;
mod quota;
mod receives;
mod stragglers;
mod trace;
mod verbs;

use device::Device;
use kernel::{prelude::*, sync::Arc};
use links::Links;

module! {
    type: Rxe,
    name: "rdma_rxe",
    description: "Soft-RoCE transport, in Rust",
    license: "GPL v2",
    alias: ["rdma-link-rxe"],
}

/// The fields are dropped from the top: the devices go first, and deferred work ends last.
struct Rxe {
    _link_type: rdma::Registration<Device>,
    _notifier: net::Notifier<links::Observer>,
    _runtime: kext::Runtime,
}

impl kernel::Module for Rxe {
    fn init(module: &'static ThisModule) -> Result<Self> {
        let runtime = kext::Runtime::new(c"rdma_rxe")?;
        let links = Arc::pin_init(Links::new(), GFP_KERNEL)?;
        let notifier = net::Notifier::register(links::Observer(links.clone()))?;
        Ok(Self {
            _link_type: rdma::Registration::new(module, links)?,
            _notifier: notifier,
            _runtime: runtime,
        })
    }
}
