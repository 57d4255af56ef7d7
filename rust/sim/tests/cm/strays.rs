// SPDX-License-Identifier: GPL-2.0

//! Messages that name the right connection at the wrong moment, and what our answers repeat.

use crate::{
    host::MadLayer,
    world::{path, req, End, What::*, World, A, B, SERVICE},
};
use cm::{
    reason,
    wire::{Ids, Kind, Kind::*, Lap, Message, Packet, Rej, Rep, SidrRep},
    Command, Error, Identity, Manager, Patience, Route, State,
};
use std::rc::Rc;

fn ids(sender: End, addressee: End) -> Ids {
    Ids {
        local: sender.1,
        remote: addressee.1,
    }
}

fn last(world: &World, kind: Kind) -> Packet {
    Packet::decode(&world.last(kind).mad).unwrap()
}

/// Forges `message`, which must be dropped: no event, no answer, and `server` stays as it is.
#[track_caller]
fn is_dropped(world: &mut World, server: End, message: Message) {
    let look = |world: &mut World| (world.state(server), world.sent.len(), world.seen.len());
    let (before, dropped) = (look(world), world.dropped);
    world.forge(message);
    world.run_for(0);
    assert_eq!((look(world), world.dropped), (before, dropped + 1));
}

#[test]
fn an_rtu_cannot_stand_in_for_the_consumers_consent() {
    let mut world = World::listening();
    let client = world.connect(A, B);
    let server = world.expect(Got(Req)).at;
    is_dropped(&mut world, server, Message::Rtu(ids(client, server)));
}

#[test]
fn answers_to_what_a_server_never_asked_are_dropped() {
    let mut world = World::listening();
    let (client, server) = world.established();
    let (ids, request_id) = (ids(client, server), server.1);
    let remote_qpn = world.managers[B]
        .qp_setup(server.1)
        .unwrap()
        .terms
        .local_qpn
        + 1;
    for message in [
        Message::Rep(Rep {
            ids,
            ..Rep::default()
        }),
        Message::SidrRep(SidrRep {
            request_id,
            ..SidrRep::default()
        }),
        Message::Lap(Lap {
            ids,
            remote_qpn,
            ..Lap::default()
        }),
    ] {
        is_dropped(&mut world, server, message);
    }
}

#[test]
fn a_rep_cannot_take_the_name_of_another_connection() {
    let mut world = World::listening();
    let (client, _) = world.established();
    let caller = world.connect(B, A);
    world.faults = 100;
    world.run_for(0);
    let Message::Req(first) = Packet::decode(&world.sent[0].mad).unwrap().message else {
        unreachable!()
    };
    let rep = Rep {
        ids: ids(client, caller),
        guid: first.guid,
        qpn: 999,
        ..Rep::default()
    };
    is_dropped(&mut world, caller, Message::Rep(rep));
}

#[test]
fn a_stale_connection_is_waited_out() {
    let mut world = World::listening();
    let (client, server) = world.half_open();
    world.forge(Message::Rej(Rej {
        ids: ids(client, server),
        reason: reason::STALE_CONNECTION,
        ..Rej::default()
    }));
    assert_eq!(world.state(server), State::Timewait);
}

#[test]
fn a_repeated_dreq_is_one_event_and_gets_its_own_transaction_back() {
    let mut world = World::listening();
    let (client, server) = world.established();
    world.command(client, Command::Disconnect(&[])).unwrap();
    world.expect(Got(Dreq));
    world.run_for(10);
    assert!(world.count(Dreq) > 1 && world.seen.is_empty());
    world
        .command(server, Command::ConfirmDisconnect(&[]))
        .unwrap();
    world.expect(Got(Drep));
    assert_eq!(
        last(&world, Drep).transaction,
        last(&world, Dreq).transaction
    );
}

#[test]
fn a_repeated_drep_says_nothing_of_the_rtu() {
    let mut world = World::listening();
    let (client, server) = world.half_open();
    world.command(client, Command::Confirm(b"ready")).unwrap();
    world.expect(Got(Rtu));
    world.command(server, Command::Disconnect(&[])).unwrap();
    let dreq = world.expect(Got(Dreq)).datagram.unwrap();

    // A DREP takes the client to timewait before its consumer has answered.
    let mut drep = dreq.clone();
    drep.mad = Packet::new(0, Message::Drep(ids(server, client))).encode(&[]);
    world.arrive(drep);
    world.arrive(dreq);
    world.run_for(0);
    assert_eq!(Drep.private_data(&world.last(Drep).mad), [0; 224]);
}

#[test]
fn a_rej_names_no_id_that_the_peer_has_not_heard_of() {
    let mut world = World::listening();
    let client = world.connect(A, B);
    let server = world.expect(Got(Req)).at;
    world.destroy(server);
    world.expect(Got(Rej));
    let unnamed = ids((B, 0), client);
    assert!(matches!(last(&world, Rej).message, Message::Rej(rej) if rej.ids == unnamed));
}

#[test]
fn the_failure_of_an_earlier_request_ends_nothing() {
    let mut world = World::listening();
    let (client, _) = world.established();
    world.command(client, Command::Disconnect(&[])).unwrap();
    world.managers[A].failed(client.1, &Rc::new(0), 0, world.now);
    assert_eq!(world.state(client), State::DreqSent);
}

#[test]
fn an_id_starts_again_only_when_its_events_have_been_delivered() {
    let mut world = World::listening();
    let client = world.connect_with(B, A, req(1));
    let lookup = || Command::Lookup {
        service_id: SERVICE,
        route: Route::new(A, path()),
        patience: Patience::default(),
        private: &[],
    };
    world.stuck = true;
    world.run_for(1);
    assert_eq!(world.state(client), State::Idle);
    assert_eq!(world.command(client, lookup()), Err(Error::Invalid));
    world.stuck = false;
    world.expect(Got(Rej));
    assert_eq!(world.command(client, lookup()), Ok(()));
}

#[test]
fn no_id_is_zero() {
    let identity = Identity {
        guid: 1,
        ack_delay: 0,
    };
    let mut manager = Manager::new(MadLayer::default(), identity, u32::MAX - 1);
    assert_eq!([manager.fresh_id(), manager.fresh_id()], [u32::MAX, 1]);
}
