// SPDX-License-Identifier: GPL-2.0

//! Packets with a valid ICRC that no honest peer sends.

use crate::peers::{answer, awaiting, data};
use crate::{connect, header, seeds};
use roce::wire::{
    Atomic, Body, Flush, Header, Nak, Position, Request, Response, Reth, Service, Trailer,
};
use roce::{Discard, Event, Iova, Psn, Rights, Rkey, State, Status};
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

/// Any body that can be put on the wire, with values near the limits that are checked.
pub fn any_body(random: &mut Random, service: Service) -> Body {
    let any = random.any();
    let position = Position {
        first: random.chance(60),
        last: random.chance(60),
    };
    let rkey = random.pick(&[RKEY, RKEY, RKEY, RKEY, Rkey(1), Rkey(any as u32)]);
    let near = iova(random.pick(&[0, 1016, 1024, 1024, 1024, 1025, 1792, 2040, 2048]));
    let iova = random.pick(&[near, near, near, near, Iova(any), Iova(u64::MAX - 7)]);
    let length = random.pick(&[0, 8, 8, 256, 256, 512, 1024, 1 << 31, u32::MAX]);
    let range = Reth { iova, rkey, length };
    let immediate = (position.last && random.chance(30)).then_some(any as u32);
    let trailer = match random.chance(10) && position.last && service == Service::Rc {
        true => Trailer::Invalidate(rkey),
        false => immediate.into(),
    };
    let atomic = random.pick(&[
        Atomic::FetchAdd(any),
        Atomic::CompareSwap {
            compare: !any,
            swap: any,
        },
    ]);
    let [global, persistent, whole_region] = [(); 3].map(|()| random.chance(50));
    let rnr = Nak::ReceiverNotReady(random.below(32) as u8);
    let nak = random.pick(&[
        rnr,
        rnr,
        Nak::Sequence,
        Nak::Sequence,
        Nak::InvalidRequest,
        Nak::RemoteAccess,
        Nak::RemoteOperation,
    ]);
    let msn = any as u32 >> 8;

    let bodies = [
        Body::Request(Request::Datagram {
            qkey: Setup::QKEY,
            source: Setup::B,
            immediate,
        }),
        Body::Request(Request::Send { position, trailer }),
        Body::Request(Request::Write {
            target: position.first.then_some(range),
            last: position.last,
            immediate,
        }),
        Body::Request(Request::Read(range)),
        Body::Request(Request::Atomic { rkey, iova, atomic }),
        Body::Request(Request::AtomicWrite {
            target: range,
            value: any.to_ne_bytes(),
        }),
        Body::Request(Request::Flush {
            range,
            flush: Flush {
                global,
                persistent,
                whole_region,
            },
        }),
        Body::Response(Response::Ack { msn }),
        Body::Response(Response::Nak { msn, nak }),
        Body::Response(Response::Atomic { msn, original: any }),
        Body::Response(Response::Read {
            msn: if position == Position::MIDDLE { 0 } else { msn },
            position,
        }),
    ];
    random.pick(match service {
        Service::Ud => &bodies[..1],
        Service::Uc => &bodies[1..3],
        Service::Rc => &bodies[1..],
    })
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
