// SPDX-License-Identifier: GPL-2.0

//! Requests that wait a moment for a receive.

use crate::connect;
use roce::wire::Service;
use roce::{Counter, Nanos, State};
use sim::{Check, Sim, Work, MS, US};

/// A connection with rdma_cm's RNR timer, of 655 ms.
fn slow_to_retry() -> Sim {
    let mut sim = connect(Service::Rc);
    sim.b.transport.attributes.min_rnr_timer = 0;
    sim
}

fn naks(sim: &Sim) -> usize {
    sim.b.node.counted(Counter::RnrNakSent)
}

#[test]
fn a_late_receive_costs_no_nak() -> Check {
    let mut sim = slow_to_retry();
    for _ in 0..20 {
        sim.post(Work::send(0, 600))?;
        sim.run_for(10 * MS)?;
        let posted = sim.now;
        sim.b.expect(600)?;
        sim.finish()?;
        assert!(sim.now - posted < 300 * US);
        sim.run_for(11 * MS)?;
    }
    assert_eq!(*sim.a.node.sent, [Ok(()); 20]);
    assert_eq!(naks(&sim), 0);
    Ok(())
}

#[test]
fn the_wait_is_short_beside_both_timers() -> Check {
    const CASES: [(u8, u8, Nanos); 5] = [
        (0, 14, 16 * MS),
        (0, 0, 16 * MS),
        (0, 10, 1049 * US),
        (20, 14, 1280 * US),
        (12, 14, 0),
    ];
    for (min_rnr_timer, timeout, limit) in CASES {
        let mut sim = connect(Service::Rc);
        sim.b.transport.attributes.min_rnr_timer = min_rnr_timer;
        sim.b.transport.attributes.timeout = timeout;
        sim.post(Work::send(0, 8))?;
        sim.run_until(|sim| naks(sim) == 1)?;
        assert!(sim.now.abs_diff(limit) < 200 * US, "{} ns", sim.now);
    }
    Ok(())
}

#[test]
fn many_short_waits_do_not_hold_up_an_answer() -> Check {
    let mut sim = slow_to_retry();
    for _ in 0..16 {
        sim.post(Work::send(0, 8))?;
    }
    sim.run_for(MS)?;
    sim.b.post(Work::write(0, 0, 8))?;
    for _ in 0..4 {
        sim.b.expect(8)?;
        sim.run_for(5 * MS)?;
    }
    assert_eq!(*sim.b.node.sent, [Ok(())]);
    Ok(())
}

#[test]
fn no_timer_outlasts_the_request() -> Check {
    let mut sim = slow_to_retry();
    sim.post(Work::send(0, 8))?;
    sim.run_for(500 * US)?;
    assert!(sim.b.transport.deadline().is_some());
    sim.b.set_state(State::Error);
    sim.run_for(MS)?;
    assert!(sim.b.transport.deadline() > Some(sim.now + MS));
    Ok(())
}
