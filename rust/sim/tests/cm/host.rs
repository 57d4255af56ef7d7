// SPDX-License-Identifier: GPL-2.0

//! The MAD layer: retransmission, and the main agent's window.

use cm::{wire::Mad, Agent, CommId, Host, Inbound, Map, Nanos, Patience, SendError, State, Status};
use sim::MS;
use std::{
    cell::Cell,
    collections::{BTreeMap, BTreeSet},
    rc::{Rc, Weak},
};

pub const WINDOW: usize = 128;

thread_local! {
    /// The entries in all the maps of this test's managers.
    pub static ENTRIES: Cell<usize> = const { Cell::new(0) };
}

pub struct Tree<K, V>(BTreeMap<K, V>);

impl<K, V> Default for Tree<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V> Map<K, V> for Tree<K, V> {
    type Spare = ();

    fn spare() -> Option<()> {
        Some(())
    }

    fn insert(&mut self, (): (), key: K, value: V) {
        assert!(self.0.insert(key, value).is_none(), "a key is in use");
        ENTRIES.set(ENTRIES.get() + 1);
    }

    fn remove(&mut self, key: &K) -> Option<()> {
        self.0.remove(key).expect("a key is missing");
        ENTRIES.set(ENTRIES.get() - 1);
        Some(())
    }

    fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    fn get_mut(&mut self, key: &K) -> Option<&mut V> {
        self.0.get_mut(key)
    }

    fn first(&self) -> Option<(&K, &V)> {
        self.0.first_key_value()
    }
}

/// Hosts are numbered, and the number is the address.
#[derive(Clone)]
pub struct Datagram {
    pub from: usize,
    pub to: usize,
    pub mad: Mad,
}

impl Inbound for Datagram {
    fn mad(&self) -> &Mad {
        &self.mad
    }

    fn sender(&self) -> u64 {
        self.from as u64
    }
}

/// Holds a number that no other request of the host has.
pub type Pending = Rc<u64>;

struct Request {
    wanted: Weak<u64>,
    id: CommId,
    datagram: Datagram,
    patience: Patience,
    windowed: bool,
    /// `None` until it has been sent, and while it waits for its turn to be sent again.
    expiry: Option<Nanos>,
}

#[derive(Default)]
pub struct MadLayer {
    pub address: usize,
    pub now: Nanos,
    /// Whether REPs, too, go through the window.
    pub one_agent: bool,
    pub refuses: bool,
    pub outbox: Vec<Datagram>,
    pub awake: BTreeSet<usize>,
    pub states: BTreeMap<CommId, State>,
    pub retransmissions: usize,
    requests: Vec<Request>,
    serial: u64,
}

impl MadLayer {
    /// Sends what is due, and returns the requests that have run out of retries.
    pub fn poll(&mut self) -> Vec<(CommId, Pending)> {
        let now = self.now;
        self.requests.retain(|r| r.wanted.strong_count() > 0);
        let (expired, rest) = std::mem::take(&mut self.requests)
            .into_iter()
            .partition::<Vec<_>, _>(|r| r.expiry.is_some_and(|expiry| expiry <= now));
        self.requests = rest;
        let mut failed = Vec::new();
        for mut request in expired {
            if request.patience.retries == 0 {
                failed.push((request.id, request.wanted.upgrade().unwrap()));
            } else {
                self.retransmissions += 1;
                request.patience.retries -= 1;
                request.expiry = None;
                self.requests.push(request);
            }
        }

        let holds_slot = |r: &&Request| r.windowed && r.expiry.is_some();
        let mut outstanding = self.requests.iter().filter(holds_slot).count();
        for request in self.requests.iter_mut().filter(|r| r.expiry.is_none()) {
            if !request.windowed || outstanding < WINDOW {
                outstanding += usize::from(request.windowed);
                request.expiry = Some(now + u64::from(request.patience.timeout_ms) * MS);
                self.outbox.push(request.datagram.clone());
            }
        }
        failed
    }

    pub fn deadline(&self) -> Option<Nanos> {
        let wanted = self.requests.iter().filter(|r| r.wanted.strong_count() > 0);
        wanted.filter_map(|r| r.expiry).min()
    }

    fn datagram(&self, &to: &usize, &mad: &Mad) -> Result<Datagram, SendError> {
        let from = self.address;
        match self.refuses {
            true => Err(SendError(-12)),
            false => Ok(Datagram { from, to, mad }),
        }
    }
}

impl Host for MadLayer {
    type Owner = CommId;
    type Address = usize;
    type Inbound = Datagram;
    type Pending = Pending;
    type Map<K: Ord, V> = Tree<K, V>;

    fn send(&mut self, _: &CommId, to: &usize, mad: &Mad, _: bool) -> Result<(), SendError> {
        self.outbox.push(self.datagram(to, mad)?);
        Ok(())
    }

    fn request(
        &mut self,
        &id: &CommId,
        to: &usize,
        mad: &Mad,
        agent: Agent,
        patience: Patience,
    ) -> Result<Pending, SendError> {
        self.serial += 1;
        let pending = Rc::new(self.serial);
        self.requests.push(Request {
            wanted: Rc::downgrade(&pending),
            id,
            datagram: self.datagram(to, mad)?,
            patience,
            windowed: agent == Agent::Main || self.one_agent,
            expiry: None,
        });
        Ok(pending)
    }

    fn extend(&mut self, pending: &Pending, timeout_ms: u32) {
        let it = |r: &&mut Request| r.wanted.as_ptr() == Rc::as_ptr(pending);
        for request in self.requests.iter_mut().filter(it) {
            request.patience.timeout_ms = timeout_ms;
            request.expiry = request
                .expiry
                .map(|_| self.now + u64::from(timeout_ms) * MS);
        }
    }

    fn wake(&mut self, lane: usize) {
        assert!(self.awake.insert(lane), "a lane was woken twice");
    }

    fn publish(&mut self, &id: &CommId, status: Status) {
        self.states.insert(id, status.state);
    }
}
