// SPDX-License-Identifier: GPL-2.0

//! What consumers are told.

use crate::{wire::Kind, CommId, Host, Routes};

/// The number of queues of events. A connection keeps to one, so its events stay in order.
pub const LANES: usize = 4;

/// Neighbours share a lane, so that a burst of connections wakes few workers.
pub(crate) fn lane_of(id: CommId) -> usize {
    (id / 64) as usize % LANES
}

/// Something that has happened to a connection.
pub enum Event<I> {
    /// A message has changed its state.
    Received(I),
    /// A request of this kind has had no answer. The number is the host's reason.
    Failed(Kind, u32),
    /// The consumer has reported that it is established.
    Established,
    /// Its queue pair may be used again.
    TimewaitOver,
}

/// An event on its way to a consumer.
pub struct Delivery<H: Host> {
    /// Whom it concerns.
    pub owner: H::Owner,
    /// What has happened.
    pub event: Event<H::Inbound>,
    /// Whose consumer takes over the connection, if this is the request that has created it.
    pub listener: Option<H::Owner>,
    /// The connection's routes, if the event is a message that describes or needs them.
    pub routes: Option<Routes<H::Address>>,
    /// The peer's queue pair.
    pub remote_qpn: u32,
}

/// The events of one connection that have not been delivered.
///
/// Each event is a step forward in the state machine, and a connection cannot start again while
/// any is waiting. The longest life is REQ, MRA, RTU, LAP, DREQ, DREP and the end of timewait.
pub(crate) struct Backlog<I>([Option<Event<I>>; 7]);

impl<I> Backlog<I> {
    pub(crate) fn new() -> Self {
        Self([const { None }; 7])
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.iter().all(Option::is_none)
    }

    pub(crate) fn push(&mut self, event: Event<I>) {
        if let Some(free) = self.0.iter_mut().find(|slot| slot.is_none()) {
            *free = Some(event);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<Event<I>> {
        let slots = self.0.iter_mut().rev();
        slots.fold(None, |later, slot| core::mem::replace(slot, later))
    }
}
