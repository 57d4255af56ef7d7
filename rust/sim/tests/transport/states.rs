// SPDX-License-Identifier: GPL-2.0

//! States and their events.

use crate::connect;
use roce::wire::Service;
use roce::{Discard, Event, Receives, State, Status};
use sim::{Check, Setup, Sim, Work, MS, SECOND, US};

#[test]
fn drain_finishes_what_was_begun_and_begins_nothing() -> Check {
    for notify in [false, true] {
        let mut sim = connect(Service::Rc);
        sim.a.link.conditions.lose = 0b10;
        sim.post(Work::write(0, 0, 60_000))?;
        sim.post(Work::read(0, 0, 8))?;
        sim.run_for(US)?;
        sim.a.set_state(State::Sqd);
        if notify {
            sim.a.transport.notify_when_drained();
        }
        sim.run_for(US)?;
        assert!(sim.a.transport.is_draining() && sim.a.node.events.is_empty());

        sim.run_for(20 * SECOND)?;
        assert!(!sim.a.transport.is_draining());
        assert_eq!((sim.a.node.begun, sim.a.node.sent.len()), (1, 1));
        assert_eq!(*sim.a.node.events, [Event::Drained][..notify.into()]);
        sim.a.set_state(State::Rts);
        sim.finish()?;
        assert_eq!(*sim.a.node.sent, [Ok(()); 2]);
    }
    Ok(())
}

#[test]
fn shared_queue_loses_only_the_receive_in_use() -> Check {
    let mut sim = Sim::new(Setup {
        receives: Receives::Shared,
        ..Setup::DEFAULT
    });
    (0..2).try_for_each(|_| sim.b.expect(600).map(drop))?;
    sim.a.link.conditions.full_after = Some(1);
    sim.post(Work::send(0, 600))?;
    sim.run_for(MS)?;
    for _ in 0..2 {
        sim.b.set_state(State::Error);
        sim.run_for(SECOND)?;
    }
    assert_eq!(*sim.b.node.received, [Err(Status::Flushed)]);
    assert_eq!(*sim.b.node.events, [Event::LastReceive]);
    assert!(!sim.b.node.receives.is_empty());
    assert_eq!(sim.b.transport.deadline(), None);
    Ok(())
}

#[test]
fn packets_are_taken_from_ready_to_receive_on() -> Check {
    let mut sim = connect(Service::Rc);
    let attributes = sim.b.transport.attributes;
    sim.b.set_state(State::Reset);
    sim.b.set_state(State::Init);
    sim.post(Work::write(0, 0, 8))?;
    sim.run_for(MS)?;
    assert_eq!(*sim.b.discards, [Discard::WrongState]);

    sim.b.transport.attributes = attributes;
    sim.b.transport.set_receive_psn(Setup::DEFAULT.psn);
    sim.b.set_state(State::Rtr);
    sim.post(Work::write(0, 0, 8))?;
    sim.finish()?;
    assert_eq!(*sim.a.node.sent, [Ok(()); 2]);
    assert_eq!(*sim.b.node.events, [Event::Established]);
    Ok(())
}

#[test]
fn reset_leaves_no_timer() -> Check {
    let mut sim = connect(Service::Rc);
    sim.a.link.conditions.loss = 100;
    sim.post(Work::write(0, 0, 8))?;
    sim.run_for(MS)?;
    sim.a.set_state(State::Reset);
    sim.run_for(20 * SECOND)?;
    assert_eq!((sim.a.link.trace.len(), sim.a.node.sent.len()), (1, 0));
    Ok(())
}
