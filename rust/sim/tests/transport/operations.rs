// SPDX-License-Identifier: GPL-2.0

//! Reliable operations: sizes, ordering, limits and errors.

use crate::connect;
use roce::wire::{Atomic, Body, Request, Service, Trailer};
use roce::{Event, Mtu, Operation, Psn, Rights, Rkey, State, Status, MAX_MESSAGE};
use sim::{Check, Receive, Setup, Sim, Work, MS, RKEY, SHARED, US};

#[test]
fn sizes_around_each_mtu() -> Check {
    for (mtu, stride) in Mtu::ALL
        .into_iter()
        .flat_map(|mtu| [(mtu, None), (mtu, Some(2))])
    {
        let near = |packets| (0..8).filter_map(move |n| (mtu.bytes_in(packets) + n).checked_sub(3));
        for length in (0..4).flat_map(near) {
            let mut sim = Sim::new(Setup {
                mtu,
                stride,
                ..Setup::DEFAULT
            });
            let (receive, read) = (sim.b.expect(length)?, sim.a.node.ram.allocate(length));
            let beyond = sim.b.node.ram.word(3 + length as usize);
            sim.post(Work::send(1, length))?;
            sim.post(Work::write(1, 3, length))?;
            sim.post(Work::read(read, 3, length))?;
            sim.settle()?;

            let (a, b) = (&sim.a.node.ram, &sim.b.node.ram);
            let copies = [
                b.slice(receive, length),
                b.slice(3, length),
                a.slice(read, length),
            ];
            assert!(
                copies == [a.slice(1, length); 3],
                "{length} bytes at {mtu:?}"
            );
            assert_eq!(b.word(3 + length as usize), beyond);
            assert_eq!(*sim.a.node.sent, [Ok(()); 3]);
            assert_eq!(sim.b.node.received[0].unwrap().length, length);
            let packets = length.div_ceil(mtu.bytes()).max(1);
            assert_eq!(
                sim.a.transport.send_psn(),
                Setup::DEFAULT.psn.after(3 * packets)
            );
        }
    }
    Ok(())
}

#[test]
fn psn_wraps_at_every_packet_with_any_one_lost() -> Check {
    for (before_wrap, lost) in (0..12).flat_map(|n| (0..14).map(move |lost| (n, lost))) {
        let psn = Psn::new(0).before(before_wrap);
        let mut sim = Sim::new(Setup {
            psn,
            ..Setup::DEFAULT
        });
        [&mut sim.a, &mut sim.b][lost % 2].link.conditions.lose = 1 << (lost / 2);
        sim.post(Work::write(0, 0, 1280))?;
        sim.post(Work::read(2048, 0, 1280))?;
        sim.post(Work::atomic(4096, 4096, Atomic::FetchAdd(1)))?;
        sim.settle()?;
        assert_eq!(
            sim.a.node.ram.slice(2048, 1280),
            sim.a.node.ram.slice(0, 1280)
        );
        assert_eq!(
            (&*sim.a.node.sent, sim.b.node.atomics),
            (&[Ok(()); 3][..], 1)
        );
    }
    Ok(())
}

#[test]
fn outstanding_reads_stay_within_max_rd_atomic() -> Check {
    for rd_atomic in [1, 3, 16] {
        let mut sim = Sim::new(Setup {
            rd_atomic,
            ..Setup::DEFAULT
        });
        let works = [
            Work::read(0, 0, 600),
            Work::atomic(0, 1024, Atomic::FetchAdd(1)),
            Work::atomic_write(1024, 1),
        ];
        works
            .into_iter()
            .cycle()
            .take(60)
            .try_for_each(|work| sim.post(work))?;
        let mut most = 0;
        sim.run_until(|sim| {
            most = most.max(sim.a.link.trace.len() - sim.a.node.sent.len());
            sim.a.node.sends.is_empty()
        })?;
        assert_eq!(most, usize::from(rd_atomic));
    }
    Ok(())
}

#[test]
fn fence_waits_for_reads_and_not_for_writes() -> Check {
    for (first, waits) in [(Work::read(0, 0, 8), true), (Work::write(0, 0, 8), false)] {
        let mut sim = connect(Service::Rc);
        sim.post(first)?;
        sim.post(Work::write(0, 8, 8).fenced())?;
        sim.settle()?;
        assert_eq!(sim.a.link.trace[1].time > sim.b.link.trace[0].time, waits);
    }
    Ok(())
}

#[test]
fn local_operations_send_nothing_and_complete_in_order() -> Check {
    let mut sim = connect(Service::Rc);
    let [grant, revoke] = [Operation::Grant, Operation::Revoke].map(|kind| Work::new(kind, 0, 0));
    for work in [grant, Work::write(0, 0, 8), grant, revoke, revoke] {
        sim.post(work)?;
    }
    sim.run_for(5 * US)?;
    assert_eq!((sim.a.node.begun, sim.a.node.sent.len()), (3, 1));
    sim.finish()?;
    assert_eq!(*sim.a.node.sent, [Ok(()); 5]);
    assert_eq!(sim.a.link.trace.len(), 1);
    Ok(())
}

#[test]
fn unfit_requests_fail_before_any_packet() -> Check {
    let short_atomic = Work::new(
        Work::atomic(0, 0, Atomic::FetchAdd(1)).request.operation,
        0,
        7,
    );
    let invalidating = Work::new(Operation::Send(Trailer::Invalidate(RKEY)), 0, 0);
    for (service, rd_atomic, work, status) in [
        (Service::Rc, 0, Work::read(0, 0, 8), Status::LocalOperation),
        (
            Service::Rc,
            1,
            crate::unreliable::datagram(0, 8),
            Status::LocalOperation,
        ),
        (
            Service::Rc,
            1,
            Work::send(0, MAX_MESSAGE + 1),
            Status::LocalLength,
        ),
        (Service::Rc, 1, short_atomic, Status::LocalLength),
        (Service::Uc, 1, Work::read(0, 0, 8), Status::LocalOperation),
        (Service::Uc, 1, invalidating, Status::LocalOperation),
        (Service::Ud, 1, Work::write(0, 0, 8), Status::LocalOperation),
    ] {
        let mut sim = Sim::new(Setup {
            service,
            rd_atomic,
            ..Setup::DEFAULT
        });
        sim.post(work)?;
        sim.settle()?;
        assert_eq!(*sim.a.node.sent, [Err(status)]);
        assert!(sim.a.link.trace.is_empty());
    }
    Ok(())
}

#[test]
fn responder_without_records_refuses_reads() -> Check {
    let mut sim = Sim::new(Setup {
        rd_atomic: 0,
        ..Setup::DEFAULT
    });
    sim.a.transport.attributes.max_rd_atomic = 1;
    sim.post(Work::read(0, 0, 8))?;
    sim.settle()?;
    assert_eq!(*sim.a.node.sent, [Err(Status::RemoteInvalidRequest)]);
    Ok(())
}

#[test]
fn bad_receives_are_reported_at_both_ends() -> Check {
    let bad_key = Work::new(Operation::Send(Trailer::Invalidate(Rkey(9))), 0, 8);
    let (invalid, send) = (Status::RemoteInvalidRequest, Work::send(0, 600));
    for (work, at, capacity, local, remote) in [
        (send, 0, Ok(599), Status::LocalLength, invalid),
        (
            send,
            SHARED,
            Ok(600),
            Status::LocalProtection,
            Status::RemoteOperation,
        ),
        (
            send,
            0,
            Err(Status::LocalOperation),
            Status::LocalOperation,
            Status::RemoteOperation,
        ),
        (bad_key, 0, Ok(8), invalid, invalid),
    ] {
        let mut sim = connect(Service::Rc);
        (0..2).try_for_each(|_| sim.b.post_receive(Receive { at, capacity }))?;
        sim.post(work)?;
        sim.settle()?;
        assert_eq!(*sim.a.node.sent, [Err(remote)]);
        assert_eq!(*sim.b.node.received, [Err(local), Err(Status::Flushed)]);
    }
    Ok(())
}

#[test]
fn write_that_overruns_its_region_stores_nothing() -> Check {
    let mut sim = connect(Service::Rc);
    let before = sim.b.node.ram.bytes.to_vec();
    sim.post(Work::write(0, SHARED - 599, 600))?;
    sim.settle()?;
    assert_eq!(*sim.a.node.sent, [Err(Status::RemoteAccess)]);
    assert!(*sim.b.node.ram.bytes == before);
    Ok(())
}

#[test]
fn empty_transfers_need_no_key() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.node.ram.regions[0].rights = Rights::NONE;
    sim.post(Work::write(0, 0, 0))?;
    sim.post(Work::read(0, 0, 0))?;
    sim.finish()?;
    assert_eq!(*sim.a.node.sent, [Ok(()); 2]);
    Ok(())
}

#[test]
fn key_revoked_during_a_read_ends_the_connection() -> Check {
    let mut sim = connect(Service::Rc);
    sim.a.transport.attributes.timeout = 0;
    sim.b.link.conditions.full_after = Some(2);
    sim.post(Work::read(0, 0, 1024))?;
    sim.run_for(MS)?;
    sim.b.node.ram.regions[0].rights = Rights::NONE;
    sim.b.link.conditions.full_after = None;
    sim.settle()?;
    assert_eq!(*sim.a.node.sent, [Err(Status::RemoteAccess)]);
    assert_eq!(*sim.b.node.events, [Event::AccessViolation]);
    Ok(())
}

#[test]
fn late_duplicate_of_a_read_outlives_its_key() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.expect(0)?;
    sim.post(Work::read(0, 0, 600))?;
    sim.post(Work::new(Operation::Send(Trailer::Invalidate(RKEY)), 0, 0).fenced())?;
    sim.finish()?;
    let read = sim.a.link.trace[0].header;
    assert!(matches!(read.body, Body::Request(Request::Read(_))));
    sim.b.inject(&read, &[]);
    sim.settle()?;
    assert_eq!([sim.a.state(), sim.b.state()], [State::Rts; 2]);
    Ok(())
}

#[test]
fn retry_of_a_read_whose_key_is_gone_fails() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.link.conditions.lose = 0b10;
    sim.post(Work::read(0, 0, 600))?;
    sim.run_until(|sim| sim.b.link.trace.len() == 3)?;
    sim.b.node.ram.regions[0].rights = Rights::NONE;
    sim.settle()?;
    assert_eq!(*sim.a.node.sent, [Err(Status::RemoteAccess)]);
    Ok(())
}
