// SPDX-License-Identifier: GPL-2.0

//! The connections of one device.

mod receive;

use crate::{
    connection::{Cards, Connection},
    index::{Index, Key},
    CommId, Command, Delivery, Error, Host, Map, Nanos, QpSetup, LANES,
};
pub use receive::{Errand, Verdict, MAX_HALF_OPEN};

/// The most timewaits that one call ends, since its caller may have interrupts off.
const EXPIRY_BUDGET: usize = 64;

/// What messages say about the device.
#[derive(Clone, Copy)]
pub struct Identity {
    /// Its node GUID.
    pub guid: u64,
    /// The exponent of the time that it may take to acknowledge a packet.
    pub ack_delay: u8,
}

/// Why a connection is destroyed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Farewell {
    /// Its consumer is done with it.
    Final,
    /// Its consumer has no room for the REQ. That is not rejected, so that it comes again.
    Overloaded,
    /// Its listener has gone before hearing of it.
    NoListener,
}

type Connections<H> = <H as Host>::Map<CommId, Connection<H>>;

/// All the memory that a connection will ever need.
pub struct Room<H: Host> {
    entry: <Connections<H> as Map<CommId, Connection<H>>>::Spare,
    cards: Cards<H>,
}

impl<H: Host> Room<H> {
    /// Allocates, and so may sleep. Returns `None` if memory is short.
    pub fn new() -> Option<Self> {
        Some(Self {
            entry: Connections::<H>::spare()?,
            cards: Cards::new()?,
        })
    }
}

/// What the connections share.
pub(crate) struct Context<H: Host> {
    pub(crate) host: H,
    pub(crate) identity: Identity,
    pub(crate) index: Index<H>,
    /// The time of the call that is under way.
    pub(crate) now: Nanos,
    /// The connections that peers have asked for, and that are neither established nor over.
    pub(crate) half_open: usize,
    serial: u64,
    awake: [bool; LANES],
}

impl<H: Host> Context<H> {
    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial = self.serial.wrapping_add(1);
        self.serial
    }

    pub(crate) fn new_transaction(&mut self, id: CommId) -> u64 {
        (self.next_serial() << 32) | u64::from(id)
    }

    pub(crate) fn wake(&mut self, lane: usize) {
        if let Some(awake @ false) = self.awake.get_mut(lane) {
            *awake = true;
            self.host.wake(lane);
        }
    }
}

/// The connection manager of one device.
pub struct Manager<H: Host> {
    connections: Connections<H>,
    cx: Context<H>,
    last_id: CommId,
}

impl<H: Host> Manager<H> {
    /// `seed` should be random, so that peers do not mistake IDs for those of an earlier boot.
    pub fn new(host: H, identity: Identity, seed: u32) -> Self {
        Self {
            connections: Default::default(),
            cx: Context {
                host,
                identity,
                index: Index::new(),
                now: 0,
                half_open: 0,
                serial: 0,
                awake: [false; LANES],
            },
            last_id: seed,
        }
    }

    /// Returns the host.
    pub fn host(&mut self) -> &mut H {
        &mut self.cx.host
    }

    /// Returns an ID that is not in use, and has not been for a long time.
    pub fn fresh_id(&mut self) -> CommId {
        loop {
            self.last_id = self.last_id.wrapping_add(1);
            if self.last_id != 0 && self.connections.get(&self.last_id).is_none() {
                return self.last_id;
            }
        }
    }

    /// Adds an idle connection, with an ID from [`Self::fresh_id`].
    pub fn create(&mut self, id: CommId, owner: H::Owner, room: Room<H>) -> Result<(), Error> {
        if self.connections.get(&id).is_some() {
            return Err(Error::InUse);
        }
        let connection = Connection::new(id, owner, room.cards);
        self.connections.insert(room.entry, id, connection);
        Ok(())
    }

    /// Ends a connection at once, along with its events. It is no error if it has gone already.
    pub fn destroy(&mut self, id: CommId, farewell: Farewell) {
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.close(&mut self.cx, farewell);
            self.connections.remove(&id);
        }
    }

    /// Does what a consumer asks.
    pub fn command(
        &mut self,
        id: CommId,
        command: Command<'_, H::Address>,
        now: Nanos,
    ) -> Result<(), Error> {
        self.cx.now = now;
        match self.connections.get_mut(&id) {
            Some(connection) if command.fits() => connection.command(&mut self.cx, command),
            _ => Err(Error::Invalid),
        }
    }

    /// Returns who listens on a service.
    pub fn listener(&self, service_id: u64) -> Option<&H::Owner> {
        self.owner(self.cx.index.find(Key::Service(service_id))?)
    }

    fn owner(&self, id: CommId) -> Option<&H::Owner> {
        Some(&self.connections.get(&id)?.owner)
    }

    /// Returns `None` unless the connection is established or on its way there.
    pub fn qp_setup(&self, id: CommId) -> Option<QpSetup<H::Address>> {
        self.connections.get(&id)?.qp_setup()
    }

    /// Takes note that the host has given up on a request, for a reason that the consumer is told.
    pub fn failed(&mut self, id: CommId, request: &H::Pending, why: u32, now: Nanos) {
        self.cx.now = now;
        if let Some(connection) = self.connections.get_mut(&id) {
            connection.failed(&mut self.cx, request, why);
        }
    }

    /// Returns when [`Self::expire`] has something to do. Any call that takes the time can move it.
    pub fn deadline(&self) -> Option<Nanos> {
        Some(self.cx.index.next_timewait()?.0)
    }

    /// Ends timewaits that are over.
    pub fn expire(&mut self, now: Nanos) {
        for _ in 0..EXPIRY_BUDGET {
            let due = self.cx.index.next_timewait().filter(|&(end, _)| end <= now);
            match due.and_then(|(_, id)| self.connections.get_mut(&id)) {
                Some(connection) => connection.leave_timewait(&mut self.cx),
                None => return,
            }
        }
    }

    /// Returns the next event of a lane, which is to be delivered before the one after is taken.
    pub fn next_event(&mut self, lane: usize) -> Option<Delivery<H>> {
        while let Some(id) = self.cx.index.next_turn(lane) {
            let wanted = self.connections.get(&id)?.listener();
            let listener = wanted.and_then(|id| self.owner(id).cloned());
            if wanted.is_some() && listener.is_none() {
                self.destroy(id, Farewell::NoListener);
                continue;
            }
            let connection = self.connections.get_mut(&id)?;
            return connection.next_event(&mut self.cx, listener);
        }
        *self.cx.awake.get_mut(lane)? = false;
        None
    }
}
