// SPDX-License-Identifier: GPL-2.0

//! From a datagram's arrival to its verdict.
//!
//! The MAD layer calls us from the worker that polls the port, which must not wait. A datagram that
//! needs the address of an unknown sender therefore goes to a worker of our own.

use crate::{
    host::{Kernel, Tree},
    Cm,
};
use cm::{
    reason,
    wire::{Kind, Message, Packet, Req},
    CommId, Errand, Inbound, Manager, Map, PathRecord, Route, Routes, Verdict,
};
use kernel::{prelude::*, sync::ArcBorrow};
use kext::{Work, WorkHandler};
use mad::{Address, Need, Received, Tally, GSI_QPN};

/// The most datagrams that can wait for the worker. More are dropped.
const MAX_ERRANDS: u64 = 4096;

/// With no errand, the datagram has not been looked at: it only keeps its place in the order.
type Waiting = (Received, Option<Errand>);

/// The datagrams that wait for the worker.
#[derive(Default)]
pub(crate) struct Errands {
    queue: Tree<u64, Waiting>,
    queued: u64,
    finished: u64,
}

impl Errands {
    /// Counts the one that the worker is busy with.
    fn unfinished(&self) -> u64 {
        self.queued.wrapping_sub(self.finished)
    }

    pub(crate) fn clear(&mut self) {
        self.queue = Tree::default();
    }
}

/// Where a datagram is being handled.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Poller,
    Worker,
}

pub(crate) fn on_arrival(cm: ArcBorrow<'_, Cm>, mad: Received) {
    let overtakes = mad.kind() == Some(Kind::Rej)
        && Manager::<Kernel>::follows_errands(mad.mad())
        && cm.state.lock().errands.unfinished() > 0;
    match overtakes {
        true => postpone(cm, mad, None),
        false => handle(cm, mad, None, Place::Poller),
    }
}

fn postpone(cm: ArcBorrow<'_, Cm>, mad: Received, errand: Option<Errand>) {
    let spare = Tree::<u64, Waiting>::spare();
    let errands = &mut cm.state.lock().errands;
    match spare.filter(|_| errands.unfinished() < MAX_ERRANDS) {
        Some(spare) => {
            errands.queue.insert(spare, errands.queued, (mad, errand));
            errands.queued = errands.queued.wrapping_add(1);
            Work::<Cm>::queue(cm);
        }
        None => mad.port().count(Tally::Dropped, mad.kind()),
    }
}

impl WorkHandler for Cm {
    fn work(&self) -> &Work<Self> {
        &self.errand_work
    }

    fn run_work(cm: ArcBorrow<'_, Self>) {
        let next = || cm.state.lock().errands.queue.pop_first();
        while let Some((mad, errand)) = next() {
            handle(cm, mad, errand, Place::Worker);
            {
                let errands = &mut cm.state.lock().errands;
                errands.finished = errands.finished.wrapping_add(1);
            }
            kernel::task::might_sleep();
        }
    }
}

fn handle(cm: ArcBorrow<'_, Cm>, mad: Received, errand: Option<Errand>, place: Place) {
    let (port, kind) = (mad.port().clone(), mad.kind());
    let mut verdict = match errand {
        Some(errand) => Verdict::Deferred(mad, errand),
        None => Cm::update(cm, |state, now| state.manager.receive(mad, now)),
    };
    loop {
        let (mad, errand) = match verdict {
            Verdict::Taken => return,
            Verdict::Duplicate => return port.count(Tally::Duplicate, kind),
            Verdict::Dropped => return port.count(Tally::Dropped, kind),
            Verdict::Deferred(mad, errand) => (mad, errand),
        };
        let known = cm.state.lock().senders.get(&mad.sender_key());
        let sender = match (known, place) {
            (Some(sender), _) => Some(sender),
            (None, Place::Worker) => resolve_sender(cm, &mad),
            (None, Place::Poller) => return postpone(cm, mad, Some(errand)),
        };
        let outcome = sender.and_then(|sender| match errand {
            Errand::Answer(packet) => answer(&sender, &packet),
            Errand::Admit(id) => admit(cm, mad, sender, id),
            Errand::LoadPath(primary) => load_path(cm, mad, &sender, &primary),
        });
        verdict = outcome.unwrap_or(Verdict::Dropped);
    }
}

fn resolve_sender(cm: ArcBorrow<'_, Cm>, mad: &Received) -> Option<Address> {
    let sender = mad.resolve_sender().ok()?;
    Cm::update(cm, |state, now| {
        state.senders.insert(mad.sender_key(), sender.clone(), now)
    });
    Some(sender)
}

// These four are not inlined, so that their frames do not add up in `handle`.
#[inline(never)]
fn answer(sender: &Address, packet: &Packet) -> Option<Verdict<Kernel>> {
    let mad = packet.encode(&[]);
    sender.send(GSI_QPN, &mad, Need::Optional).ok()?;
    Some(match packet.message {
        // A DREQ for no connection is most likely one whose DREP has been lost.
        Message::Drep(_) => Verdict::Duplicate,
        _ => Verdict::Taken,
    })
}

#[inline(never)]
fn admit(
    cm: ArcBorrow<'_, Cm>,
    mad: Received,
    sender: Address,
    id: CommId,
) -> Option<Verdict<Kernel>> {
    let packet = Packet::decode(mad.mad())?;
    let routes = match &packet.message {
        Message::Req(req) => match routes_of(req, &mad, &sender) {
            Ok(routes) => routes,
            Err(reason) => {
                // The peer is told a GID that it could try.
                let gid = mad.port().gid();
                let info = gid.as_ref().map_or(&[][..], |gid| gid);
                return answer(&sender, &packet.refusal(req, reason, info));
            }
        },
        // A SIDR_REQ describes no path.
        _ => Route::new(sender, PathRecord::default()).into(),
    };
    let (owner, room) = Cm::allocate(cm, id).ok()?;
    Some(Cm::update(cm, |state, now| {
        state.manager.admit(mad, id, owner, room, routes, now)
    }))
}

/// Returns the routes back along the paths of a REQ, or the reason to reject it.
#[inline(never)]
fn routes_of(req: &Req, mad: &Received, sender: &Address) -> Result<Routes<Address>, u16> {
    let origin = mad.origin(sender);
    let primary = sender.along(&PathRecord::primary_of(req, &origin));
    let mut primary = primary.map_err(|_| reason::INVALID_GID)?;
    primary.address.set_data_lid(req.primary.local_lid);
    let alternate = PathRecord::alternate_of(req, &origin).map(|path| sender.beside(&path));
    let alternate = alternate.transpose();
    Ok(Routes {
        primary,
        alternate: alternate.map_err(|_| reason::INVALID_ALTERNATE_GID)?,
    })
}

/// RoCE has no alternate paths.
#[inline(never)]
fn load_path(
    cm: ArcBorrow<'_, Cm>,
    mad: Received,
    sender: &Address,
    primary: &PathRecord,
) -> Option<Verdict<Kernel>> {
    match Packet::decode(mad.mad())?.message {
        Message::Lap(lap) if !sender.fabric().is_roce() => {
            let path = primary.proposed_by(&lap, &mad.origin(sender));
            let route = sender.beside(&path).ok()?;
            Some(cm.state.lock().manager.load_path(mad, route))
        }
        _ => None,
    }
}
