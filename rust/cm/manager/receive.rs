// SPDX-License-Identifier: GPL-2.0

//! Finds the connection that a message is for, or decides whether to make one.

use super::{Context, Manager, Room};
use crate::{
    connection::Connection,
    index::Key,
    reason,
    wire::{Ids, Mad, Message, Packet, Rej, Rep, Req, SidrRep, Subject},
    CommId, Command, Host, Inbound, Map, Nanos, PathRecord, Route, Routes,
};

/// The most connections that peers can have asked for without having completed them. Beyond it
/// requests are dropped, so that honest peers ask again.
pub const MAX_HALF_OPEN: usize = 8192;

/// The codes for 256 to 4096 bytes, and Omni-Path's two larger ones.
const MTUS: core::ops::RangeInclusive<u8> = 1..=7;

/// What has become of a message.
pub enum Verdict<H: Host> {
    /// It has had its effect.
    Taken,
    /// It has been seen before.
    Duplicate,
    /// It is malformed or unexpected, or there is no room for it.
    Dropped,
    /// It needs something that may sleep.
    Deferred(H::Inbound, Errand),
}

/// What the host is to do with a message, where it can sleep. It may also drop the message.
#[derive(Clone, Copy)]
pub enum Errand {
    /// Send this to its sender.
    Answer(Packet),
    /// Resolve the routes of the REQ or SIDR_REQ, and call [`Manager::admit`] with this ID.
    Admit(CommId),
    /// Resolve the LAP's alternate to this path, and call [`Manager::load_path`].
    LoadPath(PathRecord),
}

impl Packet {
    /// Returns the REJ for `req`, which this packet carries, from one who keeps no record of it.
    pub fn refusal(&self, req: &Req, reason: u16, info: &[u8]) -> Self {
        let ids = Ids {
            local: 0,
            remote: req.local_id,
        };
        let rej = Rej::new(ids, Subject::Req, reason, info);
        Self::new(self.transaction, Message::Rej(rej))
    }
}

/// The first look at a request.
enum Screening<H: Host> {
    Welcome { listener: CommId },
    Refused(Packet),
    Settled(Verdict<H>),
}

impl<H: Host> Manager<H> {
    /// Handles a datagram from anybody.
    pub fn receive(&mut self, inbound: H::Inbound, now: Nanos) -> Verdict<H> {
        self.cx.now = now;
        let Some(packet) = Packet::decode(inbound.mad()) else {
            return Verdict::Dropped;
        };
        let transaction = packet.transaction;
        let verdict = match &packet.message {
            Message::Req(_) | Message::SidrReq(_) => Some(match self.screen(&inbound, &packet) {
                Screening::Welcome { .. } => {
                    Verdict::Deferred(inbound, Errand::Admit(self.fresh_id()))
                }
                Screening::Refused(answer) => Verdict::Deferred(inbound, Errand::Answer(answer)),
                Screening::Settled(verdict) => verdict,
            }),
            Message::Rep(rep) => self.on_rep(inbound, rep),
            Message::Rej(rej) => self.on_rej(inbound, rej),
            Message::Mra(mra) => self
                .addressee(mra.ids)
                .map(|(to, cx)| to.on_mra(cx, inbound, mra)),
            Message::Rtu(ids) => self.partner(*ids).map(|(to, cx)| to.on_rtu(cx, inbound)),
            Message::Dreq(dreq) => Some(match self.partner(dreq.ids) {
                Some((to, cx)) => to.on_dreq(cx, inbound, transaction, dreq),
                // Our DREP has been lost, and the connection forgotten.
                None => {
                    let drep = Packet::new(transaction, Message::Drep(dreq.ids.reversed()));
                    Verdict::Deferred(inbound, Errand::Answer(drep))
                }
            }),
            Message::Drep(ids) => self.partner(*ids).map(|(to, cx)| to.on_drep(cx, inbound)),
            Message::SidrRep(rep) => self
                .connections
                .get_mut(&rep.request_id)
                .map(|to| to.on_sidr_rep(&mut self.cx, inbound)),
            Message::Lap(lap) => self
                .partner(lap.ids)
                .map(|(to, cx)| to.on_lap(cx, inbound, transaction, lap, None)),
            // We send no LAP that it could answer.
            Message::Apr(_) => None,
        };
        verdict.unwrap_or(Verdict::Dropped)
    }

    /// Completes [`Errand::Admit`]. Meanwhile the request may have become unwelcome.
    pub fn admit(
        &mut self,
        inbound: H::Inbound,
        id: CommId,
        owner: H::Owner,
        room: Room<H>,
        routes: Routes<H::Address>,
        now: Nanos,
    ) -> Verdict<H> {
        self.cx.now = now;
        let Some(packet) = Packet::decode(inbound.mad()) else {
            return Verdict::Dropped;
        };
        let listener = match self.screen(&inbound, &packet) {
            Screening::Welcome { listener } => listener,
            Screening::Refused(answer) => {
                return Verdict::Deferred(inbound, Errand::Answer(answer))
            }
            Screening::Settled(verdict) => return verdict,
        };
        let created = self.create(id, owner, room).ok();
        match created.and_then(|()| self.connections.get_mut(&id)) {
            Some(new) => new.on_request(&mut self.cx, inbound, &packet, listener, routes),
            None => Verdict::Dropped,
        }
    }

    /// Completes [`Errand::LoadPath`].
    pub fn load_path(&mut self, inbound: H::Inbound, route: Route<H::Address>) -> Verdict<H> {
        let Some(Packet {
            transaction,
            message: Message::Lap(lap),
            ..
        }) = Packet::decode(inbound.mad())
        else {
            return Verdict::Dropped;
        };
        match self.partner(lap.ids) {
            Some((to, cx)) => to.on_lap(cx, inbound, transaction, &lap, Some(route)),
            None => Verdict::Dropped,
        }
    }

    /// Returns whether a datagram could call off a request that is still on an errand, and should
    /// therefore wait for the errands before it.
    pub fn follows_errands(mad: &Mad) -> bool {
        matches!(
            Packet::decode(mad),
            Some(Packet { message: Message::Rej(rej), .. }) if rej.ids.remote == 0
        )
    }

    /// Finds the connection that a message names, which need not know the sender yet.
    fn addressee(&mut self, ids: Ids) -> Option<(&mut Connection<H>, &mut Context<H>)> {
        let found = self.connections.get_mut(&ids.remote)?;
        found
            .may_be_with(ids.local)
            .then_some((found, &mut self.cx))
    }

    /// Finds the connection that has both of a message's IDs.
    fn partner(&mut self, ids: Ids) -> Option<(&mut Connection<H>, &mut Context<H>)> {
        self.addressee(ids)
            .filter(|(found, _)| found.is_with(ids.local))
    }

    fn screen(&mut self, inbound: &H::Inbound, packet: &Packet) -> Screening<H> {
        let screening = match &packet.message {
            Message::Req(req) => self.screen_req(packet, req),
            Message::SidrReq(req) => {
                let find = |key| self.cx.index.find(key);
                if find(Key::Lookup(inbound.sender(), req.request_id)).is_some() {
                    Screening::Settled(Verdict::Duplicate)
                } else if let Some(listener) = find(Key::Service(req.service_id)) {
                    Screening::Welcome { listener }
                } else {
                    let rep = SidrRep {
                        request_id: req.request_id,
                        service_id: req.service_id,
                        status: reason::SIDR_UNSUPPORTED,
                        ..SidrRep::default()
                    };
                    Screening::Refused(Packet::new(packet.transaction, Message::SidrRep(rep)))
                }
            }
            _ => Screening::Settled(Verdict::Dropped),
        };
        match screening {
            Screening::Welcome { .. } if self.cx.half_open >= MAX_HALF_OPEN => {
                Screening::Settled(Verdict::Dropped)
            }
            _ => screening,
        }
    }

    fn screen_req(&mut self, packet: &Packet, req: &Req) -> Screening<H> {
        let known = self.cx.index.find(Key::Peer(req.guid, req.local_id));
        if let Some(known) = known.and_then(|id| self.connections.get(&id)) {
            return Screening::Settled(known.on_repeated_req(&mut self.cx, packet.transaction));
        }
        let reason = match self.cx.index.find(Key::Service(req.service_id)) {
            _ if self.end_stale(req.guid, req.qpn) => reason::STALE_CONNECTION,
            None => reason::INVALID_SERVICE_ID,
            _ if req.transport().is_none() => reason::INVALID_TRANSPORT,
            _ if !MTUS.contains(&req.mtu) => reason::INVALID_MTU,
            Some(listener) => return Screening::Welcome { listener },
        };
        Screening::Refused(packet.refusal(req, reason, &[]))
    }

    /// A peer that offers a queue pair to which we are connected has forgotten that connection.
    /// Returns whether this is so, and starts to disconnect.
    fn end_stale(&mut self, guid: u64, qpn: u32) -> bool {
        let stale = self.cx.index.find(Key::QueuePair(guid, qpn));
        if let Some(id) = stale {
            // If it is not established, it is about to fail or to end without our help.
            let _ = self.command(id, Command::Disconnect(&[]), self.cx.now);
        }
        stale.is_some()
    }

    fn on_rep(&mut self, inbound: H::Inbound, rep: &Rep) -> Option<Verdict<H>> {
        let (to, cx) = self.addressee(rep.ids)?;
        let Some(qpn) = to.offered_qpn(rep) else {
            return to.is_with(rep.ids.local).then(|| to.on_repeated_rep(cx));
        };
        if cx.index.find(Key::Peer(rep.guid, rep.ids.local)).is_some() {
            return None;
        }
        let stale = self.end_stale(rep.guid, qpn);
        let (to, cx) = self.addressee(rep.ids)?;
        Some(match stale {
            true => to.on_stale_rep(cx, rep),
            false => to.on_rep(cx, inbound, rep, qpn),
        })
    }

    /// One who gives up before our answer does not know our ID, and gives its GUID instead.
    fn on_rej(&mut self, inbound: H::Inbound, rej: &Rej) -> Option<Verdict<H>> {
        let mut ids = rej.ids;
        if rej.reason == reason::TIMEOUT {
            let guid = u64::from_be_bytes(*rej.info.0.first_chunk()?);
            let found = self.cx.index.find(Key::Peer(guid, ids.local));
            ids.remote = found.unwrap_or(ids.remote);
        }
        let (to, cx) = self.addressee(ids)?;
        Some(to.on_rej(cx, inbound, rej))
    }
}
