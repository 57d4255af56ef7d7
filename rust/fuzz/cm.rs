// SPDX-License-Identifier: GPL-2.0

//! Two connection managers, with consumers that follow no rules and a third party that forges MADs.
//!
//! The model of the MAD layer checks every key that enters or leaves a map, and every wake-up.

#![no_main]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../sim/tests/cm/host.rs"]
mod host;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../sim/tests/cm/world.rs"]
mod world;

use cm::wire::{Glimpse, Ids, Kind, Mad, Message, Packet, Req, SidrRep};
use cm::{
    Command, Fabric, Manager, Nanos, Origin, PathRecord, Patience, Route, Routes, State, Verdict,
};
use fuzz::Input;
use host::{Datagram, MadLayer, ENTRIES};
use std::collections::{BTreeMap, BTreeSet};
use world::{path, req, tear_down, End, What, World, A, B, SERVICE};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| Run::play(&mut Input(bytes)));

/// The most map entries that a connection takes.
const ENTRIES_EACH: usize = 4;

struct Run {
    world: World,
    /// The IDs that consumers hold, oldest first.
    ends: Vec<End>,
    /// What each has been told since it last started.
    told: BTreeMap<End, Vec<What>>,
    /// Those that have yet to hear that their timewait is over.
    waiting: BTreeSet<End>,
}

impl Run {
    fn play(input: &mut Input<'_>) {
        let mut run = Self {
            world: World::new(input.byte().into()),
            ends: Vec::new(),
            told: BTreeMap::new(),
            waiting: BTreeSet::new(),
        };
        for host in [A, B] {
            let listener = run.world.listen(host);
            run.adopt(listener);
        }
        for _ in 0..input.below(3) {
            let (client, server) = run.world.established();
            [client, server].into_iter().for_each(|end| run.adopt(end));
        }
        while !input.is_empty() {
            run.step(input);
            run.check();
        }
        run.finish();
    }

    fn adopt(&mut self, end: End) {
        assert!(self.told.insert(end, Vec::new()).is_none());
        self.ends.push(end);
    }

    /// A recent ID.
    fn end(&mut self, input: &mut Input<'_>) -> End {
        if self.ends.is_empty() {
            self.create(A);
        }
        self.ends[self.ends.len() - 1 - input.below(self.ends.len().min(8))]
    }

    fn create(&mut self, host: usize) -> End {
        let end = self.world.create(host);
        self.adopt(end);
        end
    }

    fn step(&mut self, input: &mut Input<'_>) {
        match input.below(16) {
            0 | 1 => self.start(input),
            2..=5 => self.command(input),
            6 | 7 => self.replay(input),
            8 | 9 => self.forge(input),
            10 => {
                let end = self.end(input);
                self.world.destroy(end);
                self.ends.retain(|&other| other != end);
                self.told.remove(&end);
                self.waiting.remove(&end);
            }
            11 => match input.below(8) {
                0 => self.world.stuck ^= true,
                1 => self.world.managers[input.below(2)].host().refuses ^= true,
                2 => self.world.faults = input.pick(&[100, 0, 30]),
                3 => self.world.jitter_ms = input.pick(&[0, 100, 6000]),
                4 => self.world.origin = any_origin(input),
                5 => _ = self.world.errands.get_or_insert_default(),
                6 => self.run_errands(),
                _ => self.world.run_for(input.pick(&[1, 5, 100])),
            },
            _ => (0..=input.below(4)).for_each(|_| _ = self.world.step(Nanos::MAX)),
        }
    }

    /// Runs the errands that have waited, whatever has become of their listeners and connections.
    fn run_errands(&mut self) {
        for (datagram, errand) in self.world.errands.take().unwrap_or_default() {
            self.world.follow(Verdict::Deferred(datagram, errand));
        }
    }

    /// Starts a new ID, or tries to start an old one again.
    fn start(&mut self, input: &mut Input<'_>) {
        let end = match input.below(4) {
            3 => self.end(input),
            host => self.create(host % 2),
        };
        let Origin {
            fabric,
            lid,
            hop_limit,
            ..
        } = self.world.origin;
        let path = PathRecord {
            fabric,
            hop_limit,
            destination_lid: lid,
            ..path()
        };
        let route = || Route::new(1 - end.0, path);
        let any = Command::<usize>::ANY_SERVICE;
        let service_id = input.pick(&[SERVICE, SERVICE, SERVICE, 1, any, any + 1]);
        let command = match input.below(4) {
            0 | 1 => Command::Connect {
                req: Req {
                    service_id,
                    service_type: input.pick(&[0, 0, 1, 2, 3]),
                    extended_type: 1,
                    max_retries: input.pick(&[2, 0]),
                    ..req(input.byte().into())
                },
                modifier: 0,
                routes: Routes {
                    primary: route(),
                    alternate: input.flag().then(route),
                },
                return_lid: None,
                private: &[],
            },
            2 => Command::Lookup {
                service_id,
                route: route(),
                patience: Patience {
                    timeout_ms: 1000,
                    retries: 2,
                },
                private: &[],
            },
            _ => Command::Listen(service_id),
        };
        if self.world.command(end, command).is_ok() {
            self.told.insert(end, Vec::new());
        }
    }

    fn command(&mut self, input: &mut Input<'_>) {
        let end = self.end(input);
        let private = &[0x5a; 256][..input.pick(&[0, 0, 0, 0, 100, 220, 225])];
        let info = &private[..private.len() / 2];
        let command = match input.below(12) {
            0..=2 => {
                _ = self.world.accept(end);
                return;
            }
            3 | 4 => Command::Confirm(private),
            5 => Command::Reject {
                reason: input.below(32) as u16,
                info,
                private,
            },
            6 => Command::Delay,
            7 => Command::Disconnect(private),
            8 => Command::ConfirmDisconnect(private),
            9 => Command::Resolve {
                rep: SidrRep::default(),
                modifier: 0,
                info,
                private,
            },
            10 => Command::Established,
            _ => Command::Migrated,
        };
        _ = self.world.command(end, command);
    }

    /// A MAD that has been sent, at either host.
    fn replay(&mut self, input: &mut Input<'_>) {
        if let Some(sent) = self.world.sent.iter().rev().nth(input.below(16)) {
            let to = sent.to ^ input.pick(&[0, 0, 0, 1]);
            self.deliver(input, to, sent.mad);
        }
    }

    /// A MAD of any kind that names a connection, as one who has seen its handshake could.
    fn forge(&mut self, input: &mut Input<'_>) {
        let ((to, remote), (_, local)) = (self.end(input), self.end(input));
        let mut mad = Packet::new(7, Message::Rtu(Ids { local, remote })).encode(&[]);
        mad[17] = 0x10 + input.below(12) as u8;
        let setup = self.world.managers[to].qp_setup(remote);
        let qpn = setup.map_or(0, |setup| setup.terms.local_qpn) << 8;
        match Kind::of(&mad) {
            Some(Kind::Dreq) => mad[32..36].copy_from_slice(&qpn.to_be_bytes()),
            Some(Kind::Lap) => mad[36..40].copy_from_slice(&qpn.to_be_bytes()),
            _ => {}
        }
        let length = input.pick(&[0, 0, 4, 16, 140]);
        let body = input.bytes(length);
        mad[32..][..body.len()].copy_from_slice(body);
        self.deliver(input, to, mad);
    }

    fn deliver(&mut self, input: &mut Input<'_>, to: usize, mut mad: Mad) {
        input.mutate(&mut mad[..170]);
        let glimpse = Glimpse::of(&mad);
        if Manager::<MadLayer>::follows_errands(&mad) {
            assert_eq!((glimpse.kind, glimpse.ids.remote), (Some(Kind::Rej), 0));
        }
        if let Some(packet) = Packet::decode(&mad) {
            let kind = packet.message.kind();
            assert_eq!(
                (glimpse.kind, glimpse.transaction),
                (Some(kind), packet.transaction)
            );
            let again = packet.encode(kind.private_data(&mad));
            assert!(Packet::decode(&again) == Some(packet));
            assert_eq!(kind.private_data(&again), kind.private_data(&mad));
        }

        let world = &mut self.world;
        let states = world.managers[to].host().states.clone();
        let ignored = world.dropped + world.duplicates;
        let from = 1 - to;
        world.arrive(Datagram { from, to, mad });
        if world.dropped + world.duplicates > ignored {
            assert_eq!(world.managers[to].host().states, states);
        }
    }

    fn check(&mut self) {
        for seen in std::mem::take(&mut self.world.seen) {
            if let What::Got(Kind::Req | Kind::SidrReq) = seen.what {
                self.adopt(seen.at);
            }
            let told = self.told.get_mut(&seen.at).expect("an event for nobody");
            assert!(!told.contains(&seen.what), "{:?} twice", seen.what);
            assert!(
                !told.contains(&What::TimewaitOver),
                "an event after the end"
            );
            told.push(seen.what);
            if seen.what == What::TimewaitOver {
                self.waiting.remove(&seen.at);
            }
        }
        for &end in &self.ends {
            if self.world.state(end) == State::Timewait {
                self.waiting.insert(end);
            }
        }
        let managers = self.world.managers.iter_mut();
        let ids: usize = managers.map(|manager| manager.host().states.len()).sum();
        assert!(ENTRIES.get() <= ENTRIES_EACH * (ids + self.ends.len()));
    }

    /// Left alone, the managers fall silent, and only a consumer keeps a connection waiting.
    fn finish(mut self) {
        self.world.stuck = false;
        self.run_errands();
        let mut steps = 0..100_000;
        while self.world.step(Nanos::MAX) {
            steps.next().expect("busy without end");
        }
        self.check();
        assert_eq!(self.waiting, BTreeSet::new());
        for &end in &self.ends {
            use State::*;
            let state = self.world.state(end);
            let asking = [ReqSent, RepSent, DreqSent, SidrReqSent];
            assert!(!asking.contains(&state) && ![MraReqReceived, MraRepReceived].contains(&state));
            self.world.destroy(end);
        }
        let parses = |sent: &Datagram| Packet::decode(&sent.mad).is_some();
        assert!(self.world.sent.iter().all(parses));
        tear_down(self.world, 0);
    }
}

fn any_origin(input: &mut Input<'_>) -> Origin {
    use Fabric::*;
    Origin {
        fabric: input.pick(&[RoceV2, RoceV1, InfiniBand, OmniPath]),
        lid: input.pick(&[0, 2, 0xffff, 0x1_0002]),
        path_bits: input.byte(),
        service_level: input.below(16) as u8,
        hop_limit: input.pick(&[64, 0]),
    }
}
