// SPDX-License-Identifier: GPL-2.0

//! What a connection does when its consumer asks.

use super::{Connection, LapState, State, Status, Terms};
use crate::{
    index::Key,
    manager::Context,
    reason, time,
    wire::{
        copy, Dreq, Info, Message, Packet, Rej, Rep, Req, SidrRep, SidrReq, Subject, Transport,
    },
    Command, Error, Event, Farewell, Host, Patience, Route, Routes,
};

/// Queue pair numbers and packet sequence numbers have 24 bits.
const LOW_24: u32 = 0xff_ffff;

type Outcome = Result<(), Error>;

impl<H: Host> Connection<H> {
    pub(crate) fn command(
        &mut self,
        cx: &mut Context<H>,
        command: Command<'_, H::Address>,
    ) -> Outcome {
        let state = self.status.state;
        let unused = state == State::Idle && self.backlog.is_empty();
        match command {
            Command::Listen(service_id) if unused => self.listen(cx, service_id),
            Command::Connect {
                req,
                modifier,
                routes,
                return_lid,
                private,
            } if unused => {
                let req = self.start_connecting(cx, req, routes, return_lid)?;
                let mut packet = self.packet(Message::Req(req));
                packet.modifier = modifier;
                self.request(cx, packet, private, State::ReqSent)
            }
            Command::Accept {
                rep,
                modifier,
                private,
            } if state.owes_rep() => self.accept(cx, rep, modifier, private),
            Command::Confirm(private) if state.owes_rtu() => {
                self.send(cx, self.packet(Message::Rtu(self.ids())), private)?;
                self.remember(private);
                self.enter(cx, State::Established);
                Ok(())
            }
            Command::Reject {
                reason,
                info,
                private,
            } => self.reject(cx, reason, info, private),
            Command::Delay => self.delay(cx),
            Command::Disconnect(private) if state == State::Established => {
                let dreq = self.start_disconnecting(cx);
                self.request(cx, dreq, private, State::DreqSent)
                    .inspect_err(|_| self.enter_timewait(cx))
            }
            Command::ConfirmDisconnect(private) if state == State::DreqReceived => {
                self.remember(private);
                self.enter_timewait(cx);
                self.send(cx, self.packet(Message::Drep(self.ids())), private)
            }
            Command::Lookup {
                service_id,
                route,
                patience,
                private,
            } if unused => self.look_up(cx, service_id, route, patience, private),
            Command::Resolve {
                rep,
                modifier,
                info,
                private,
            } if state == State::SidrReqReceived => self.resolve(cx, rep, modifier, info, private),
            Command::Established if state.awaits_rtu() => {
                self.enter(cx, State::Established);
                self.report(cx, Event::Established);
                Ok(())
            }
            Command::Established if state == State::Established => Err(Error::Connected),
            Command::Migrated if state == State::Established => self.migrate(cx),
            _ => Err(Error::Invalid),
        }
    }

    /// Forgets any earlier use of the ID.
    fn start(&mut self, cx: &mut Context<H>, service_id: u64) {
        self.status = Status {
            service_id,
            ..Status::default()
        };
        self.transaction = cx.new_transaction(self.id);
    }

    pub(super) fn remember(&mut self, private: &[u8]) {
        self.last_words.fill(0);
        copy(&mut self.last_words, private);
    }

    fn listen(&mut self, cx: &mut Context<H>, wanted: u64) -> Outcome {
        let any = Command::<H::Address>::ANY_SERVICE;
        let service_id = match wanted {
            _ if wanted == any => any | u64::from(self.id),
            _ if wanted >> 56 == any >> 56 => return Err(Error::Invalid),
            _ => wanted,
        };
        let key = Key::Service(service_id);
        if cx.index.find(key).is_some() {
            return Err(Error::InUse);
        }
        self.start(cx, service_id);
        cx.index.file(&mut self.cards.name, key, self.id);
        self.enter(cx, State::Listen);
        Ok(())
    }

    /// Completes the consumer's REQ, and takes note of it.
    fn start_connecting(
        &mut self,
        cx: &mut Context<H>,
        mut req: Req,
        routes: Routes<H::Address>,
        return_lid: Option<u16>,
    ) -> Result<Req, Error> {
        let transport = req.transport().ok_or(Error::Invalid)?;
        let path = routes.primary.path;
        if let Some(Route { path: other, .. }) = &routes.alternate {
            if (other.pkey, other.mtu) != (path.pkey, path.mtu) {
                return Err(Error::Invalid);
            }
            req.alternate = other.offer(cx.identity.ack_delay, None);
        }
        req.primary = path.offer(cx.identity.ack_delay, return_lid);
        (req.local_id, req.guid) = (self.id, cx.identity.guid);
        (req.pkey, req.mtu) = (path.pkey, path.mtu);

        self.start(cx, req.service_id);
        self.routes = Some(routes);
        self.patience = Patience {
            timeout_ms: time::sum_in_ms(req.remote_response_timeout, self.ack_timeout()),
            retries: req.max_retries,
        };
        self.terms = Terms {
            transport,
            local_qpn: req.qpn & LOW_24,
            receive_psn: req.starting_psn & LOW_24,
            initiator_depth: req.initiator_depth,
            responder_resources: req.responder_resources,
            retry_count: req.retry_count,
            ..Terms::default()
        };
        if transport == Transport::Xrc {
            // These describe the direction that XRC does not have.
            (req.responder_resources, req.srq) = (0, false);
            (req.retry_count, req.rnr_retry_count) = (0, 0);
        }
        Ok(req)
    }

    fn accept(
        &mut self,
        cx: &mut Context<H>,
        wanted: Rep,
        modifier: u32,
        private: &[u8],
    ) -> Outcome {
        let mut rep = Rep {
            ids: self.ids(),
            guid: cx.identity.guid,
            ack_delay: cx.identity.ack_delay,
            ..wanted
        };
        if self.terms.is_xrc_target() {
            (rep.xrc_qpn, rep.qpn) = (rep.qpn, 0);
            (rep.initiator_depth, rep.flow_control, rep.srq) = (0, false, true);
        }
        let mut packet = self.packet(Message::Rep(rep));
        packet.modifier = modifier;
        self.request(cx, packet, private, State::RepSent)?;
        self.terms.local_qpn = wanted.qpn & LOW_24;
        self.terms.receive_psn = wanted.starting_psn & LOW_24;
        self.terms.initiator_depth = wanted.initiator_depth;
        self.terms.responder_resources = wanted.responder_resources;
        Ok(())
    }

    fn reject(&mut self, cx: &mut Context<H>, reason: u16, info: &[u8], private: &[u8]) -> Outcome {
        let state = self.status.state;
        let subject = match state {
            _ if state.owes_rep() => Subject::Req,
            _ if state.owes_rtu() => Subject::Rep,
            _ if state.awaits_rep() || state.awaits_rtu() => Subject::Other,
            _ => return Err(Error::Invalid),
        };
        let mut ids = self.ids();
        if state == State::ReqReceived {
            // The peer has not been told of our ID.
            ids.local = 0;
        }
        if state.awaits_rtu() {
            // The peer may have begun to send.
            self.enter_timewait(cx);
        } else {
            self.enter(cx, State::Idle);
        }
        let rej = Rej::new(ids, subject, reason, info);
        self.send(cx, self.packet(Message::Rej(rej)), private)
    }

    fn delay(&mut self, cx: &mut Context<H>) -> Outcome {
        let next = match self.status.state {
            State::ReqReceived => State::MraReqSent,
            State::RepReceived => State::MraRepSent,
            State::Established if self.status.lap == LapState::Received => {
                self.status.lap = LapState::MraSent;
                State::Established
            }
            _ => return Err(Error::Invalid),
        };
        self.enter(cx, next);
        Ok(())
    }

    fn start_disconnecting(&mut self, cx: &mut Context<H>) -> Packet {
        self.transaction = cx.new_transaction(self.id);
        self.remember(&[]);
        self.packet(Message::Dreq(Dreq {
            ids: self.ids(),
            remote_qpn: self.terms.remote_qpn,
        }))
    }

    fn look_up(
        &mut self,
        cx: &mut Context<H>,
        service_id: u64,
        route: Route<H::Address>,
        patience: Patience,
        private: &[u8],
    ) -> Outcome {
        let req = Message::SidrReq(SidrReq {
            request_id: self.id,
            pkey: route.path.pkey,
            service_id,
        });
        self.start(cx, service_id);
        self.routes = Some(route.into());
        self.patience = patience;
        self.request(cx, self.packet(req), private, State::SidrReqSent)
    }

    fn resolve(
        &mut self,
        cx: &mut Context<H>,
        mut rep: SidrRep,
        modifier: u32,
        info: &[u8],
        private: &[u8],
    ) -> Outcome {
        (rep.request_id, rep.service_id) = (self.ids().remote, self.status.service_id);
        (rep.info, rep.info_length) = Info::new(info);
        let mut packet = self.packet(Message::SidrRep(rep));
        packet.modifier = modifier;
        self.send(cx, packet, private)?;
        self.enter(cx, State::Idle);
        Ok(())
    }

    /// The path that was left becomes the alternate.
    fn migrate(&mut self, cx: &mut Context<H>) -> Outcome {
        match (&mut self.routes, self.status.lap) {
            (
                Some(Routes {
                    primary,
                    alternate: Some(alternate),
                }),
                LapState::Untouched | LapState::Idle,
            ) => core::mem::swap(primary, alternate),
            _ => return Err(Error::Invalid),
        }
        self.status.lap = LapState::Idle;
        self.enter(cx, State::Established);
        Ok(())
    }

    /// Tells the peer once, if it is owed a word, and leaves every index.
    pub(crate) fn close(&mut self, cx: &mut Context<H>, farewell: Farewell) {
        let (reason, status) = match farewell {
            Farewell::NoListener => (reason::INVALID_SERVICE_ID, reason::SIDR_UNSUPPORTED),
            Farewell::Final | Farewell::Overloaded => (reason::CONSUMER, reason::SIDR_REJECTED),
        };
        // A peer that does not hear of it runs into its timeout.
        let _ = match self.status.state {
            State::ReqReceived if farewell == Farewell::Overloaded => Ok(()),
            state if state.awaits_rep() => {
                let guid = cx.identity.guid.to_be_bytes();
                self.reject(cx, reason::TIMEOUT, &guid, &[])
            }
            // The queue pair of an XRC target is shared, and outlives whoever connected it.
            State::Established if self.terms.is_xrc_target() => Ok(()),
            State::Established => {
                let dreq = self.start_disconnecting(cx);
                self.send(cx, dreq, &[])
            }
            State::DreqReceived => self.send(cx, self.packet(Message::Drep(self.ids())), &[]),
            State::SidrReqReceived => {
                let rep = SidrRep {
                    status,
                    ..SidrRep::default()
                };
                self.resolve(cx, rep, 0, &[], &[])
            }
            _ => self.reject(cx, reason, &[], &[]),
        };
        self.listener = None;
        cx.index.withdraw(&mut self.cards.turn);
        self.enter(cx, State::Idle);
    }
}
