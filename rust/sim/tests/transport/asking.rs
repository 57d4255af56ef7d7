// SPDX-License-Identifier: GPL-2.0

//! Requests whose completion can wait share acknowledgements, and hold nothing up.

use crate::connect;
use roce::wire::Service;
use roce::{Counter, Event, Operation, State, Status};
use sim::{Check, Sim, Work, MS, US};

/// Enough for a few round trips, and far too little for any timer.
const AT_ONCE: u64 = 100 * US;

fn patient() -> Work {
    Work {
        patient: true,
        ..Work::write(0, 0, 8)
    }
}

/// Posts `work` so slowly that each request could have its own acknowledgement.
fn stream(sim: &mut Sim, work: Work, count: usize) -> Check {
    (0..count).try_for_each(|_| {
        sim.post(work)?;
        sim.run_for(5 * US)
    })
}

/// The numbers of the packets that asked for an acknowledgement.
fn asked(sim: &Sim) -> Vec<usize> {
    let trace = &sim.a.link.trace;
    let asks = |&n: &usize| trace[n].header.ack_request;
    (0..trace.len()).filter(asks).collect()
}

/// Five requests have arrived, and the peer has had no reason to confirm the last four.
fn left_unasked() -> Check<Sim> {
    let mut sim = connect(Service::Rc);
    stream(&mut sim, patient(), 5)?;
    sim.run_for(AT_ONCE)?;
    assert_eq!((asked(&sim), sim.a.node.sent.len()), (vec![0], 1));
    Ok(sim)
}

#[test]
fn stream_shares_acknowledgements() -> Check {
    let mut sim = connect(Service::Rc);
    stream(&mut sim, patient(), 100)?;
    sim.post(Work::write(0, 0, 8))?;
    sim.run_for(AT_ONCE)?;
    assert_eq!(*sim.a.node.sent, [Ok(()); 101]);
    assert_eq!(asked(&sim), [0, 32, 64, 96, 100]);
    assert_eq!(sim.b.link.trace.len(), 5);
    Ok(())
}

#[test]
fn requests_far_apart_are_no_stream() -> Check {
    let mut sim = connect(Service::Rc);
    for _ in 0..3 {
        sim.post(patient())?;
        sim.run_for(200 * US)?;
    }
    assert_eq!(asked(&sim), [0, 1, 2]);
    Ok(())
}

#[test]
fn stream_that_ends_unasked_repeats_one_packet() -> Check {
    let mut sim = left_unasked()?;
    sim.run_for(2 * MS)?;
    assert_eq!(*sim.a.node.sent, [Ok(()); 5]);
    sim.settle()?;
    let trace = &sim.a.link.trace;
    assert_eq!((trace.len(), asked(&sim)), (6, vec![0, 5]));
    assert_eq!(trace[5].header.psn, trace[4].header.psn);
    let counters = [Counter::RepeatForAck, Counter::TimeoutRetry, Counter::Probe];
    assert_eq!(counters.map(|kind| sim.a.node.counted(kind)), [1, 0, 0]);
    Ok(())
}

#[test]
fn unasked_end_survives_any_losses() -> Check {
    for lose in 0..256 {
        let mut sim = connect(Service::Rc);
        sim.a.link.conditions.lose = lose;
        stream(&mut sim, patient(), 5)?;
        sim.finish()?;
        assert_eq!(*sim.a.node.sent, [Ok(()); 5], "{lose:b}");
    }
    Ok(())
}

#[test]
fn drain_waits_for_no_timer() -> Check {
    let mut sim = left_unasked()?;
    sim.a.set_state(State::Sqd);
    sim.a.transport.notify_when_drained();
    sim.run_for(AT_ONCE)?;
    assert_eq!(*sim.a.node.sent, [Ok(()); 5]);
    assert_eq!(*sim.a.node.events, [Event::Drained]);
    Ok(())
}

#[test]
fn failing_request_waits_for_no_timer() -> Check {
    let status = Status::LocalProtection;
    for (malformed, refused) in [(Some(status), None), (None, Some(status))] {
        let mut sim = left_unasked()?;
        sim.post(Work {
            malformed,
            refused,
            ..patient()
        })?;
        sim.run_for(AT_ONCE)?;
        assert_eq!(sim.a.node.sent[..5], [Ok(()); 5]);
        assert_eq!(sim.a.node.sent[5..], [Err(status)]);
    }
    Ok(())
}

fn completes_at_once(operation: Operation) -> Check {
    let mut sim = left_unasked()?;
    sim.post(Work::new(operation, 0, 0))?;
    sim.run_for(AT_ONCE)?;
    assert_eq!(*sim.a.node.sent, [Ok(()); 6]);
    Ok(())
}

#[test]
fn local_invalidation_waits_for_no_timer() -> Check {
    completes_at_once(Operation::Revoke)
}

#[test]
fn signalled_registration_waits_for_no_timer() -> Check {
    completes_at_once(Operation::Grant)
}

#[test]
fn nothing_is_deferred_without_probes() -> Check {
    for (timeout, retry_count) in [(0, 7), (14, 0)] {
        let mut sim = connect(Service::Rc);
        sim.a.transport.attributes.timeout = timeout;
        sim.a.transport.attributes.retry_count = retry_count;
        stream(&mut sim, patient(), 5)?;
        sim.run_for(AT_ONCE)?;
        assert_eq!(asked(&sim), [0, 1, 2, 3, 4]);
        assert_eq!(*sim.a.node.sent, [Ok(()); 5]);
    }
    Ok(())
}
