// SPDX-License-Identifier: GPL-2.0

//! Peers and consumers that follow no rules.

use crate::{
    host::ENTRIES,
    world::{req, tear_down, What::*, World, A, B, SERVICE},
};
use cm::{
    reason,
    wire::{self, Apr, Dreq, Ids, Kind::*, Message, Packet, Rej, Req},
    Command, Nanos, State, MAX_HALF_OPEN,
};

fn forged_req(n: u32) -> Req {
    Req {
        local_id: n,
        guid: 99,
        mtu: 3,
        ..req(n)
    }
}

#[test]
fn a_bad_req_gets_its_rej() {
    type Spoiler = fn(&mut Req);
    let spoilers: [(Spoiler, u16); 4] = [
        (|req| req.service_id = 1, reason::INVALID_SERVICE_ID),
        (|req| req.service_type = 2, reason::INVALID_TRANSPORT),
        (|req| req.service_type = 3, reason::INVALID_TRANSPORT),
        (|req| req.mtu = 0, reason::INVALID_MTU),
    ];
    for (spoil, reason) in spoilers {
        let (mut world, mut req) = (World::listening(), forged_req(5));
        spoil(&mut req);
        world.forge(Message::Req(req));
        world.run_for(1);
        let packet = Packet::decode(&world.last(Rej).mad).unwrap();
        let Message::Rej(rej) = packet.message else {
            unreachable!()
        };
        assert_eq!(
            (packet.transaction, rej.ids.remote, rej.reason),
            (7, 5, reason)
        );
        assert!(world.seen.is_empty());
    }
}

#[test]
fn a_message_must_name_the_connection_exactly() {
    let mut world = World::listening();
    let (client, server) = world.established();
    let remote_qpn = world.managers[B]
        .qp_setup(server.1)
        .unwrap()
        .terms
        .local_qpn;
    let ids = |local| Ids {
        local,
        remote: server.1,
    };
    let rej = |ids, info_length| Rej {
        ids,
        info_length,
        ..Rej::default()
    };
    let (right, wrong) = (ids(client.1), ids(client.1 + 1));
    let messages = [
        Message::Rej(rej(wrong, 0)),
        Message::Rej(rej(right, 73)),
        Message::Drep(right),
        Message::Rtu(wrong),
        Message::Apr(Apr::default()),
        Message::Dreq(Dreq {
            ids: right,
            remote_qpn: remote_qpn + 1,
        }),
    ];
    messages
        .into_iter()
        .for_each(|message| world.forge(message));
    let ids = wrong;
    world.forge(Message::Dreq(Dreq { ids, remote_qpn }));
    world.run_for(0);
    assert_eq!((world.dropped, world.count(Drep)), (messages.len(), 1));
    assert_eq!(world.state(server), State::Established);
}

#[test]
fn a_flood_takes_bounded_memory() {
    for (stuck, called_off) in [(false, false), (true, false), (true, true)] {
        let (entries, mut world) = (ENTRIES.get(), World::listening());
        world.stuck = stuck;
        for n in 1..=3 * MAX_HALF_OPEN as u32 {
            world.forge(Message::Req(forged_req(n)));
            if called_off {
                let mut rej = Rej::default();
                (rej.ids.local, rej.reason, rej.info.0[7]) = (n, reason::TIMEOUT, 99);
                world.forge(Message::Rej(rej));
            }
            world.run_for(0);
        }
        assert_eq!(world.managers[B].host().states.len(), 1 + MAX_HALF_OPEN);
        assert!(ENTRIES.get() - entries <= 4 * (1 + MAX_HALF_OPEN));

        world.stuck = false;
        world.run_for(0);
        for seen in std::mem::take(&mut world.seen) {
            world.destroy(seen.at);
        }
        world.established();
        tear_down(world, entries);
    }
}

#[test]
fn lookups_and_accepted_requests_count_as_half_open() {
    let mut world = World::listening();
    let forged = |n: u32| match n % 2 {
        0 => Message::Req(forged_req(n)),
        _ => Message::SidrReq(wire::SidrReq {
            request_id: n,
            pkey: 0xffff,
            service_id: SERVICE,
        }),
    };
    (1..=MAX_HALF_OPEN as u32).for_each(|n| world.forge(forged(n)));
    world.run_for(0);
    for seen in std::mem::take(&mut world.seen) {
        assert_eq!(world.accept(seen.at).is_ok(), seen.what == Got(Req));
    }
    world.forge(forged(0));
    assert_eq!(world.dropped, 1);
}

#[test]
fn a_peer_cannot_hold_its_place_for_hours() {
    let mut world = World::listening();
    world.forge(Message::Req(Req {
        local_response_timeout: 31,
        max_retries: 0,
        ..forged_req(1)
    }));
    let server = world.expect(Got(Req)).at;
    world.accept(server).unwrap();
    world.expect(Failed(Rep));
    assert_eq!(world.now / sim::SECOND, 68);
}

/// The maps check their keys, and overflow checks are on.
#[test]
fn mangled_replays_and_random_commands_leave_nothing_behind() {
    let mut reached = std::collections::BTreeSet::new();
    for seed in 0..300 {
        let (entries, mut world) = (ENTRIES.get(), World::new(seed));
        (world.faults, world.jitter_ms) = (10, 3000);
        let mut ends = vec![world.listen(A), world.listen(B)];
        for _ in 0..600 {
            ends.extend(world.seen.drain(..).map(|seen| seen.at));
            let recent = ends.len().saturating_sub(6).max(2).min(ends.len() - 1);
            let end = world.random.pick(&ends[recent..]);
            let (reason, info, private) = (world.random.below(12) as u16, &[][..], &[][..]);
            let command = match world.random.below(24) {
                0 => Command::Reject {
                    reason,
                    info,
                    private,
                },
                1 | 2 => Command::Confirm(&[]),
                3 => Command::Delay,
                4 => Command::Disconnect(&[]),
                5 => Command::ConfirmDisconnect(&[]),
                6 => Command::Established,
                choice => {
                    match choice {
                        7 => ends.push(world.connect(end.0, 1 - end.0)),
                        8 | 9 => _ = world.accept(end),
                        10 if ends.len() > 8 => world.destroy(end),
                        11..15 if !world.sent.is_empty() => replay(&mut world),
                        _ => _ = world.step(Nanos::MAX),
                    }
                    continue;
                }
            };
            let _ = world.command(end, command);
            reached.insert(world.state(end) as u8);
        }
        tear_down(world, entries);
    }
    assert!((0..=State::Timewait as u8).all(|state| reached.contains(&state)));
}

fn replay(world: &mut World) {
    let which = world.random.below(world.sent.len() as u32);
    let mut datagram = world.sent[which as usize].clone();
    if world.random.chance(30) {
        datagram.mad[17] = 0x10 + world.random.below(12) as u8;
    }
    for _ in 0..world.random.below(3) {
        datagram.mad[world.random.below(170) as usize] = world.random.any() as u8;
    }
    world.arrive(datagram);
}

#[test]
fn an_mra_cannot_hold_a_half_open_connection_for_hours() {
    let mut world = World::listening();
    let (client, server) = world.half_open();
    world.forge(Message::Mra(wire::Mra {
        ids: Ids {
            local: client.1,
            remote: server.1,
        },
        subject: wire::Subject::Rep,
        service_timeout: 31,
    }));
    assert_eq!(world.expect(Got(Mra)).at, server);
    world.run_for(16 * 138);
    assert_ne!(world.state(server), State::MraRepReceived);
}
