// SPDX-License-Identifier: GPL-2.0

//! What a manager needs of its surroundings. None of it may sleep.

use crate::{wire::Mad, Status};

/// An ordered map whose memory is set aside beforehand, so that an insertion cannot fail.
pub trait Map<K, V>: Default {
    /// The memory for one entry.
    type Spare;

    /// Allocates a spare. Only [`Room::new`](crate::Room::new) calls this, so it may sleep.
    fn spare() -> Option<Self::Spare>;

    /// Adds an entry, in place of any with that key.
    fn insert(&mut self, spare: Self::Spare, key: K, value: V);

    /// Drops an entry, and returns its memory.
    fn remove(&mut self, key: &K) -> Option<Self::Spare>;

    /// Looks up an entry.
    fn get(&self, key: &K) -> Option<&V>;

    /// Looks up an entry, to change it.
    fn get_mut(&mut self, key: &K) -> Option<&mut V>;

    /// Returns the entry with the lowest key.
    fn first(&self) -> Option<(&K, &V)>;
}

/// A datagram that has arrived.
pub trait Inbound {
    /// Returns its bytes.
    fn mad(&self) -> &Mad;

    /// Returns a number that tells its sender from others.
    fn sender(&self) -> u64;
}

/// Who sends a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Agent {
    /// The agent that also receives. Only a window of its requests is outstanding at once.
    Main,
    /// The agent with no window.
    ///
    /// A REP awaits an RTU, but a REQ awaits it in turn. Two hosts that had filled their windows
    /// with REQs to each other could not answer them through those windows.
    Reply,
}

/// How long to pursue a request.
#[derive(Clone, Copy, Default)]
pub struct Patience {
    /// The wait after each transmission.
    pub timeout_ms: u32,
    /// The number of transmissions after the first.
    pub retries: u8,
}

/// The host's error number for a datagram that it could not take.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SendError(pub i32);

/// The MAD layer, the memory and the workers of one device.
pub trait Host {
    /// A consumer's handle on a connection.
    type Owner: Clone;
    /// A port, and a destination that it can reach.
    type Address: Clone;
    /// A datagram that has arrived.
    type Inbound: Inbound;
    /// A request that is being retransmitted. Dropping it cancels it.
    type Pending: PartialEq;
    /// The container for everything that a manager holds.
    type Map<K: Ord, V>: Map<K, V>;

    /// Sends a datagram once. It is a `repeat` if it answers a duplicate.
    fn send(
        &mut self,
        from: &Self::Owner,
        to: &Self::Address,
        mad: &Mad,
        repeat: bool,
    ) -> Result<(), SendError>;

    /// Sends a datagram until it is cancelled, or else calls [`failed`](crate::Manager::failed).
    fn request(
        &mut self,
        from: &Self::Owner,
        to: &Self::Address,
        mad: &Mad,
        agent: Agent,
        patience: Patience,
    ) -> Result<Self::Pending, SendError>;

    /// Restarts the wait for an answer, with a new timeout.
    fn extend(&mut self, pending: &Self::Pending, timeout_ms: u32);

    /// Has [`next_event`](crate::Manager::next_event) called for `lane` until it returns `None`.
    fn wake(&mut self, lane: usize);

    /// Shows the consumer where its connection stands.
    fn publish(&mut self, owner: &Self::Owner, status: Status);
}
