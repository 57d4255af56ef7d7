// SPDX-License-Identifier: GPL-2.0

//! One communication ID: a connection, a listener or a service lookup.

mod commands;
mod messages;

use crate::{
    event::{lane_of, Backlog},
    index::{Card, Key},
    manager::Context,
    time,
    wire::{Ids, Kind, Message, Packet, Transport},
    Agent, CommId, Delivery, Error, Event, Host, Inbound, Nanos, Patience, Routes,
};

/// Timewaits end on multiples of this, so that a burst of them takes few timer interrupts.
const TIMEWAIT_GRAIN: Nanos = 1 << 24;

/// The states of a connection, in the order of `enum ib_cm_state`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the specification describes the states")]
pub enum State {
    #[default]
    Idle,
    Listen,
    ReqSent,
    ReqReceived,
    MraReqSent,
    MraReqReceived,
    RepSent,
    RepReceived,
    MraRepSent,
    MraRepReceived,
    Established,
    DreqSent,
    DreqReceived,
    Timewait,
    SidrReqSent,
    SidrReqReceived,
}

impl State {
    fn awaits_rep(self) -> bool {
        matches!(self, Self::ReqSent | Self::MraReqReceived)
    }

    fn owes_rep(self) -> bool {
        matches!(self, Self::ReqReceived | Self::MraReqSent)
    }

    fn awaits_rtu(self) -> bool {
        matches!(self, Self::RepSent | Self::MraRepReceived)
    }

    fn owes_rtu(self) -> bool {
        matches!(self, Self::RepReceived | Self::MraRepSent)
    }

    fn knows_peer(self) -> bool {
        self.owes_rep() || self.awaits_rtu() || self.owes_rtu() || self == Self::Established
    }
}

/// The state of the alternate path, with the values of `enum ib_cm_lap_state`. We send no LAP.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LapState {
    /// The paths are those of the REQ.
    #[default]
    Untouched = 0,
    /// The connection has migrated.
    Idle = 1,
    /// The peer has proposed a path.
    Received = 3,
    /// The peer has proposed a path, and gets an MRA if it asks again.
    MraSent = 4,
}

/// Where a connection stands.
#[derive(Clone, Copy, Default)]
pub struct Status {
    /// Of the connection.
    pub state: State,
    /// Of the alternate path.
    pub lap: LapState,
    /// The peer's ID, once it is known.
    pub remote_id: Option<CommId>,
    /// What is asked for, or listened on.
    pub service_id: u64,
}

/// What the two sides have agreed on, as this one sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs, reason = "the fields are queue pair attributes")]
pub struct Terms {
    pub transport: Transport,
    /// Whether this side has received the REQ.
    pub passive: bool,
    pub local_qpn: u32,
    pub remote_qpn: u32,
    pub send_psn: u32,
    pub receive_psn: u32,
    pub initiator_depth: u8,
    pub responder_resources: u8,
    pub retry_count: u8,
    pub rnr_retry_count: u8,
}

impl Terms {
    /// Returns whether this side sends requests that are acknowledged.
    pub fn requests_reliably(&self) -> bool {
        self.transport == Transport::Rc || self.transport == Transport::Xrc && !self.passive
    }

    /// Returns whether this side acknowledges requests.
    pub fn responds_reliably(&self) -> bool {
        self.transport == Transport::Rc || self.is_xrc_target()
    }

    fn is_xrc_target(&self) -> bool {
        self.transport == Transport::Xrc && self.passive
    }
}

/// What a consumer needs to bring up its queue pair.
pub struct QpSetup<A> {
    /// The attributes.
    pub terms: Terms,
    /// The paths.
    pub routes: Routes<A>,
    /// Whether enough is known to go beyond INIT.
    pub knows_peer: bool,
    /// Whether the queue pair is running, and only its alternate path is to be loaded.
    pub rearm: bool,
}

pub(crate) struct Connection<H: Host> {
    id: CommId,
    pub(crate) owner: H::Owner,
    status: Status,
    terms: Terms,
    routes: Option<Routes<H::Address>>,
    /// The listener to which the first event goes, until it has gone.
    listener: Option<CommId>,
    /// Whether this counts towards `Context::half_open`.
    half_open: bool,

    /// Of the exchange that is under way.
    transaction: u64,
    patience: Patience,
    pending: Option<H::Pending>,
    /// The private data of our RTU or DREP, in case that has to be repeated.
    last_words: [u8; Kind::Rtu.private_size()],

    backlog: Backlog<H::Inbound>,
    cards: Cards<H>,
}

pub(crate) struct Cards<H: Host> {
    /// For the service, the peer's ID or the lookup.
    name: Card<H>,
    /// For the peer's queue pair, and afterwards for the timewait.
    claim: Card<H>,
    turn: Card<H>,
}

impl<H: Host> Cards<H> {
    pub(crate) fn new() -> Option<Self> {
        Some(Self {
            name: Card::new()?,
            claim: Card::new()?,
            turn: Card::new()?,
        })
    }
}

impl<H: Host> Connection<H> {
    pub(crate) fn new(id: CommId, owner: H::Owner, cards: Cards<H>) -> Self {
        Self {
            id,
            owner,
            status: Status::default(),
            terms: Terms::default(),
            routes: None,
            listener: None,
            half_open: false,
            transaction: 0,
            patience: Patience::default(),
            pending: None,
            last_words: [0; Kind::Rtu.private_size()],
            backlog: Backlog::new(),
            cards,
        }
    }

    pub(crate) fn qp_setup(&self) -> Option<QpSetup<H::Address>> {
        let state = self.status.state;
        let routes = self.routes.as_ref();
        let routes = routes.filter(|_| state.knows_peer() || state.awaits_rep())?;
        Some(QpSetup {
            terms: self.terms,
            routes: routes.clone(),
            knows_peer: state.knows_peer(),
            rearm: self.status.lap != LapState::Untouched,
        })
    }

    fn ids(&self) -> Ids {
        Ids {
            local: self.id,
            remote: self.status.remote_id.unwrap_or(0),
        }
    }

    /// Changes the state, and gives up what the new one has no use for.
    fn enter(&mut self, cx: &mut Context<H>, state: State) {
        self.status.state = state;
        let asking = matches!(state, State::DreqSent | State::SidrReqSent);
        if !(asking || state.awaits_rep() || state.awaits_rtu()) {
            self.pending = None;
        }
        if state == State::Idle {
            cx.index.withdraw(&mut self.cards.name);
            cx.index.withdraw(&mut self.cards.claim);
        }
        self.count_half_open(cx);
        cx.host.publish(&self.owner, self.status);
    }

    /// The peer may use its queue pair again at once, but not its ID: a REQ with that is an old one.
    fn enter_timewait(&mut self, cx: &mut Context<H>) {
        let end = cx.now.saturating_add(time::nanos(self.ack_timeout()));
        let key = Key::Timewait(end | (TIMEWAIT_GRAIN - 1), self.id);
        cx.index.file(&mut self.cards.claim, key, self.id);
        self.enter(cx, State::Timewait);
    }

    pub(crate) fn leave_timewait(&mut self, cx: &mut Context<H>) {
        self.enter(cx, State::Idle);
        self.report(cx, Event::TimewaitOver);
    }

    fn ack_timeout(&self) -> u8 {
        let routes = self.routes.as_ref();
        routes.map_or(0, |routes| routes.primary.ack_timeout)
    }

    fn count_half_open(&mut self, cx: &mut Context<H>) {
        let state = self.status.state;
        let half_open = self.listener.is_some()
            || state.owes_rep()
            || state.awaits_rtu()
            || state == State::SidrReqReceived;
        let others = cx.half_open.saturating_sub(self.half_open.into());
        cx.half_open = others.saturating_add(half_open.into());
        self.half_open = half_open;
    }

    fn packet(&self, message: Message) -> Packet {
        Packet::new(self.transaction, message)
    }

    fn address(&self) -> Result<&H::Address, Error> {
        Ok(&self.routes.as_ref().ok_or(Error::Invalid)?.primary.address)
    }

    fn send(&self, cx: &mut Context<H>, packet: Packet, private: &[u8]) -> Result<(), Error> {
        let mad = packet.encode(private);
        Ok(cx.host.send(&self.owner, self.address()?, &mad, false)?)
    }

    /// Answers a duplicate. If that fails, the peer asks once more.
    fn repeat(&self, cx: &mut Context<H>, packet: Packet, private: &[u8]) {
        if let Ok(address) = self.address() {
            let _ = cx
                .host
                .send(&self.owner, address, &packet.encode(private), true);
        }
    }

    /// Sends a message that awaits an answer in `state`.
    fn request(
        &mut self,
        cx: &mut Context<H>,
        packet: Packet,
        private: &[u8],
        state: State,
    ) -> Result<(), Error> {
        let agent = match packet.message {
            Message::Rep(_) => Agent::Reply,
            _ => Agent::Main,
        };
        let (to, mad) = (self.address()?, packet.encode(private));
        let pending = cx.host.request(&self.owner, to, &mad, agent, self.patience);
        self.pending = Some(pending?);
        self.enter(cx, state);
        Ok(())
    }

    pub(crate) fn failed(&mut self, cx: &mut Context<H>, request: &H::Pending, why: u32) {
        if self.pending.as_ref() != Some(request) {
            return;
        }
        let kind = match self.status.state {
            State::DreqSent => Kind::Dreq,
            State::SidrReqSent => Kind::SidrReq,
            state if state.awaits_rtu() => Kind::Rep,
            _ => Kind::Req,
        };
        match kind {
            Kind::Dreq => self.enter_timewait(cx),
            _ => self.enter(cx, State::Idle),
        }
        self.report(cx, Event::Failed(kind, why));
    }

    fn report(&mut self, cx: &mut Context<H>, event: Event<H::Inbound>) {
        self.backlog.push(event);
        if !self.cards.turn.is_filed() {
            let key = Key::Turn(cx.next_serial(), self.id);
            cx.index.file(&mut self.cards.turn, key, self.id);
            cx.wake(lane_of(self.id));
        }
    }

    /// Returns the listener that has yet to hear of this connection.
    pub(crate) fn listener(&self) -> Option<CommId> {
        self.listener
    }

    pub(crate) fn next_event(
        &mut self,
        cx: &mut Context<H>,
        listener: Option<H::Owner>,
    ) -> Option<Delivery<H>> {
        let event = self.backlog.pop();
        if self.backlog.is_empty() {
            cx.index.withdraw(&mut self.cards.turn);
        }
        self.listener = None;
        self.count_half_open(cx);
        let kind = match &event {
            Some(Event::Received(inbound)) => Kind::of(inbound.mad()),
            _ => None,
        };
        let routes = match kind {
            Some(Kind::Req | Kind::SidrReq | Kind::SidrRep | Kind::Lap) => self.routes.clone(),
            _ => None,
        };
        Some(Delivery {
            owner: self.owner.clone(),
            event: event?,
            listener,
            routes,
            remote_qpn: self.terms.remote_qpn,
        })
    }
}
