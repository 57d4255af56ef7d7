// SPDX-License-Identifier: GPL-2.0

//! Two hosts on a virtual clock.

use crate::host::{Datagram, MadLayer, ENTRIES};
use cm::{
    wire::{Kind, Message, Packet, Rep, Req},
    CommId, Command, Errand, Error, Event, Farewell, Identity, Manager, Nanos, Origin, PathRecord,
    Room, Route, State, Verdict,
};
use sim::{Random, MS, SECOND};
use std::collections::BTreeMap;

pub const A: usize = 0;
pub const B: usize = 1;
pub const SERVICE: u64 = 0x0106_1234;

/// A host, and one of its connections.
pub type End = (usize, CommId);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum What {
    Got(Kind),
    Failed(Kind),
    Established,
    TimewaitOver,
}

/// An event, as a consumer has seen it.
#[derive(Clone)]
pub struct Seen {
    pub at: End,
    pub what: What,
    pub datagram: Option<Datagram>,
}

impl Seen {
    pub fn message(&self) -> Message {
        let mad = &self.datagram.as_ref().unwrap().mad;
        Packet::decode(mad).unwrap().message
    }

    pub fn says(&self, private: &[u8]) -> bool {
        let mad = &self.datagram.as_ref().unwrap().mad;
        self.message().kind().private_data(mad).starts_with(private)
    }

    pub fn reason(&self) -> u16 {
        match self.message() {
            Message::Rej(rej) => rej.reason,
            _ => panic!("{:?} is no REJ", self.what),
        }
    }
}

pub struct World {
    pub managers: [Manager<MadLayer>; 2],
    pub now: Nanos,
    pub random: Random,
    /// The percentage of datagrams lost, and that of those duplicated.
    pub faults: u32,
    /// The most by which a datagram is delayed, and so reordered.
    pub jitter_ms: u32,
    /// The next datagrams of these kinds are lost.
    pub lose: Vec<Kind>,
    /// Whether the consumers' workers are stuck.
    pub stuck: bool,
    /// How every datagram arrives.
    pub origin: Origin,
    /// The errands that wait, for as long as their worker is stuck.
    pub errands: Option<Vec<(Datagram, Errand)>>,
    pub sent: Vec<Datagram>,
    pub seen: Vec<Seen>,
    pub duplicates: usize,
    pub dropped: usize,
    in_flight: BTreeMap<(Nanos, usize), Datagram>,
    serial: usize,
}

pub fn path() -> PathRecord {
    PathRecord {
        source_lid: 1,
        destination_lid: 2,
        mtu: 3,
        pkey: 0xffff,
        life_time: 16,
        ..PathRecord::default()
    }
}

/// With the timeouts of rdma_cm.
pub fn req(qpn: u32) -> Req {
    Req {
        service_id: SERVICE,
        qpn,
        remote_response_timeout: 20,
        local_response_timeout: 20,
        max_retries: 15,
        ..Req::default()
    }
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut random = Random(seed);
        let managers = [A, B].map(|address| {
            let mut host = MadLayer::default();
            host.address = address;
            let identity = Identity {
                guid: 0xabc0 + address as u64,
                ack_delay: 15,
            };
            Manager::new(host, identity, random.any() as u32)
        });
        Self {
            managers,
            now: 0,
            random,
            faults: 0,
            jitter_ms: 0,
            lose: Vec::new(),
            stuck: false,
            origin: Origin::default(),
            errands: None,
            sent: Vec::new(),
            seen: Vec::new(),
            duplicates: 0,
            dropped: 0,
            in_flight: BTreeMap::new(),
            serial: 0,
        }
    }

    /// Returns a world in which B listens.
    pub fn listening() -> Self {
        let mut world = Self::new(1);
        world.listen(B);
        world
    }

    pub fn create(&mut self, host: usize) -> End {
        let manager = &mut self.managers[host];
        let id = manager.fresh_id();
        manager.create(id, id, Room::new().unwrap()).unwrap();
        (host, id)
    }

    pub fn destroy(&mut self, (host, id): End) {
        self.managers[host].destroy(id, Farewell::Final);
    }

    pub fn command(&mut self, (host, id): End, command: Command<'_, usize>) -> Result<(), Error> {
        self.managers[host].command(id, command, self.now)
    }

    pub fn state(&mut self, (host, id): End) -> State {
        let states = &self.managers[host].host().states;
        states.get(&id).copied().unwrap_or_default()
    }

    pub fn listen(&mut self, host: usize) -> End {
        let listener = self.create(host);
        self.command(listener, Command::Listen(SERVICE)).unwrap();
        listener
    }

    pub fn fresh_qpn(&mut self) -> u32 {
        self.serial += 1;
        self.serial as u32
    }

    pub fn connect_with(&mut self, from: usize, to: usize, req: Req) -> End {
        let client = self.create(from);
        let connect = Command::Connect {
            req,
            modifier: 0,
            routes: Route::new(to, path()).into(),
            return_lid: None,
            private: b"hello",
        };
        self.command(client, connect).unwrap();
        client
    }

    pub fn connect(&mut self, from: usize, to: usize) -> End {
        let req = req(self.fresh_qpn());
        self.connect_with(from, to, req)
    }

    pub fn accept_with(&mut self, server: End, rep: Rep) -> Result<(), Error> {
        let (modifier, private) = (0, &b"welcome"[..]);
        self.command(
            server,
            Command::Accept {
                rep,
                modifier,
                private,
            },
        )
    }

    pub fn accept(&mut self, server: End) -> Result<(), Error> {
        let rep = Rep {
            qpn: self.fresh_qpn(),
            ..Rep::default()
        };
        self.accept_with(server, rep)
    }

    /// Waits for the next event, which must be of this kind.
    #[track_caller]
    pub fn expect(&mut self, what: What) -> Seen {
        while self.seen.is_empty() {
            assert!(self.step(Nanos::MAX), "no {what:?}");
        }
        let seen = self.seen.remove(0);
        assert_eq!(seen.what, what);
        seen
    }

    /// Returns the client and the server of a connection from A to B that lacks only its RTU.
    pub fn half_open(&mut self) -> (End, End) {
        let client = self.connect(A, B);
        let server = self.expect(What::Got(Kind::Req)).at;
        self.accept(server).unwrap();
        self.expect(What::Got(Kind::Rep));
        (client, server)
    }

    pub fn established(&mut self) -> (End, End) {
        let (client, server) = self.half_open();
        self.command(client, Command::Confirm(&[])).unwrap();
        self.expect(What::Got(Kind::Rtu));
        (client, server)
    }

    pub fn count(&self, kind: Kind) -> usize {
        let kinds = self.sent.iter().map(|datagram| Kind::of(&datagram.mad));
        kinds.filter(|&sent| sent == Some(kind)).count()
    }

    pub fn last(&self, kind: Kind) -> Datagram {
        let mut sent = self.sent.iter().rev();
        sent.find(|d| Kind::of(&d.mad) == Some(kind))
            .unwrap()
            .clone()
    }

    pub fn run_for(&mut self, seconds: u64) {
        let end = self.now + seconds * SECOND;
        while self.step(end) {}
        self.set_time(end);
    }

    fn set_time(&mut self, now: Nanos) {
        self.now = now;
        self.managers.iter_mut().for_each(|m| m.host().now = now);
    }

    /// Does the next thing, unless that is after `end`. Returns whether there was any.
    pub fn step(&mut self, end: Nanos) -> bool {
        if self.poll(A) | self.poll(B) {
            return true;
        }
        let arrival = self.in_flight.keys().next().map(|&(time, _)| time);
        let timers = self.managers.iter_mut();
        let timers = timers.flat_map(|manager| [manager.deadline(), manager.host().deadline()]);
        let Some(next) = timers
            .chain([arrival])
            .flatten()
            .min()
            .filter(|&t| t <= end)
        else {
            return false;
        };
        self.set_time(next.max(self.now));
        if arrival == Some(next) {
            let (_, datagram) = self.in_flight.pop_first().unwrap();
            self.arrive(datagram);
        }
        true
    }

    /// Runs a host's timers and workers. Returns whether a consumer has seen anything.
    fn poll(&mut self, host: usize) -> bool {
        let (manager, before) = (&mut self.managers[host], self.seen.len());
        manager.expire(self.now);
        for (id, request) in manager.host().poll() {
            manager.failed(id, &request, 0, self.now);
        }
        while let Some(lane) = (!self.stuck)
            .then(|| manager.host().awake.pop_first())
            .flatten()
        {
            while let Some(delivery) = manager.next_event(lane) {
                let (what, datagram) = match delivery.event {
                    Event::Received(d) => (What::Got(Kind::of(&d.mad).unwrap()), Some(d)),
                    Event::Failed(kind, _) => (What::Failed(kind), None),
                    Event::Established => (What::Established, None),
                    Event::TimewaitOver => (What::TimewaitOver, None),
                };
                let is_request = matches!(what, What::Got(Kind::Req | Kind::SidrReq));
                assert_eq!(delivery.listener.is_some(), is_request);
                let at = (host, delivery.owner);
                self.seen.push(Seen { at, what, datagram });
            }
        }
        for datagram in std::mem::take(&mut manager.host().outbox) {
            self.transmit(datagram);
        }
        self.seen.len() > before
    }

    fn transmit(&mut self, datagram: Datagram) {
        self.sent.push(datagram.clone());
        let kind = Kind::of(&datagram.mad);
        if let Some(place) = self.lose.iter().position(|&lost| Some(lost) == kind) {
            self.lose.remove(place);
        } else if !self.random.chance(self.faults) {
            for _ in 0..=u32::from(self.random.chance(self.faults)) {
                let delay = 1 + u64::from(self.random.below(self.jitter_ms)) * MS;
                self.serial += 1;
                let key = (self.now + delay, self.serial);
                self.in_flight.insert(key, datagram.clone());
            }
        }
    }

    /// Hands a datagram to its host.
    pub fn arrive(&mut self, datagram: Datagram) {
        let verdict = self.managers[datagram.to].receive(datagram, self.now);
        match (verdict, &mut self.errands) {
            (Verdict::Deferred(datagram, errand), Some(waiting)) => {
                waiting.push((datagram, errand))
            }
            (verdict, _) => self.follow(verdict),
        }
    }

    /// Runs the errands that `verdict` leads to, and counts the outcome.
    pub fn follow(&mut self, mut verdict: Verdict<MadLayer>) {
        while let Verdict::Deferred(datagram, errand) = verdict {
            let (from, to, origin) = (datagram.from, datagram.to, self.origin);
            let manager = &mut self.managers[to];
            verdict = match (errand, Packet::decode(&datagram.mad).unwrap().message) {
                (Errand::Answer(packet), _) => {
                    let (from, to, mad) = (to, from, packet.encode(&[]));
                    manager.host().outbox.push(Datagram { from, to, mad });
                    Verdict::Taken
                }
                (Errand::Admit(id), message) => {
                    let (path, alternate) = match &message {
                        Message::Req(req) => (
                            PathRecord::primary_of(req, &origin),
                            PathRecord::alternate_of(req, &origin),
                        ),
                        _ => Default::default(),
                    };
                    let routes = cm::Routes {
                        primary: Route::new(from, path),
                        alternate: alternate.map(|path| Route::new(from, path)),
                    };
                    manager.admit(datagram, id, id, Room::new().unwrap(), routes, self.now)
                }
                (Errand::LoadPath(primary), Message::Lap(lap)) => {
                    let route = Route::new(from, primary.proposed_by(&lap, &origin));
                    manager.load_path(datagram, route)
                }
                (Errand::LoadPath(_), _) => panic!("only a LAP has a path to load"),
            };
        }
        self.duplicates += usize::from(matches!(verdict, Verdict::Duplicate));
        self.dropped += usize::from(matches!(verdict, Verdict::Dropped));
    }

    /// Has a message of the test's making arrive at B.
    pub fn forge(&mut self, message: Message) {
        let (from, to, mad) = (A, B, Packet::new(7, message).encode(&[]));
        self.arrive(Datagram { from, to, mad });
    }
}

/// Destroys every ID, after which nothing may be left.
pub fn tear_down(mut world: World, entries_before: usize) {
    for host in [A, B] {
        let ids: Vec<_> = world.managers[host].host().states.keys().copied().collect();
        ids.into_iter().for_each(|id| world.destroy((host, id)));
        assert_eq!(world.managers[host].host().deadline(), None);
        assert_eq!(world.managers[host].deadline(), None);
    }
    assert_eq!(ENTRIES.get(), entries_before);
}
