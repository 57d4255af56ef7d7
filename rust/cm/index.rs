// SPDX-License-Identifier: GPL-2.0

//! The ways to find a connection, other than by its own ID.

use crate::{event::lane_of, CommId, Host, Map, Nanos, LANES};

/// What a connection is filed under.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    /// The service on which it listens.
    Service(u64),
    /// The peer's GUID, and its ID for the connection.
    Peer(u64, CommId),
    /// The peer's GUID, and its queue pair.
    QueuePair(u64, u32),
    /// The sender of a SIDR_REQ, and its request ID.
    Lookup(u64, CommId),
    /// The end of its timewait.
    Timewait(Nanos, CommId),
    /// Its place among those that have events waiting.
    Turn(u64, CommId),
}

type Tree<H> = <H as Host>::Map<Key, CommId>;

/// A connection's means to be filed under one key at a time.
pub(crate) struct Card<H: Host> {
    key: Option<Key>,
    spare: Option<<Tree<H> as Map<Key, CommId>>::Spare>,
}

impl<H: Host> Card<H> {
    pub(crate) fn new() -> Option<Self> {
        Some(Self {
            key: None,
            spare: Some(Tree::<H>::spare()?),
        })
    }

    pub(crate) fn is_filed(&self) -> bool {
        self.key.is_some()
    }
}

pub(crate) struct Index<H: Host> {
    names: Tree<H>,
    timewait: Tree<H>,
    turns: [Tree<H>; LANES],
}

impl<H: Host> Index<H> {
    pub(crate) fn new() -> Self {
        Self {
            names: Default::default(),
            timewait: Default::default(),
            turns: Default::default(),
        }
    }

    fn tree(&mut self, key: &Key) -> Option<&mut Tree<H>> {
        match *key {
            Key::Timewait(..) => Some(&mut self.timewait),
            Key::Turn(_, id) => self.turns.get_mut(lane_of(id)),
            _ => Some(&mut self.names),
        }
    }

    /// Moves a card to `key`, which must be free.
    pub(crate) fn file(&mut self, card: &mut Card<H>, key: Key, id: CommId) {
        self.withdraw(card);
        if let Some((tree, spare)) = self.tree(&key).zip(card.spare.take()) {
            tree.insert(spare, key, id);
            card.key = Some(key);
        }
    }

    pub(crate) fn withdraw(&mut self, card: &mut Card<H>) {
        if let Some(key) = card.key.take() {
            card.spare = self.tree(&key).and_then(|tree| tree.remove(&key));
        }
    }

    pub(crate) fn find(&self, name: Key) -> Option<CommId> {
        self.names.get(&name).copied()
    }

    /// Returns the timewait that ends first.
    pub(crate) fn next_timewait(&self) -> Option<(Nanos, CommId)> {
        match self.timewait.first()? {
            (&Key::Timewait(end, id), _) => Some((end, id)),
            _ => None,
        }
    }

    /// Returns the connection that has waited longest in a lane.
    pub(crate) fn next_turn(&self, lane: usize) -> Option<CommId> {
        Some(*self.turns.get(lane)?.first()?.1)
    }
}
