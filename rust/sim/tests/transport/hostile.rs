// SPDX-License-Identifier: GPL-2.0

//! Packets with a valid ICRC that no honest peer sends.

use crate::forge::any_body;
use crate::peers::{answer, awaiting, data};
use crate::{connect, header, seeds};
use roce::wire::{Atomic, Body, Header, Nak, Position, Request, Response, Reth, Service, Trailer};
use roce::{Discard, Event, Psn, Rights, Rkey, State, Status};
use sim::{iova, Check, Random, Region, Setup, Sim, Work, RKEY, US};

#[test]
fn acknowledgement_completes_nothing_that_awaits_a_response() -> Check {
    for work in [
        Work::read(0, 0, 8),
        Work::atomic(0, 0, Atomic::FetchAdd(1)),
        Work::atomic_write(0, 1),
    ] {
        let mut sim = awaiting(work)?;
        sim.post(Work::write(0, 0, 8))?;
        sim.run_for(5 * US)?;
        (0..2).try_for_each(|n| answer(&mut sim, n, Response::Ack { msn: 0 }, &[]))?;
        assert_eq!(*sim.a.node.sent, []);
        assert_eq!(sim.a.link.trace.len(), 4, "both are sent again, once");
    }
    Ok(())
}

#[test]
fn answers_to_what_was_never_sent_are_dropped() -> Check {
    let mut sim = awaiting(Work::write(0, 0, 8))?;
    for n in [1, 2, 1 << 23, u32::MAX] {
        answer(&mut sim, n, Response::Ack { msn: 0 }, &[])?;
        answer(
            &mut sim,
            n,
            Response::Nak {
                msn: 0,
                nak: Nak::RemoteAccess,
            },
            &[],
        )?;
    }
    assert_eq!(*sim.a.discards, [Discard::Stale; 8]);
    assert_eq!(*sim.a.node.sent, []);
    Ok(())
}

#[test]
fn responses_that_do_not_fit_store_nothing() -> Check {
    let original = Response::Atomic {
        msn: 0,
        original: 0,
    };
    for (work, response, length) in [
        (Work::read(0, 0, 8), data(Position::ONLY), 12),
        (Work::read(0, 0, 8), data(Position::ONLY), 4),
        (Work::read(0, 0, 8), original, 0),
        (Work::read(0, 0, 256), data(Position::FIRST), 256),
        (Work::read(0, 0, 512), data(Position::ONLY), 512),
        (Work::read(0, 0, 512), data(Position::FIRST), 252),
        (Work::write(0, 0, 8), data(Position::ONLY), 8),
        (
            Work::atomic(0, 0, Atomic::FetchAdd(1)),
            data(Position::ONLY),
            8,
        ),
        (Work::atomic_write(0, 1), data(Position::ONLY), 8),
    ] {
        let mut sim = awaiting(work)?;
        let before = sim.a.node.ram.word(0);
        answer(&mut sim, 0, response, &vec![0; length])?;
        assert_eq!(*sim.a.node.sent, [Err(Status::BadResponse)]);
        assert_eq!(sim.a.node.ram.word(0), before);
    }
    Ok(())
}

#[test]
fn duplicate_of_another_kind_is_not_served() -> Check {
    let mut sim = connect(Service::Rc);
    sim.post(Work::atomic_write(0, 1))?;
    sim.post(Work::read(0, 0, 8))?;
    sim.finish()?;
    let read = |length| {
        Request::Read(Reth {
            iova: iova(0),
            rkey: RKEY,
            length,
        })
    };
    let atomic = Request::Atomic {
        rkey: RKEY,
        iova: iova(0),
        atomic: Atomic::FetchAdd(1),
    };
    for (n, request) in [(0, read(8)), (0, atomic), (1, atomic), (1, read(257))] {
        sim.b.inject(&header(n, Body::Request(request)), &[]);
    }
    sim.settle()?;
    assert_eq!(*sim.b.discards, [Discard::Stale; 4]);
    assert_eq!((sim.b.node.atomics, sim.b.link.trace.len()), (1, 2));
    Ok(())
}

#[test]
fn requests_out_of_shape_end_the_connection_and_store_nothing() -> Check {
    let range = |length| Reth {
        iova: iova(0),
        rkey: RKEY,
        length,
    };
    let write = |length: Option<u32>, last| Request::Write {
        target: length.map(range),
        last,
        immediate: None,
    };
    let send = |position| Request::Send {
        position,
        trailer: Trailer::None,
    };
    let begun = Some(write(Some(300), false));
    let long_word = Request::AtomicWrite {
        target: range(16),
        value: [0; 8],
    };
    for (earlier, request, length) in [
        (None, write(Some(8), true), 12),
        (None, write(Some(8), true), 4),
        (None, write(Some(8), false), 256),
        (None, write(Some(256), false), 256),
        (None, write(Some(300), true), 300),
        (None, write(Some(300), false), 252),
        (None, write(None, true), 8),
        (None, send(Position::LAST), 8),
        (None, Request::Read(range(8)), 8),
        (None, Request::Read(range(u32::MAX)), 0),
        (None, long_word, 0),
        (begun, write(None, false), 256),
        (begun, write(None, true), 48),
        (begun, write(Some(8), true), 8),
        (begun, send(Position::LAST), 44),
        (begun, Request::Read(range(8)), 0),
    ] {
        let mut sim = connect(Service::Rc);
        if let Some(earlier) = earlier {
            sim.b.inject(&header(0, Body::Request(earlier)), &[1; 256]);
            sim.settle()?;
        }
        let before = sim.b.node.ram.bytes.to_vec();
        let n = earlier.is_some().into();
        sim.b
            .inject(&header(n, Body::Request(request)), &vec![2; length]);
        sim.settle()?;
        assert_eq!(*sim.b.node.events, [Event::InvalidRequest], "{request:?}");
        assert!(*sim.b.node.ram.bytes == before && sim.b.state() == State::Error);
    }
    Ok(())
}

/// Feeds `a` random packets in both its roles, while it has requests of its own outstanding.
#[test]
fn random_packets_change_only_what_is_granted() {
    seeds(5000, |seed| {
        let random = &mut Random(seed);
        let service = random.pick(&[
            Service::Rc,
            Service::Rc,
            Service::Rc,
            Service::Uc,
            Service::Ud,
        ]);
        let mut sim = Sim::new(Setup {
            seed,
            service,
            rd_atomic: 2,
            ..Setup::DEFAULT
        });
        let link = &mut sim.a.link.conditions;
        (link.loss, link.batch, link.congestion) = (100, 4, random.pick(&[0, 30]));
        let ram = &mut sim.a.node.ram;
        ram.regions[0].range = 1024..2048;
        ram.regions.push(Region {
            rkey: Rkey(1),
            range: 0..1024,
            rights: Rights::READ,
        });
        ram.page_faults = random.pick(&[0, 10]);
        let before = ram.bytes.to_vec();

        let works = [
            Work::read(1024, 0, 512),
            Work::read(1024, 0, 8),
            Work::write(0, 0, 600),
            Work::atomic(1024, 0, Atomic::FetchAdd(1)),
        ];
        for _ in 0..8 {
            sim.a.expect(300)?;
            sim.post(random.pick(&works))?;
        }
        for _ in 0..100 {
            let body = any_body(random, service);
            let psn = match body {
                Body::Request(_) => {
                    sim.a
                        .transport
                        .receive_psn()
                        .before(random.pick(&[0, 0, 0, 1, 2, u32::MAX]))
                }
                Body::Response(_) | Body::CongestionNotice => {
                    Setup::DEFAULT.psn.after(random.below(12))
                }
            };
            let psn = if random.chance(5) {
                Psn::new(random.any() as u32)
            } else {
                psn
            };
            let header = Header {
                service,
                psn,
                ack_request: random.chance(50),
                ..header(0, body)
            };
            sim.a.inject(
                &header,
                &vec![0xee; random.pick(&[0, 0, 0, 8, 255, 256, 256, 257, 5000])],
            );
            sim.run_for(random.pick(&[0, 2, 500]) * US)?;
            if sim.a.state() == State::Error {
                break;
            }
        }
        sim.settle()?;

        assert_eq!(sim.a.node.sent.len(), 8);
        let after = &sim.a.node.ram.bytes;
        assert!(after[..1024] == before[..1024] && after[2048..before.len()] == before[2048..]);
        Ok(())
    });
}
