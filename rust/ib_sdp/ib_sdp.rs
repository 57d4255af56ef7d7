// SPDX-License-Identifier: GPL-2.0

//! Stream sockets over RDMA, by the Sockets Direct Protocol.
//!
//! This crate joins the state machine (`sdp`) to the socket layer (`sock`) and to the verbs
//! (`ulp`). A [`socket`] is idle, or has a [`listener`] or a [`connection`]. A connection may come
//! before its socket and outlast it, and its [`stream`] is all that the data path touches.
//!
//! Locks, from the outside in: a socket's state; [`services`]; a connection's handshake, reader or
//! writer; the leaves, which are [`ports`], [`links`] and a listener's queues; a stream.

#![forbid(unsafe_code)]

mod connection;
mod links;
mod listener;
mod options;
mod params;
mod ports;
mod services;
mod sizes;
mod socket;
mod stack;
mod stream;

use kernel::prelude::*;
use stack::Stack;

// There is no alias `net-pf-27`, which would let anybody load the module by calling `socket()`.
module! {
    type: IbSdp,
    name: "ib_sdp",
    description: "Sockets Direct Protocol, in Rust",
    license: "GPL v2",
}

/// The fields are dropped from the top. The connections that have outlasted their sockets go with
/// the devices, and deferred work ends last.
struct IbSdp {
    _family: sock::Registration,
    _client: ulp::Registration,
    _stack: kext::Published<Stack>,
    _runtime: kext::Runtime,
}

impl kernel::Module for IbSdp {
    fn init(_: &'static ThisModule) -> Result<Self> {
        let runtime = kext::Runtime::outside_reclaim(c"ib_sdp")?;
        let stack = Stack::publish()?;
        let client = ulp::Registration::new::<Stack>(c"sdp")?;
        Ok(Self {
            _family: sock::Registration::new::<socket::SdpSocket>(c"SDP")?,
            _client: client,
            _stack: stack,
            _runtime: runtime,
        })
    }
}
