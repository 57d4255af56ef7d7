// SPDX-License-Identifier: GPL-2.0

//! A failing request completes with its own status, and every later one is flushed, once.

use super::lossy;
use crate::{ensure, Check, Setup, Sim, Work, MS, SECOND, SHARED, US};
use roce::wire::Atomic;
use roce::{Operation, Receives, Rkey, State, Status};

const DEPTH: usize = 5;

fn shallow() -> Sim {
    Sim::new(Setup {
        depth: DEPTH,
        ..Setup::DEFAULT
    })
}

/// One request for each stage at which a request can fail, the remote one first.
fn failures() -> [(Work, Status); 4] {
    let good = Work::write(0, 1024, 600);
    let bad_rkey = Operation::Write {
        rkey: Rkey(0xbad),
        iova: crate::iova(0),
        immediate: None,
    };
    let (malformed, refused) = (Some(Status::LocalOperation), Some(Status::LocalProtection));
    [
        (Work::new(bad_rkey, 0, 600), Status::RemoteAccess),
        (Work { malformed, ..good }, Status::LocalOperation),
        (Work { refused, ..good }, Status::LocalProtection),
        (
            Work {
                at: SHARED - 300,
                ..good
            },
            Status::LocalProtection,
        ),
    ]
}

fn increment() -> Work {
    Work::atomic(0, 0, Atomic::FetchAdd(1))
}

/// Posts `good` requests, the failing one and ten queue depths more, and checks what comes of it.
fn fails_after(sim: &mut Sim, good: usize, (bad, status): (Work, Status)) -> Check {
    for n in 0..good {
        sim.post([increment(), Work::write(0, 8, 600)][n % 2])?;
    }
    sim.post(bad)?;
    (0..10 * DEPTH).try_for_each(|_| sim.post(increment()))?;
    sim.finish()?;
    // Long enough for any timer that was left running.
    sim.run_for(20 * SECOND)?;

    let sent = &sim.a.node.sent;
    ensure!(sent.len() == good + 1 + 10 * DEPTH);
    ensure!(sent[..good].iter().all(Result::is_ok) && sent[good] == Err(status));
    ensure!(sent[good + 1..]
        .iter()
        .all(|&result| result == Err(Status::Flushed)));
    ensure!(sim.b.node.atomics == good.div_ceil(2) && sim.a.state() == State::Error);
    Ok(())
}

/// Each kind of failure in each slot, on the ring's first three turns.
pub fn failure_at_every_place_in_the_ring() -> Check {
    for failure in failures() {
        (0..3 * DEPTH).try_for_each(|good| fails_after(&mut shallow(), good, failure))?;
    }
    Ok(())
}

/// The round trip grows past the probe and two timeouts, so they fire all around the failure.
pub fn timer_at_every_moment() -> Check {
    for (kind, failure) in failures().into_iter().enumerate() {
        for delay in (0..240).step_by(7) {
            let mut sim = shallow();
            sim.b.link.conditions.delay = delay * MS;
            fails_after(&mut sim, DEPTH + kind, failure)?;
        }
    }
    Ok(())
}

/// A local failure waits until the requests before it have been sent again and acknowledged.
pub fn failure_under_loss() -> Check {
    for failure in failures().into_iter().skip(1) {
        for lose in 0..1 << 6 {
            let mut sim = shallow();
            sim.a.link.conditions.lose = lose & 0xf;
            sim.b.link.conditions.lose = lose >> 4;
            fails_after(&mut sim, 3, failure)?;
        }
        (0..4).try_for_each(|seed| fails_after(&mut lossy(seed), 200, failure))?;
    }
    Ok(())
}

/// The application moves the queue pair to the error state, at each moment of a transfer.
pub fn error_state_with_requests_in_flight() -> Check {
    for moment in 0..30 {
        let mut sim = shallow();
        sim.a.transport.attributes.max_rd_atomic = 1;
        (0..DEPTH).try_for_each(|_| sim.post(increment()))?;
        sim.run_for(moment * 3 * US)?;
        let done = sim.a.node.sent.len();
        sim.a.set_state(State::Error);
        sim.settle()?;

        let (before, after) = sim.a.node.sent.split_at(done);
        ensure!(before.iter().all(Result::is_ok) && done + after.len() == DEPTH);
        ensure!(after.iter().all(|&result| result == Err(Status::Flushed)));
        ensure!(sim.b.node.atomics <= done + 1);
    }
    Ok(())
}

/// Receives posted in the error state are flushed within a second, with no doorbell.
pub fn late_receives() -> Check {
    for receives in [Receives::Silent, Receives::Announced] {
        let mut sim = Sim::new(Setup {
            depth: DEPTH,
            receives,
            ..Setup::DEFAULT
        });
        sim.b.set_state(State::Error);
        for round in 1..=10 {
            sim.run_for(round as u64 * 130 * MS)?;
            (0..3).try_for_each(|_| sim.b.expect(8).map(drop))?;
            sim.run_for(SECOND)?;
            ensure!(sim.b.node.received.len() == 3 * round);
        }
        ensure!(sim
            .b
            .node
            .received
            .iter()
            .all(|&result| result == Err(Status::Flushed)));
    }
    Ok(())
}

/// Long queues are flushed over several calls, with no wait between them.
pub fn queues_longer_than_the_budget() -> Check {
    for (sends, receives) in [(1000, 10), (10, 1000)] {
        let mut sim = Sim::new(Setup {
            depth: 1000,
            ..Setup::DEFAULT
        });
        (0..sends).try_for_each(|_| sim.post(increment()))?;
        (0..receives).try_for_each(|_| sim.a.expect(8).map(drop))?;
        sim.a.set_state(State::Error);
        sim.run_for(MS)?;
        ensure!(sim.a.node.sent.len() == sends && sim.a.node.received.len() == receives);
    }
    Ok(())
}
