// SPDX-License-Identifier: GPL-2.0

//! What the state machine needs, from the kernel.

use crate::{lane::Lane, Cm};
use cm::{
    wire::{Kind, Mad},
    Agent, Host, Map, Patience, SendError, Status,
};
use kernel::{
    prelude::*,
    rbtree::{RBTree, RBTreeNodeReservation},
    sync::Arc,
};
use mad::{Address, Id, Need, Received, Request, Tally};

#[derive(Default)]
pub(crate) struct Kernel {
    /// Empty once the device has been removed, since they refer to it.
    pub(crate) lanes: KVec<Arc<Lane>>,
}

impl Host for Kernel {
    type Owner = Arc<Id<Cm>>;
    type Address = Address;
    type Inbound = Received;
    type Pending = Request;
    type Map<K: Ord, V> = Tree<K, V>;

    fn send(
        &mut self,
        from: &Self::Owner,
        to: &Address,
        mad: &Mad,
        repeat: bool,
    ) -> Result<(), SendError> {
        let need = match repeat {
            true => Need::Optional,
            false => Need::Essential,
        };
        to.send(from.peer_qpn(), mad, need).map_err(send_error)?;
        if repeat {
            to.port().count(Tally::Retried, Kind::of(mad));
        }
        Ok(())
    }

    fn request(
        &mut self,
        from: &Self::Owner,
        to: &Address,
        mad: &Mad,
        agent: Agent,
        patience: Patience,
    ) -> Result<Request, SendError> {
        to.request(agent, from.peer_qpn(), mad, from.number(), patience)
            .map_err(send_error)
    }

    fn extend(&mut self, pending: &Request, timeout_ms: u32) {
        pending.extend(timeout_ms);
    }

    fn wake(&mut self, lane: usize) {
        if let Some(lane) = self.lanes.get(lane) {
            Lane::wake(lane);
        }
    }

    fn publish(&mut self, owner: &Self::Owner, status: Status) {
        owner.publish(status);
    }
}

fn send_error(error: Error) -> SendError {
    SendError(error.to_errno())
}

pub(crate) fn kernel_error(error: cm::Error) -> Error {
    match error {
        cm::Error::Invalid => EINVAL,
        cm::Error::InUse => EBUSY,
        cm::Error::Connected => EISCONN,
        cm::Error::Send(SendError(errno)) => Error::from_errno(errno),
    }
}

/// A tree, unlike a hash table, is as fast for the keys that an attacker picks as for any others.
pub(crate) struct Tree<K, V>(RBTree<K, V>);

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self(RBTree::new())
    }
}

impl<K: Ord, V> Tree<K, V> {
    pub(crate) fn pop_first(&mut self) -> Option<V> {
        let (_, node) = self.0.cursor_front_mut()?.remove_current();
        Some(node.to_key_value().1)
    }
}

impl<K: Ord, V> Map<K, V> for Tree<K, V> {
    type Spare = RBTreeNodeReservation<K, V>;

    fn spare() -> Option<Self::Spare> {
        RBTreeNodeReservation::new(GFP_KERNEL).ok()
    }

    fn insert(&mut self, spare: Self::Spare, key: K, value: V) {
        self.0.insert(spare.into_node(key, value));
    }

    fn remove(&mut self, key: &K) -> Option<Self::Spare> {
        Some(self.0.remove_node(key)?.into_reservation())
    }

    fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    fn first(&self) -> Option<(&K, &V)> {
        self.0.iter().next()
    }
}
