// SPDX-License-Identifier: GPL-2.0

//! What a connection does when its peer speaks.

use super::{Connection, LapState, State, Terms};
use crate::{
    index::Key,
    manager::Context,
    reason, time,
    wire::{Dreq, Ids, Lap, Message, Mra, Packet, Rej, Rep, Req, Subject, Transport},
    CommId, Errand, Event, Host, Inbound, Patience, Route, Routes, Verdict,
};

/// The time that an MRA asks for, 69 s. It is also the most that a peer can make us wait for an RTU
/// at one go, since meanwhile it takes up one of the places for half-open connections.
const LONG_WAIT: u8 = 24;

impl<H: Host> Connection<H> {
    /// Returns whether `id` is the peer's, or could be.
    pub(crate) fn may_be_with(&self, id: CommId) -> bool {
        self.status.remote_id.is_none_or(|known| known == id)
    }

    /// Returns whether this is a connection with the peer's `id`, or was one a moment ago.
    pub(crate) fn is_with(&self, id: CommId) -> bool {
        self.status.remote_id == Some(id) && self.status.state != State::Idle
    }

    fn take(&mut self, cx: &mut Context<H>, inbound: H::Inbound, state: State) -> Verdict<H> {
        match state {
            State::Timewait => self.enter_timewait(cx),
            _ => self.enter(cx, state),
        }
        self.report(cx, Event::Received(inbound));
        Verdict::Taken
    }

    /// Starts life with a request for `listener`.
    pub(crate) fn on_request(
        &mut self,
        cx: &mut Context<H>,
        inbound: H::Inbound,
        packet: &Packet,
        listener: CommId,
        routes: Routes<H::Address>,
    ) -> Verdict<H> {
        self.listener = Some(listener);
        self.transaction = packet.transaction;
        self.routes = Some(routes);
        match &packet.message {
            Message::Req(req) => {
                self.note_req(cx, req);
                self.take(cx, inbound, State::ReqReceived)
            }
            Message::SidrReq(req) => {
                let key = Key::Lookup(inbound.sender(), req.request_id);
                cx.index.file(&mut self.cards.name, key, self.id);
                self.status.remote_id = Some(req.request_id);
                self.status.service_id = req.service_id;
                self.take(cx, inbound, State::SidrReqReceived)
            }
            _ => Verdict::Dropped,
        }
    }

    fn note_peer(&mut self, cx: &mut Context<H>, guid: u64, id: CommId, qpn: u32) {
        let (name, claim) = (Key::Peer(guid, id), Key::QueuePair(guid, qpn));
        cx.index.file(&mut self.cards.name, name, self.id);
        cx.index.file(&mut self.cards.claim, claim, self.id);
        self.status.remote_id = Some(id);
        self.terms.remote_qpn = qpn;
    }

    fn note_req(&mut self, cx: &mut Context<H>, req: &Req) {
        self.status.service_id = req.service_id;
        self.patience = Patience {
            timeout_ms: time::sum_in_ms(req.local_response_timeout.min(LONG_WAIT), 0),
            retries: req.max_retries,
        };
        self.terms = Terms {
            transport: req.transport().unwrap_or_default(),
            passive: true,
            send_psn: req.starting_psn,
            initiator_depth: req.responder_resources,
            responder_resources: req.initiator_depth,
            retry_count: req.retry_count,
            rnr_retry_count: req.rnr_retry_count,
            ..Terms::default()
        };
        self.note_peer(cx, req.guid, req.local_id, req.qpn);
    }

    fn ask_for_time(&self, cx: &mut Context<H>, subject: Subject) {
        let mra = Mra {
            ids: self.ids(),
            subject,
            service_timeout: LONG_WAIT,
        };
        self.repeat(cx, self.packet(Message::Mra(mra)), &[]);
    }

    /// A REP that has been lost is sent again by its own timer.
    pub(crate) fn on_repeated_req(&self, cx: &mut Context<H>, transaction: u64) -> Verdict<H> {
        match self.status.state {
            State::MraReqSent => self.ask_for_time(cx, Subject::Req),
            State::Timewait => {
                let ids = Ids {
                    local: 0,
                    ..self.ids()
                };
                let rej = Rej::new(ids, Subject::Req, reason::STALE_CONNECTION, &[]);
                self.repeat(cx, Packet::new(transaction, Message::Rej(rej)), &[]);
            }
            _ => {}
        }
        Verdict::Duplicate
    }

    /// Returns the queue pair that a REP offers, if this connection awaits one.
    pub(crate) fn offered_qpn(&self, rep: &Rep) -> Option<u32> {
        let qpn = match self.terms.transport {
            Transport::Xrc => rep.xrc_qpn,
            Transport::Rc | Transport::Uc => rep.qpn,
        };
        self.status.state.awaits_rep().then_some(qpn)
    }

    pub(crate) fn on_rep(
        &mut self,
        cx: &mut Context<H>,
        inbound: H::Inbound,
        rep: &Rep,
        qpn: u32,
    ) -> Verdict<H> {
        self.note_peer(cx, rep.guid, rep.ids.local, qpn);
        self.terms.send_psn = rep.starting_psn;
        self.terms.initiator_depth = rep.responder_resources;
        self.terms.responder_resources = rep.initiator_depth;
        self.terms.rnr_retry_count = rep.rnr_retry_count;
        if let Some(Routes { primary, alternate }) = &mut self.routes {
            for route in alternate.iter_mut().chain([primary]) {
                route.ack_timeout = time::ack_timeout(route.path.life_time, rep.ack_delay);
            }
        }
        self.take(cx, inbound, State::RepReceived)
    }

    /// The REQ stays outstanding, and so ends in a REJ, a better REP or a timeout.
    pub(crate) fn on_stale_rep(&self, cx: &mut Context<H>, rep: &Rep) -> Verdict<H> {
        let ids = rep.ids.reversed();
        let rej = Rej::new(ids, Subject::Rep, reason::STALE_CONNECTION, &[]);
        let _ = self.send(cx, self.packet(Message::Rej(rej)), &[]);
        Verdict::Taken
    }

    pub(crate) fn on_repeated_rep(&self, cx: &mut Context<H>) -> Verdict<H> {
        match self.status.state {
            _ if self.terms.passive => return Verdict::Dropped,
            State::MraRepSent => self.ask_for_time(cx, Subject::Rep),
            State::Established => {
                self.repeat(cx, self.packet(Message::Rtu(self.ids())), &self.last_words);
            }
            _ => {}
        }
        Verdict::Duplicate
    }

    pub(crate) fn on_rtu(&mut self, cx: &mut Context<H>, inbound: H::Inbound) -> Verdict<H> {
        match self.status.state {
            state if state.awaits_rtu() => self.take(cx, inbound, State::Established),
            state if state.owes_rep() || !self.terms.passive => Verdict::Dropped,
            _ => Verdict::Duplicate,
        }
    }

    pub(crate) fn on_mra(
        &mut self,
        cx: &mut Context<H>,
        inbound: H::Inbound,
        mra: &Mra,
    ) -> Verdict<H> {
        let next = match (self.status.state, mra.subject) {
            (State::ReqSent, Subject::Req) => State::MraReqReceived,
            (State::RepSent, Subject::Rep) => State::MraRepReceived,
            (State::MraReqReceived, Subject::Req) | (State::MraRepReceived, Subject::Rep) => {
                return Verdict::Duplicate
            }
            _ => return Verdict::Dropped,
        };
        if let Some(pending) = &self.pending {
            // We chose whom to send a REQ, but anybody can be sent a REP.
            let most = if next == State::MraRepReceived {
                LONG_WAIT
            } else {
                u8::MAX
            };
            let timeout_ms =
                time::sum_in_ms(mra.service_timeout.min(most), self.ack_timeout().min(most));
            cx.host.extend(pending, timeout_ms);
        }
        self.take(cx, inbound, next)
    }

    pub(crate) fn on_rej(
        &mut self,
        cx: &mut Context<H>,
        inbound: H::Inbound,
        rej: &Rej,
    ) -> Verdict<H> {
        let state = self.status.state;
        let early = state.awaits_rep() || state.owes_rep() || state.awaits_rtu();
        let late = state.owes_rtu() || matches!(state, State::Established | State::DreqSent);
        if early && rej.reason != reason::STALE_CONNECTION {
            self.take(cx, inbound, State::Idle)
        } else if early || late {
            self.take(cx, inbound, State::Timewait)
        } else {
            Verdict::Dropped
        }
    }

    pub(crate) fn on_dreq(
        &mut self,
        cx: &mut Context<H>,
        inbound: H::Inbound,
        transaction: u64,
        dreq: &Dreq,
    ) -> Verdict<H> {
        match self.status.state {
            _ if dreq.remote_qpn != self.terms.local_qpn => Verdict::Dropped,
            State::RepSent | State::MraRepReceived | State::Established | State::DreqSent => {
                self.transaction = transaction;
                self.remember(&[]);
                self.take(cx, inbound, State::DreqReceived)
            }
            State::DreqReceived => Verdict::Duplicate,
            State::Timewait => {
                let drep = Packet::new(transaction, Message::Drep(self.ids()));
                self.repeat(cx, drep, &self.last_words);
                Verdict::Duplicate
            }
            _ => Verdict::Dropped,
        }
    }

    /// When two DREQs cross, the DREP for ours finds us having received the other.
    pub(crate) fn on_drep(&mut self, cx: &mut Context<H>, inbound: H::Inbound) -> Verdict<H> {
        match self.status.state {
            State::DreqSent | State::DreqReceived => self.take(cx, inbound, State::Timewait),
            State::Timewait => Verdict::Duplicate,
            _ => Verdict::Dropped,
        }
    }

    pub(crate) fn on_sidr_rep(&mut self, cx: &mut Context<H>, inbound: H::Inbound) -> Verdict<H> {
        match self.status.state {
            State::SidrReqSent => self.take(cx, inbound, State::Idle),
            _ => Verdict::Dropped,
        }
    }

    /// Without the `route` that the LAP proposes, asks the host to resolve it.
    pub(crate) fn on_lap(
        &mut self,
        cx: &mut Context<H>,
        inbound: H::Inbound,
        transaction: u64,
        lap: &Lap,
        route: Option<Route<H::Address>>,
    ) -> Verdict<H> {
        let meant = lap.remote_qpn == self.terms.local_qpn;
        let (Some(routes), State::Established, true) = (&mut self.routes, self.status.state, meant)
        else {
            return Verdict::Dropped;
        };
        match (self.status.lap, route) {
            (LapState::Received, _) => Verdict::Duplicate,
            (LapState::MraSent, _) => {
                self.ask_for_time(cx, Subject::Other);
                Verdict::Duplicate
            }
            (_, None) => Verdict::Deferred(inbound, Errand::LoadPath(routes.primary.path)),
            (_, route) => {
                routes.alternate = route;
                self.status.lap = LapState::Received;
                self.transaction = transaction;
                self.take(cx, inbound, State::Established)
            }
        }
    }
}
