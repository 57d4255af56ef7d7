// SPDX-License-Identifier: GPL-2.0

//! The InfiniBand connection manager (IBTA volume 1, chapter 12).
//!
//! This crate does no I/O, reads no clock and allocates nothing. A [`Manager`] holds the
//! connections of one device. Its owner passes on what consumers ask ([`Manager::command`]) and
//! what peers send ([`Manager::receive`]), takes the events for consumers from
//! [`Manager::next_event`], and calls [`Manager::expire`] at [`Manager::deadline`].
//!
//! No call sleeps, so one spin lock can guard a manager. What would sleep is done beforehand
//! ([`Room`], [`Routes`]) or handed back as an [`Errand`]. Requests are retransmitted by the
//! [`Host`].

// Kbuild passes `no_std` by itself, and only cargo sets this feature.
#![cfg_attr(feature = "host", no_std)]
#![forbid(unsafe_code)]

mod command;
mod connection;
mod event;
mod host;
mod index;
mod manager;
mod path;
pub mod reason;
mod time;
pub mod wire;

pub use command::{Command, Error};
pub use connection::{LapState, QpSetup, State, Status, Terms};
pub use event::{Delivery, Event, LANES};
pub use host::{Agent, Host, Inbound, Map, Patience, SendError};
pub use manager::{Errand, Farewell, Identity, Manager, Room, Verdict, MAX_HALF_OPEN};
pub use path::{is_opa_gid, Fabric, Gid, Origin, PathRecord, Route, Routes};
pub use time::Nanos;

/// The number by which one side knows a connection. Ours are never zero.
pub type CommId = u32;
