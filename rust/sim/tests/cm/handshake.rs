// SPDX-License-Identifier: GPL-2.0

//! One connection at a time, through each turn that the protocol can take.

use crate::world::{path, req, What::*, World, A, B, SERVICE};
use cm::{
    reason,
    wire::{Ids, Kind::*, Lap, Message, Rep, Req, SidrRep, Transport},
    Command, Error, Farewell, PathRecord, Patience, Route, Routes, State,
};
use sim::{MS, SECOND};

fn reject(reason: u16) -> Command<'static, usize> {
    Command::Reject {
        reason,
        info: &[],
        private: b"no",
    }
}

#[test]
fn a_whole_life() {
    let mut world = World::listening();
    let asked = Req {
        starting_psn: 111,
        responder_resources: 3,
        initiator_depth: 4,
        retry_count: 5,
        rnr_retry_count: 6,
        ..req(10)
    };
    let client = world.connect_with(A, B, asked);
    let request = world.expect(Got(Req));
    assert!(request.says(b"hello"));
    let server = request.at;
    let granted = Rep {
        qpn: 20,
        starting_psn: 222,
        responder_resources: 2,
        initiator_depth: 1,
        rnr_retry_count: 7,
        ..Rep::default()
    };
    world.accept_with(server, granted).unwrap();
    assert!(world.expect(Got(Rep)).says(b"welcome"));
    world.command(client, Command::Confirm(b"ready")).unwrap();
    assert!(world.expect(Got(Rtu)).says(b"ready"));

    let [a, b] = [client, server].map(|(host, id)| world.managers[host].qp_setup(id).unwrap());
    let numbers = |t: cm::Terms| (t.local_qpn, t.remote_qpn, t.receive_psn, t.send_psn);
    assert_eq!(numbers(a.terms), (10, 20, 111, 222));
    assert_eq!(numbers(b.terms), (20, 10, 222, 111));
    let limits = |t: cm::Terms| (t.initiator_depth, t.responder_resources, t.rnr_retry_count);
    assert_eq!((limits(a.terms), limits(b.terms)), ((2, 1, 7), (1, 2, 6)));
    assert_eq!((a.terms.retry_count, b.terms.retry_count), (5, 5));
    assert_eq!([a, b].map(|end| end.routes.primary.ack_timeout), [17, 17]);

    world.command(server, Command::Disconnect(b"bye")).unwrap();
    assert!(world.expect(Got(Dreq)).says(b"bye"));
    world
        .command(client, Command::ConfirmDisconnect(b"so long"))
        .unwrap();
    assert!(world.expect(Got(Drep)).says(b"so long"));
    world.expect(TimewaitOver);
    world.expect(TimewaitOver);
    assert!((536 * MS..560 * MS).contains(&world.now));
    world.run_for(1000);
    assert_eq!((world.sent.len(), world.seen.len()), (5, 0));
}

#[test]
fn each_message_can_be_lost() {
    let mut world = World::listening();
    world.lose = vec![Req, Rep, Rtu, Dreq, Drep];
    let (client, server) = world.half_open();
    world.command(client, Command::Confirm(b"ready")).unwrap();
    assert!(world.expect(Got(Rtu)).says(b"ready"));
    world.command(client, Command::Disconnect(&[])).unwrap();
    world.expect(Got(Dreq));
    world
        .command(server, Command::ConfirmDisconnect(&[]))
        .unwrap();
    world.expect(TimewaitOver);
    assert_eq!(world.expect(Got(Drep)).at, client);
    assert_eq!(
        [Req, Rep, Rtu, Dreq, Drep].map(|kind| world.count(kind)),
        [2, 3, 2, 3, 2]
    );
}

#[test]
fn requests_run_out_of_retries() {
    let mut world = World::listening();
    let (client, _) = world.established();
    let (_, server) = world.half_open();
    world.faults = 100;
    assert_eq!(world.expect(Failed(Rep)).at, server);
    assert_eq!(
        (world.state(server), world.count(Rep)),
        (State::Idle, 1 + 16)
    );

    let (start, unheard) = (world.now, world.connect(A, B));
    assert_eq!(world.expect(Failed(Req)).at, unheard);
    assert_eq!((world.now - start) / SECOND, 77);

    world.command(client, Command::Disconnect(&[])).unwrap();
    world.expect(Failed(Dreq));
    world.expect(TimewaitOver);
}

#[test]
fn an_mra_buys_time_but_not_for_ever() {
    let mut world = World::listening();
    let client = world.connect(A, B);
    let server = world.expect(Got(Req)).at;
    world.command(server, Command::Delay).unwrap();
    world.run_for(4);
    assert_eq!(world.count(Mra), 0);
    world.expect(Got(Mra));
    world.run_for(60);
    assert_eq!(world.count(Req), 2);

    world.accept(server).unwrap();
    world.expect(Got(Rep));
    world.command(client, Command::Delay).unwrap();
    assert_eq!(world.expect(Got(Mra)).at, server);
    world.expect(Failed(Rep));
    assert!(world.now > 15 * 68 * SECOND);
}

#[test]
fn rejections() {
    let mut world = World::listening();
    world.connect(B, A);
    assert_eq!(world.expect(Got(Rej)).reason(), reason::INVALID_SERVICE_ID);

    let client = world.connect(A, B);
    let server = world.expect(Got(Req)).at;
    world.command(server, reject(reason::CONSUMER)).unwrap();
    assert!(world.expect(Got(Rej)).says(b"no"));
    assert_eq!(
        [client, server].map(|end| world.state(end)),
        [State::Idle; 2]
    );

    let (client, server) = world.half_open();
    world.command(client, reject(reason::CONSUMER)).unwrap();
    assert_eq!(world.expect(Got(Rej)).at, server);

    let (client, server) = world.half_open();
    world.command(server, reject(reason::CONSUMER)).unwrap();
    world.expect(Got(Rej));
    assert_eq!(
        [client, server].map(|end| world.state(end)),
        [State::Timewait; 2]
    );
    world.run_for(100);
    assert_eq!((world.count(Req), world.count(Rep)), (4, 2));
}

#[test]
fn destruction_tells_the_peer() {
    let mut world = World::listening();
    let client = world.connect(A, B);
    let server = world.expect(Got(Req)).at;
    world.destroy(client);
    let rej = world.expect(Got(Rej));
    assert_eq!((rej.at, rej.reason()), (server, reason::TIMEOUT));

    world.connect(A, B);
    let (_, overloaded) = world.expect(Got(Req)).at;
    world.managers[B].destroy(overloaded, Farewell::Overloaded);
    let server = world.expect(Got(Req)).at;
    world.destroy(server);
    assert_eq!(world.expect(Got(Rej)).reason(), reason::CONSUMER);

    let (client, server) = world.established();
    world.lose = vec![Drep];
    world.destroy(client);
    world.expect(Got(Dreq));
    world.destroy(server);
    world.run_for(100);
    assert_eq!((world.count(Dreq), world.count(Drep)), (1, 1));
}

#[test]
fn a_listener_takes_its_unheard_requests_with_it() {
    let mut world = World::new(1);
    let listener = world.listen(B);
    world.stuck = true;
    world.connect(A, B);
    world.run_for(1);
    world.destroy(listener);
    world.stuck = false;
    assert_eq!(world.expect(Got(Rej)).reason(), reason::INVALID_SERVICE_ID);
}

#[test]
fn services() {
    let mut world = World::listening();
    let (any, id) = (Command::<usize>::ANY_SERVICE, world.create(B));
    assert_eq!(
        world.command(id, Command::Listen(SERVICE)),
        Err(Error::InUse)
    );
    assert_eq!(
        world.command(id, Command::Listen(any + 1)),
        Err(Error::Invalid)
    );
    world.command(id, Command::Listen(any)).unwrap();
    assert_eq!(
        world.managers[B].listener(any | u64::from(id.1)),
        Some(&id.1)
    );
}

#[test]
fn traffic_stands_in_for_the_rtu() {
    let mut world = World::listening();
    let (client, server) = world.half_open();
    world.command(server, Command::Established).unwrap();
    world.expect(Established);
    assert_eq!(
        world.command(server, Command::Established),
        Err(Error::Connected)
    );
    world.command(client, Command::Confirm(&[])).unwrap();
    world.run_for(100);
    assert_eq!(
        (world.count(Rep), world.duplicates, world.seen.len()),
        (1, 1, 0)
    );
}

#[test]
fn disconnections_can_cross() {
    let mut world = World::listening();
    let (client, server) = world.established();
    for end in [client, server] {
        world.command(end, Command::Disconnect(&[])).unwrap();
    }
    world.expect(Got(Dreq));
    world.expect(Got(Dreq));
    world
        .command(client, Command::ConfirmDisconnect(&[]))
        .unwrap();
    world.expect(Got(Drep));
    assert_eq!(
        [client, server].map(|end| world.state(end)),
        [State::Timewait; 2]
    );
}

#[test]
fn a_reused_queue_pair_ends_the_stale_connection() {
    let mut world = World::listening();
    let (client, server) = world.established();
    let terms = world.managers[A].qp_setup(client.1).unwrap().terms;

    let other = world.connect(A, B);
    let offer = Rep {
        qpn: terms.remote_qpn,
        ..Rep::default()
    };
    let forgetful = world.expect(Got(Req)).at;
    world.lose = vec![Dreq];
    world.accept_with(forgetful, offer).unwrap();
    assert_eq!(world.expect(Got(Rej)).reason(), reason::STALE_CONNECTION);
    assert_eq!(
        [client, other].map(|end| world.state(end)),
        [State::DreqSent, State::ReqSent]
    );
    world.destroy(other);

    world.connect_with(A, B, req(terms.local_qpn));
    world.lose = vec![Dreq];
    assert_eq!(world.expect(Got(Rej)).reason(), reason::STALE_CONNECTION);
    assert_eq!(world.state(server), State::DreqSent);
}

#[test]
fn timewait_frees_the_queue_pair_but_not_the_id() {
    let mut world = World::listening();
    let (client, server) = world.established();
    let qpn = world.managers[A]
        .qp_setup(client.1)
        .unwrap()
        .terms
        .local_qpn;
    world.command(client, Command::Disconnect(&[])).unwrap();
    world.expect(Got(Dreq));
    world
        .command(server, Command::ConfirmDisconnect(b"bye"))
        .unwrap();
    world.expect(Got(Drep));

    world.arrive(world.last(Req));
    world.arrive(world.last(Dreq));
    world.connect_with(A, B, req(qpn));
    assert!(
        world.expect(Got(Req)).message()
            != cm::wire::Packet::decode(&world.sent[0].mad)
                .unwrap()
                .message
    );
    assert_eq!((world.count(Rej), world.count(Drep)), (1, 2));
    assert!(Drep.private_data(&world.last(Drep).mad).starts_with(b"bye"));
}

#[test]
fn xrc_has_one_direction() {
    let mut world = World::listening();
    let mut asked = req(10);
    asked.set_transport(Transport::Xrc);
    let client = world.connect_with(A, B, asked);
    let server = world.expect(Got(Req)).at;
    let granted = Rep {
        qpn: 20,
        ..Rep::default()
    };
    world.accept_with(server, granted).unwrap();
    let rep = world.expect(Got(Rep)).message();
    assert!(matches!(
        rep,
        Message::Rep(Rep {
            qpn: 0,
            xrc_qpn: 20,
            srq: true,
            ..
        })
    ));
    let [a, b] =
        [client, server].map(|(host, id)| world.managers[host].qp_setup(id).unwrap().terms);
    assert_eq!(a.remote_qpn, 20);
    assert!(a.requests_reliably() && !a.responds_reliably());
    assert!(b.responds_reliably() && !b.requests_reliably());

    world.command(server, Command::Established).unwrap();
    world.destroy(server);
    world.run_for(1);
    assert_eq!(world.count(Dreq), 0);
}

#[test]
fn service_lookups() {
    let mut world = World::listening();
    let look_up = |world: &mut World, service_id| {
        let client = world.create(A);
        let lookup = Command::Lookup {
            service_id,
            route: Route::new(B, path()),
            patience: Patience {
                timeout_ms: 1000,
                retries: 3,
            },
            private: b"where",
        };
        world.command(client, lookup).unwrap();
    };
    let answer = |world: &mut World| match world.expect(Got(SidrRep)).message() {
        Message::SidrRep(rep) => (rep.status, rep.qpn, rep.info_length),
        _ => unreachable!(),
    };

    look_up(&mut world, SERVICE);
    let server = world.expect(Got(SidrReq)).at;
    world.run_for(2);
    assert!(world.duplicates > 0);
    let resolve = Command::Resolve {
        rep: SidrRep {
            qpn: 9,
            ..SidrRep::default()
        },
        modifier: 0,
        info: b"abc",
        private: &[],
    };
    world.command(server, resolve).unwrap();
    assert_eq!(answer(&mut world), (0, 9, 3));

    look_up(&mut world, SERVICE + 1);
    assert_eq!(answer(&mut world).0, reason::SIDR_UNSUPPORTED);
    look_up(&mut world, SERVICE);
    let server = world.expect(Got(SidrReq)).at;
    world.destroy(server);
    assert_eq!(answer(&mut world).0, reason::SIDR_REJECTED);
    world.faults = 100;
    look_up(&mut world, SERVICE);
    world.expect(Failed(SidrReq));
}

#[test]
fn alternate_paths() {
    let mut world = World::listening();
    let client = world.create(A);
    let other = PathRecord {
        source_lid: 5,
        ..path()
    };
    let connect = Command::Connect {
        req: req(10),
        modifier: 0,
        routes: Routes {
            primary: Route::new(B, path()),
            alternate: Some(Route::new(B, other)),
        },
        return_lid: None,
        private: &[],
    };
    world.command(client, connect).unwrap();
    let server = world.expect(Got(Req)).at;
    world.accept(server).unwrap();
    world.command(server, Command::Established).unwrap();
    world.run_for(1);
    world.seen.clear();
    let setup = |world: &World| world.managers[B].qp_setup(server.1).unwrap();
    world.command(server, Command::Migrated).unwrap();
    assert_eq!(setup(&world).routes.primary.path.destination_lid, 5);

    let lap = Message::Lap(Lap {
        ids: Ids {
            local: client.1,
            remote: server.1,
        },
        remote_qpn: setup(&world).terms.local_qpn,
        local_lid: 6,
        ..Lap::default()
    });
    world.forge(lap);
    world.expect(Got(Lap));
    assert!(setup(&world).rearm);
    assert_eq!(
        setup(&world).routes.alternate.unwrap().path.destination_lid,
        6
    );
    world.command(server, Command::Delay).unwrap();
    world.forge(lap);
    world.run_for(1);
    assert_eq!((world.count(Mra), world.seen.len()), (1, 0));
}

#[test]
fn a_command_that_fails_changes_no_more_than_it_must() {
    let mut world = World::listening();
    let (client, server) = world.half_open();
    assert_eq!(
        world.command(client, Command::Confirm(&[0; 225])),
        Err(Error::Invalid)
    );
    assert_eq!(world.accept(server), Err(Error::Invalid));
    world.managers[A].host().refuses = true;
    assert!(world.command(client, Command::Confirm(&[])).is_err());
    assert_eq!(world.state(client), State::RepReceived);

    world.managers[A].host().refuses = false;
    world.command(client, Command::Confirm(&[0; 224])).unwrap();
    world.managers[A].host().refuses = true;
    assert!(world.command(client, Command::Disconnect(&[])).is_err());
    assert_eq!(world.state(client), State::Timewait);
}

#[test]
fn events_wait_in_order_for_a_slow_consumer() {
    let mut world = World::listening();
    let client = world.connect(A, B);
    let server = world.expect(Got(Req)).at;
    world.stuck = true;
    world.accept(server).unwrap();
    for command in [
        Command::Delay,
        Command::Confirm(&[]),
        Command::Disconnect(&[]),
    ] {
        world.run_for(5);
        world.command(client, command).unwrap();
    }
    world.run_for(1);
    world
        .command(server, Command::ConfirmDisconnect(&[]))
        .unwrap();
    world.run_for(5);
    world.stuck = false;
    world.run_for(1);
    let events = world.seen.iter().filter(|seen| seen.at == server);
    let events: Vec<_> = events.map(|seen| seen.what).collect();
    assert_eq!(events, [Got(Mra), Got(Rtu), Got(Dreq), TimewaitOver]);
}
