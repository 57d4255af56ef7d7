// SPDX-License-Identifier: GPL-2.0

//! Peers that answer and ask as the C driver does, played by injected packets.

use crate::{connect, header};
use roce::wire::{Body, Nak, Position, Request, Response, Reth, Service};
use roce::{Counter, Discard, Status};
use sim::{iova, Check, Link, Sim, Work, RKEY, US};

/// A connection whose `b` is silent, with `work` sent.
pub fn awaiting(work: Work) -> Check<Sim> {
    let mut sim = connect(Service::Rc);
    sim.a.link.conditions.loss = 100;
    sim.post(work)?;
    sim.run_for(US).map(|()| sim)
}

/// Gives `a` a response with the `n`th PSN.
pub fn answer(sim: &mut Sim, n: u32, response: Response, payload: &[u8]) -> Check {
    sim.a.inject(&header(n, Body::Response(response)), payload);
    sim.run_for(5 * US)
}

pub fn data(position: Position) -> Response {
    Response::Read { msn: 0, position }
}

fn range(at: usize, length: u32) -> Reth {
    Reth {
        iova: iova(at),
        rkey: RKEY,
        length,
    }
}

fn read(at: usize, length: u32) -> Body {
    Body::Request(Request::Read(range(at, length)))
}

fn last_body(link: &Link) -> Body {
    link.trace.last().unwrap().header.body
}

#[test]
fn repeated_read_may_be_answered_from_first_or_middle() -> Check {
    for restart in [Position::FIRST, Position::MIDDLE] {
        let mut sim = awaiting(Work::read(0, 0, 600))?;
        answer(&mut sim, 0, data(Position::FIRST), &[1; 256])?;
        answer(&mut sim, 2, data(Position::LAST), &[3; 88])?;
        assert_eq!(last_body(&sim.a.link), read(256, 344));
        answer(&mut sim, 1, data(restart), &[2; 256])?;
        answer(&mut sim, 2, data(Position::LAST), &[3; 88])?;
        assert_eq!(*sim.a.node.sent, [Ok(())]);
        assert_eq!(
            sim.a.node.ram.slice(0, 600),
            [&[1; 256][..], &[2; 256], &[3; 88]].concat()
        );
    }
    Ok(())
}

#[test]
fn fatal_nak_that_overtakes_a_response_is_not_forgotten() -> Check {
    let mut sim = awaiting(Work::read(0, 0, 8))?;
    sim.post(Work::write(0, 0, 8))?;
    sim.post(Work::write(0, 0, 8))?;
    sim.run_for(5 * US)?;
    let nak = Nak::RemoteAccess;
    answer(&mut sim, 2, Response::Nak { msn: 2, nak }, &[])?;
    assert_eq!(*sim.a.node.sent, []);
    answer(&mut sim, 0, data(Position::ONLY), &[1; 8])?;
    assert_eq!(
        *sim.a.node.sent,
        [Ok(()), Ok(()), Err(Status::RemoteAccess)]
    );
    Ok(())
}

#[test]
fn acknowledgement_for_every_message_is_understood() -> Check {
    let mut sim = awaiting(Work::write(0, 0, 600))?;
    sim.post(Work::write(0, 0, 8))?;
    sim.post(Work::write(0, 0, 8))?;
    sim.run_for(5 * US)?;
    for (n, completed) in [(2, 1), (2, 1), (3, 2), (4, 3)] {
        answer(&mut sim, n, Response::Ack { msn: 77 }, &[])?;
        assert_eq!(*sim.a.node.sent, vec![Ok(()); completed]);
    }
    assert_eq!(*sim.a.discards, [Discard::Stale]);
    Ok(())
}

#[test]
fn long_read_is_served_whole_and_again_from_any_packet() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.inject(&header(0, read(0, 60_000)), &[]);
    sim.settle()?;
    assert_eq!(sim.b.link.trace.len(), 235);

    sim.b.inject(&header(200, read(51_200, 8800)), &[]);
    sim.settle()?;
    let again = &sim.b.link.trace[235..];
    assert_eq!(again.iter().map(|record| record.length).sum::<u32>(), 8800);
    assert_eq!(again[0].header.psn, sim.b.link.trace[200].header.psn);
    assert!(matches!(
        again[0].header.body,
        Body::Response(Response::Read {
            position: Position::FIRST,
            ..
        })
    ));
    Ok(())
}

#[test]
fn more_reads_than_records_are_all_answered() -> Check {
    let mut sim = connect(Service::Rc);
    (0..40).for_each(|n| sim.b.inject(&header(n, read(0, 8)), &[]));
    sim.settle()?;
    let answered = sim.b.link.trace.iter().map(|record| record.header.psn);
    assert!(answered.eq((0..40).map(|n| header(n, read(0, 8)).psn)));
    Ok(())
}

#[test]
fn acknowledgement_never_names_a_read() -> Check {
    let mut sim = connect(Service::Rc);
    let write = Request::Write {
        target: Some(range(0, 8)),
        last: true,
        immediate: None,
    };
    let write = header(0, Body::Request(write));
    sim.b.inject(&write, &[0; 8]);
    sim.settle()?;
    assert!(
        sim.b.link.trace.is_empty(),
        "no acknowledgement was asked for"
    );

    sim.b.inject(&header(1, read(0, 8)), &[]);
    sim.settle()?;
    sim.b.inject(&write, &[1; 8]);
    sim.settle()?;
    assert_eq!(
        last_body(&sim.b.link),
        Body::Response(Response::Ack { msn: 2 })
    );
    assert_eq!(sim.b.link.trace[1].header.psn, write.psn);
    assert_eq!(
        (
            sim.b.node.ram.word(0),
            sim.b.node.counted(Counter::DuplicateRequest)
        ),
        (0, 1)
    );
    Ok(())
}
