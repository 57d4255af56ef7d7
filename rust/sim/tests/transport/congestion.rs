// SPDX-License-Identifier: GPL-2.0

//! A full way out delays a queue pair, and costs it nothing unless it stays blocked.

use crate::{connect, unreliable::datagram};
use roce::wire::Service;
use roce::{Counter, Event, Sent, State, Status};
use sim::{Check, Work, MS, SECOND, SHARED, US};

#[test]
fn costs_a_reliable_queue_pair_no_retry() -> Check {
    for (batch, full_after) in [(0, 0), (16, 0), (0, 5), (4, 5)] {
        let mut sim = connect(Service::Rc);
        sim.a.transport.attributes.retry_count = 0;
        sim.a.link.conditions.batch = batch;
        sim.a.link.conditions.full_after = Some(full_after);
        sim.post(Work::write(0, 0, 8192))?;
        sim.run_for(900 * MS)?;
        sim.a.link.conditions.full_after = None;
        sim.finish()?;
        assert_eq!(*sim.a.node.sent, [Ok(())]);
        assert_eq!(sim.a.link.trace.len(), 32);
    }
    Ok(())
}

#[test]
fn way_that_stays_blocked_is_a_dead_path() -> Check {
    let mut sim = connect(Service::Rc);
    sim.a.link.conditions.full_after = Some(0);
    sim.post(Work::write(0, 0, 8192))?;
    sim.run_for(5 * SECOND)?;
    assert_eq!(*sim.a.node.sent, []);
    sim.run_for(7 * SECOND)?;
    assert_eq!(*sim.a.node.sent, [Err(Status::RetryExceeded)]);
    Ok(())
}

#[test]
fn shrunken_window_still_asks_for_an_acknowledgement() -> Check {
    let mut sim = connect(Service::Rc);
    sim.a.transport.attributes.timeout = 0;
    sim.a.link.conditions.full_after = Some(20);
    sim.post(Work::write(0, 0, 8192))?;
    sim.run_for(20 * MS)?;
    sim.a.link.conditions.full_after = None;
    sim.finish()
}

#[test]
fn refused_packets_leave_as_a_batch_again() -> Check {
    let mut sim = connect(Service::Rc);
    sim.a.link.conditions.batch = 16;
    sim.a.link.conditions.full_after = Some(0);
    sim.post(Work::write(0, 0, 1024))?;
    sim.run_for(MS)?;
    sim.a.link.conditions.full_after = None;
    sim.finish()?;
    assert_eq!(sim.a.link.trace[3].sent, Sent::Joined);
    Ok(())
}

#[test]
fn fatal_nak_waits_for_room() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.link.conditions.full_after = Some(0);
    sim.post(Work::read(0, 0, 8))?;
    sim.post(Work::read(0, SHARED, 8))?;
    sim.run_for(10 * MS)?;
    sim.b.link.conditions.full_after = None;
    sim.finish()?;
    assert_eq!(*sim.a.node.sent, [Ok(()), Err(Status::RemoteAccess)]);
    Ok(())
}

#[test]
fn fatal_nak_does_not_wait_for_ever() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.link.conditions.full_after = Some(0);
    sim.post(Work::write(0, SHARED, 8))?;
    sim.run_for(2 * SECOND)?;
    assert_eq!(sim.b.state(), State::Error);
    assert_eq!(*sim.b.node.events, [Event::AccessViolation]);
    Ok(())
}

#[test]
fn refused_acknowledgement_repeats_no_response() -> Check {
    let mut sim = connect(Service::Rc);
    sim.post(Work::write(0, 0, 8))?;
    sim.post(Work::read(0, 0, 8))?;
    sim.finish()?;
    let responses = sim.b.link.trace.len();
    sim.b.link.conditions.full_after = Some(0);
    sim.b.inject(&sim.a.link.trace[0].header, &[0; 8]);
    sim.run_for(MS)?;
    sim.b.link.conditions.full_after = None;
    sim.settle()?;
    assert_eq!(sim.b.link.trace.len(), responses + 1);
    Ok(())
}

#[test]
fn refused_replay_repeats_no_other_response() -> Check {
    let mut sim = connect(Service::Rc);
    (0..4).try_for_each(|_| sim.post(Work::read(0, 0, 8)))?;
    sim.finish()?;
    sim.b.link.conditions.full_after = Some(0);
    sim.b.inject(&sim.a.link.trace[0].header, &[]);
    sim.run_for(MS)?;
    sim.b.link.conditions.full_after = None;
    sim.settle()?;
    assert_eq!(sim.b.node.counted(Counter::DuplicateRequest), 1);
    assert_eq!(sim.b.link.trace.len(), 5);
    Ok(())
}

fn unreliable() -> impl Iterator<Item = (sim::Sim, Work)> {
    let kinds = [
        (Service::Uc, Work::send(0, 600)),
        (Service::Ud, datagram(0, 100)),
    ];
    kinds.into_iter().flat_map(|(service, work)| {
        [0, 16].map(|batch| {
            let mut sim = connect(service);
            sim.a.link.conditions.batch = batch;
            sim.a.link.conditions.full_after = Some(0);
            (sim, work)
        })
    })
}

#[test]
fn endless_congestion_becomes_loss_until_a_packet_gets_out() -> Check {
    for (mut sim, work) in unreliable() {
        (0..500).try_for_each(|_| sim.post(work))?;
        sim.finish()?;
        assert!((SECOND..SECOND + 20 * MS).contains(&sim.now), "{}", sim.now);
        assert_eq!(*sim.a.node.sent, [Ok(()); 500]);

        // Once one packet is out, the others wait their turn again.
        sim.a.link.conditions.full_after = Some(1);
        for _ in 0..5 {
            sim.b.expect(600)?;
            sim.post(work)?;
        }
        sim.run_for(900 * MS)?;
        sim.a.link.conditions.full_after = None;
        sim.settle()?;
        assert_eq!(sim.b.node.received.len(), 5);
    }
    Ok(())
}

#[test]
fn trickle_loses_no_unreliable_packet() -> Check {
    for (mut sim, work) in unreliable() {
        for _ in 0..60 {
            sim.b.expect(600)?;
            sim.post(work)?;
        }
        while !sim.a.node.sends.is_empty() {
            sim.run_for(700 * MS)?;
            sim.a.link.conditions.full_after = Some(sim.a.link.trace.len() + 10);
        }
        sim.settle()?;
        assert_eq!(sim.b.node.received.len(), 60);
    }
    Ok(())
}

#[test]
fn one_stall_on_a_narrow_path_repeats_one_window_of_read_responses() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.link.conditions.spacing = 400 * US;
    (0..60).try_for_each(|_| sim.post(Work::read(0, 0, 64 * 256)))?;
    sim.run_for(30 * MS)?;
    sim.b.frozen_until = sim.now + 150 * MS;
    sim.finish()?;
    let repeated = sim.b.link.trace.len() - 60 * 64;
    assert!((1..=256).contains(&repeated), "{repeated}");
    Ok(())
}

#[test]
fn answer_that_cannot_leave_keeps_no_request_waiting_for_ever() -> Check {
    for owed in [Work::write(0, 0, 8), Work::read(0, 0, 600)] {
        let mut sim = connect(Service::Rc);
        sim.b.link.conditions.full_after = Some(0);
        sim.post(owed)?;
        sim.run_for(MS)?;
        sim.b.post(Work::write(0, 0, 8))?;
        sim.run_for(10 * SECOND)?;
        assert_eq!(*sim.b.node.sent, [Err(Status::RetryExceeded)]);
    }
    Ok(())
}
