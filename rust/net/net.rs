// SPDX-License-Identifier: GPL-2.0

//! Safe wrappers of the network stack, for a protocol that runs over UDP in softirq context.
//!
//! A [`Listener`] owns a UDP port in one network namespace and hands what arrives to a
//! [`Receiver`] as [`Datagrams`]. Through its [`Namespace`], a [`Batch`] is sent along the route
//! of a [`Flow`]. In both directions a run of equal-sized datagrams is one socket buffer,
//! and the caller sees the IP and UDP headers that each datagram has on the wire.
//!
//! Whatever takes a [`kext::Bh`] does not sleep. Whatever may sleep says so.

#[cfg(not(CONFIG_IPV6))]
compile_error!("the net crate needs a kernel built with CONFIG_IPV6");

mod address;
mod batch;
mod datagrams;
mod headers;
#[cfg(CONFIG_NETFILTER)]
mod hook;
mod ingress;
mod listener;
mod multicast;
mod namespace;
mod notifier;
mod pages;
mod per_cpu;
mod queue;
mod route;
mod skb;

pub use batch::{Batch, PushError};
pub use datagrams::{Datagram, Datagrams, Scratch};
pub use ingress::Ingress;
pub use kext::netdev::{NamespaceId, NetDevice};
pub use listener::{Listener, Receiver};
pub use multicast::Membership;
pub use namespace::Namespace;
pub use notifier::{DeviceEvent, DeviceObserver, Notifier};
pub use queue::DatagramQueue;
pub use route::{Flow, Outcome};

/// The longest UDP payload that can be sent, and that is certain to be readable when received.
pub const MAX_PAYLOAD: usize = 8000;
