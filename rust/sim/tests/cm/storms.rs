// SPDX-License-Identifier: GPL-2.0

//! Many connections at once.

use crate::{
    host::{ENTRIES, WINDOW},
    world::{tear_down, End, What::*, World, A, B},
};
use cm::{wire::Kind::*, Command, Nanos, State};
use sim::SECOND;
use std::collections::BTreeMap;

/// Makes `each_way` connections between each pair, and accepts none until every listener has seen
/// `hold` requests. Returns how long that takes, and how many requests are sent again.
fn storm(
    pairs: &[(usize, usize)],
    each_way: usize,
    hold: usize,
    one_agent: bool,
) -> (Nanos, usize) {
    let mut world = World::new(1);
    for &(from, to) in pairs {
        world.listen(to);
        world.managers[to].host().one_agent = one_agent;
        (0..each_way).for_each(|_| _ = world.connect(from, to));
    }
    let (mut requests, mut held, mut established) = ([0; 2], Vec::new(), 0);
    while established < pairs.len() * each_way {
        assert!(world.step(Nanos::MAX));
        for seen in std::mem::take(&mut world.seen) {
            match seen.what {
                Got(Req) => {
                    requests[seen.at.0] += 1;
                    held.push(seen.at);
                }
                Got(Rep) => world.command(seen.at, Command::Confirm(&[])).unwrap(),
                Got(Rtu) => established += 1,
                other => panic!("{other:?}"),
            }
        }
        if pairs.iter().all(|&(_, to)| requests[to] >= hold) {
            held.drain(..).for_each(|end| world.accept(end).unwrap());
        }
    }
    let retries = world.managers.iter_mut().map(|m| m.host().retransmissions);
    (world.now, retries.sum())
}

#[test]
fn only_one_agent_stalls_and_only_with_a_full_window() {
    for pairs in [&[(A, B), (B, A)][..], &[(A, A)]] {
        for each_way in [WINDOW - 1, WINDOW, 2 * WINDOW] {
            for one_agent in [false, true] {
                let (time, retries) = storm(pairs, each_way, each_way.min(WINDOW), one_agent);
                let stalls = one_agent && each_way >= WINDOW;
                assert_eq!((time > 4 * SECOND, retries > 0), (stalls, stalls));
            }
        }
    }
}

#[test]
fn withheld_rtus_hold_up_nobody() {
    for one_agent in [false, true] {
        let mut world = World::listening();
        world.managers[B].host().one_agent = one_agent;
        (0..WINDOW).for_each(|_| _ = world.half_open());
        world.established();
        assert_eq!(world.now > SECOND, one_agent);
    }
}

/// Consumers that accept everything, and disconnect what they have connected.
fn cooperate(world: &mut World, clients: &mut BTreeMap<End, bool>) {
    for seen in std::mem::take(&mut world.seen) {
        // A later message may have overtaken the event, and then the command fails.
        let _ = match seen.what {
            Got(Req) => world.accept(seen.at),
            Got(Rep) => world.command(seen.at, Command::Confirm(&[])).map(|()| {
                assert_eq!(clients.insert(seen.at, true), Some(false));
            }),
            Got(Rtu) => world.command(seen.at, Command::Disconnect(&[])),
            Got(Dreq) => world.command(seen.at, Command::ConfirmDisconnect(&[])),
            _ => Ok(()),
        };
    }
}

#[test]
fn every_connection_survives_loss_duplication_and_reordering() {
    for seed in 0..300 {
        let (entries, mut world) = (ENTRIES.get(), World::new(seed));
        world.faults = 15;
        world.jitter_ms = world.random.pick(&[0, 100, 6000]);
        let listeners = [world.listen(A), world.listen(B)];
        let mut clients: BTreeMap<_, _> = (0..40)
            .map(|n| (world.connect(n % 2, n / 2 % 2), false))
            .collect();
        while world.step(Nanos::MAX) {
            cooperate(&mut world, &mut clients);
        }
        assert!(clients.values().all(|&connected| connected), "seed {seed}");
        assert!(world.duplicates > 0);
        for (host, listener) in listeners {
            let states = &world.managers[host].host().states;
            let settled = |(&id, &state)| id == listener || state == State::Idle;
            assert!(states.iter().all(settled), "seed {seed}");
        }
        tear_down(world, entries);
    }
}
