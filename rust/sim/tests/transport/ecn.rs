// SPDX-License-Identifier: GPL-2.0

//! Congestion marks, the notices that report them, and the window that heeds those.

use crate::{connect, header, unreliable::datagram};
use roce::wire::{Body, Header, Service};
use roce::{Counter, Nanos, Psn};
use sim::{Check, Endpoint, Sim, Work, MS, US};

/// The window of a new connection, in packets.
const WINDOW: usize = 128;

fn notices(end: &Endpoint) -> Vec<Nanos> {
    let records = end.link.trace.iter();
    let notices = records.filter(|record| record.header.body == Body::CongestionNotice);
    notices.map(|record| record.time).collect()
}

/// A connection with a round trip of a millisecond, and a window of `work` on its way.
fn under_way(work: Work) -> Check<Sim> {
    let mut sim = connect(Service::Rc);
    sim.a.link.conditions.delay = 490 * US;
    sim.b.link.conditions.delay = 490 * US;
    (0..64).try_for_each(|_| sim.post(work))?;
    sim.run_for(MS / 4)?;
    Ok(sim)
}

/// How many PSNs the requester takes in the next round trip.
fn flight(sim: &mut Sim) -> Check<usize> {
    let before = sim.a.transport.send_psn();
    sim.run_for(MS)?;
    Ok(sim.a.transport.send_psn().since(before) as usize)
}

fn notify(sim: &mut Sim) {
    sim.a.inject(&header(0, Body::CongestionNotice), &[]);
}

#[test]
fn marked_request_is_executed_and_reported() -> Check {
    for marked in [false, true] {
        let mut sim = connect(Service::Rc);
        sim.b.sees_marks = marked;
        sim.post(Work::write(0, 0, 8))?;
        sim.settle()?;
        assert_eq!(*sim.a.node.sent, [Ok(())]);
        let sent = sim.b.node.counted(Counter::CongestionNoticeSent);
        let received = sim.a.node.counted(Counter::CongestionNoticeReceived);
        assert_eq!([sent, received], [marked.into(); 2]);
        let notice = Header {
            destination: sim::Setup::A,
            psn: Psn::new(0),
            ..header(0, Body::CongestionNotice)
        };
        assert_eq!(sim.b.link.trace[0].header == notice, marked);
    }
    Ok(())
}

#[test]
fn one_notice_in_fifty_microseconds() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.sees_marks = true;
    for _ in 0..40 {
        sim.post(Work::write(0, 0, 8))?;
        sim.run_for(5 * US)?;
    }
    sim.settle()?;
    let times = notices(&sim.b);
    assert_eq!(times.len(), 4);
    for pair in times.windows(2) {
        assert!((50 * US..55 * US).contains(&(pair[1] - pair[0])));
    }
    Ok(())
}

#[test]
fn marked_acknowledgements_and_notices_are_not_reported() -> Check {
    let mut sim = connect(Service::Rc);
    (sim.a.sees_marks, sim.b.sees_marks) = (true, true);
    sim.post(Work::write(0, 0, 8))?;
    sim.settle()?;
    assert_eq!((notices(&sim.a).len(), notices(&sim.b).len()), (0, 1));
    Ok(())
}

#[test]
fn unreliable_services_send_no_notice() -> Check {
    for (service, work) in [
        (Service::Uc, Work::send(0, 8)),
        (Service::Ud, datagram(0, 8)),
    ] {
        let mut sim = connect(service);
        sim.b.sees_marks = true;
        sim.b.expect(100)?;
        sim.post(work)?;
        sim.settle()?;
        assert_eq!((sim.b.node.received.len(), sim.b.link.trace.len()), (1, 0));
    }
    Ok(())
}

#[test]
fn notices_halve_the_window_once_a_round_trip() -> Check {
    let work = Work::write(0, 0, 8192);
    assert_eq!(flight(&mut under_way(work)?)?, 2 * WINDOW);

    for repeats in [1, 5] {
        let mut sim = under_way(work)?;
        // Each round trip adds two packets. The second notices concern what left before the cut.
        for expected in [WINDOW / 2 + 2, WINDOW / 2 + 4, WINDOW / 4 + 4] {
            (0..repeats).for_each(|_| notify(&mut sim));
            assert_eq!(flight(&mut sim)?, expected);
        }
        sim.finish()?;
        assert_eq!(sim.a.link.trace.len(), 64 * 32);
    }
    Ok(())
}

#[test]
fn notice_with_nothing_in_flight_leaves_the_window() -> Check {
    let mut sim = connect(Service::Rc);
    notify(&mut sim);
    sim.run_for(MS)?;
    sim.post(Work::write(0, 0, 60_000))?;
    sim.run_for(US)?;
    assert_eq!(sim.a.link.trace.len(), WINDOW);
    Ok(())
}

#[test]
fn marked_read_responses_slow_the_reader() -> Check {
    for (marked, expected) in [(false, 2 * WINDOW), (true, WINDOW / 2)] {
        let mut sim = under_way(Work::read(0, 0, 4096))?;
        sim.a.sees_marks = marked;
        assert_eq!(flight(&mut sim)?, expected);
        sim.settle()?;
        assert_eq!(*sim.a.node.sent, [Ok(()); 64]);
        // A responder that paces itself, as hardware does, needs to be told too.
        let told = sim.b.node.counted(Counter::CongestionNoticeReceived);
        assert_eq!(told > 0, marked);
    }
    Ok(())
}
