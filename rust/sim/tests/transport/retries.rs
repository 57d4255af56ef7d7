// SPDX-License-Identifier: GPL-2.0

//! Timeouts, RNR NAKs and the suspension of batching.

use crate::connect;
use roce::wire::Service;
use roce::{Counter, Discard, Nanos, Sent, Status};
use sim::{Check, Conditions, Sim, Work, MS, SECOND, US};

/// A connection that has or has not measured its round trip.
fn warmed(warm: bool) -> Check<Sim> {
    let mut sim = connect(Service::Rc);
    if warm {
        sim.post(Work::write(0, 0, 8))?;
        sim.finish()?;
    }
    Ok(sim)
}

/// How long a dead peer takes to be reported.
fn time_to_give_up(timeout: u8, retry_count: u8, warm: bool) -> Check<Nanos> {
    let mut sim = warmed(warm)?;
    sim.a.transport.attributes.timeout = timeout;
    sim.a.transport.attributes.retry_count = retry_count;
    sim.a.link.conditions.loss = 100;
    sim.post(Work::write(0, 0, 4096))?;
    sim.post(Work::read(0, 0, 8))?;
    sim.finish()?;
    assert!(sim
        .a
        .node
        .sent
        .ends_with(&[Err(Status::RetryExceeded), Err(Status::Flushed)]));
    assert_eq!(
        sim.a.node.counted(Counter::TimeoutRetry),
        retry_count.into()
    );
    assert_eq!(sim.a.node.counted(Counter::RetryExceeded), 1);
    Ok(sim.now)
}

#[test]
fn dead_peer_is_reported_neither_early_nor_late() -> Check {
    for (timeout, retry_count) in (1..32).flat_map(|code| (0..8).map(move |count| (code, count))) {
        let nominal = (4096 << timeout) * (Nanos::from(retry_count) + 1);
        for warm in [false, true] {
            let taken = time_to_give_up(timeout, retry_count, warm)?;
            let allowed = match timeout {
                ..=14 => nominal..=12 * SECOND,
                _ => nominal..=2 * nominal,
            };
            assert!(
                allowed.contains(&taken),
                "{taken} ns with {timeout} and {retry_count}"
            );
        }
    }
    Ok(())
}

#[test]
fn freeze_of_three_seconds_is_survived() -> Check {
    for (warm, frozen, inbox_limit) in (0..8).map(|n| (n & 1 == 0, (n >> 1) & 1, (n >> 2) * 1024)) {
        let mut sim = warmed(warm)?;
        for _ in 0..20 {
            sim.post(Work::write(0, 0, 4096))?;
            sim.post(Work::read(0, 4096, 4096))?;
        }
        sim.run_for(15 * US)?;
        let end = [&mut sim.a, &mut sim.b].into_iter().nth(frozen).unwrap();
        (end.frozen_until, end.inbox_limit) = (sim.now + 3 * SECOND, inbox_limit);
        sim.run_for(3 * SECOND)?;
        (sim.a.inbox_limit, sim.b.inbox_limit) = (1024, 1024);
        sim.finish()?;
        assert!(sim.a.node.sent.iter().all(Result::is_ok));
    }
    Ok(())
}

#[test]
fn timeout_zero_waits_for_ever() -> Check {
    let mut sim = connect(Service::Rc);
    sim.a.transport.attributes.timeout = 0;
    sim.a.link.conditions.loss = 100;
    sim.post(Work::write(0, 0, 8))?;
    sim.run_for(3600 * SECOND)?;
    assert_eq!((sim.a.link.trace.len(), sim.a.node.sent.len()), (1, 0));
    Ok(())
}

#[test]
fn lost_tail_is_mended_long_before_the_timeout() -> Check {
    let mut sim = warmed(true)?;
    sim.a.link.conditions.lose = 1;
    sim.post(Work::write(0, 0, 8))?;
    sim.finish()?;
    assert!(sim.now < 2 * MS);
    assert_eq!(
        [Counter::Probe, Counter::TimeoutRetry].map(|kind| sim.a.node.counted(kind)),
        [1, 0]
    );
    Ok(())
}

#[test]
fn path_that_becomes_slow_is_soon_not_probed() -> Check {
    for delay in [5 * MS, 50 * MS] {
        let mut sim = warmed(true)?;
        sim.b.link.conditions.delay = delay;
        let mut probes = Vec::new();
        for _ in 0..200 {
            sim.post(Work::write(0, 0, 8))?;
            sim.finish()?;
            probes.push(sim.a.node.counted(Counter::Probe));
        }
        assert_eq!(probes[60], probes[199]);
    }
    Ok(())
}

#[test]
fn gap_earns_one_nak() -> Check {
    let mut sim = connect(Service::Rc);
    sim.a.link.conditions.lose = 0b100;
    sim.post(Work::write(0, 0, 8192))?;
    sim.finish()?;
    assert_eq!(sim.b.node.counted(Counter::OutOfSequenceRequest), 1);
    assert_eq!(*sim.b.discards, [Discard::OutOfSequence; 29]);
    assert_eq!(sim.a.node.counted(Counter::NakRetry), 1);
    assert_eq!(sim.a.link.trace.len(), 32 + 30);
    assert!(sim.now < 100 * US);
    Ok(())
}

#[test]
fn rnr_waits_follow_the_table() -> Check {
    const MICROSECONDS: [Nanos; 32] = [
        655_360, 10, 20, 30, 40, 60, 80, 120, 160, 240, 320, 480, 640, 960, 1280, 1920, 2560, 3840,
        5120, 7680, 10_240, 15_360, 20_480, 30_720, 40_960, 61_440, 81_920, 122_880, 163_840,
        245_760, 327_680, 491_520,
    ];
    for (code, wait) in (0..).zip(MICROSECONDS) {
        let mut sim = connect(Service::Rc);
        sim.b.transport.attributes.min_rnr_timer = code;
        sim.post(Work::send(0, 8))?;
        sim.run_until(|sim| sim.a.node.counted(Counter::RnrNakReceived) == 1)?;
        let refused = sim.now;
        sim.b.expect(8)?;
        sim.finish()?;
        assert_eq!(sim.a.link.trace[1].time - refused, wait * US, "code {code}");
    }
    Ok(())
}

#[test]
fn rnr_retries_are_counted_exactly() -> Check {
    for (rnr_retry, duplication) in (0..7).flat_map(|count| [(count, 0), (count, 100)]) {
        let mut sim = connect(Service::Rc);
        sim.a.transport.attributes.rnr_retry = rnr_retry;
        sim.b.transport.attributes.min_rnr_timer = 20;
        // Otherwise the request would wait long enough to be probed for, and be refused twice.
        sim.b.transport.attributes.timeout = 1;
        sim.b.link.conditions.duplication = duplication;
        sim.post(Work::write(0, 0, 8))?;
        sim.post(Work::send(0, 8))?;
        sim.settle()?;
        assert_eq!(*sim.a.node.sent, [Ok(()), Err(Status::RnrRetryExceeded)]);
        assert_eq!(
            sim.b.node.counted(Counter::RnrNakSent),
            usize::from(rnr_retry) + 1
        );
    }
    Ok(())
}

#[test]
fn seven_rnr_retries_never_run_out() -> Check {
    let mut sim = connect(Service::Rc);
    sim.b.link.conditions.loss = 5;
    sim.post(Work::send(0, 600))?;
    sim.run_for(30 * SECOND)?;
    sim.b.expect(600)?;
    sim.finish()?;
    assert_eq!(*sim.a.node.sent, [Ok(())]);
    assert!(sim.a.node.counted(Counter::RnrNakReceived) > 1000);
    Ok(())
}

/// Runs `count` requests one at a time, and tells how many packets were batched.
fn batched(sim: &mut Sim, work: Work, count: usize) -> Check<usize> {
    let joined = |sim: &Sim| {
        let records = sim.a.link.trace.iter().chain(&*sim.b.link.trace);
        records.filter(|record| record.sent == Sent::Joined).count()
    };
    let before = joined(sim);
    for _ in 0..count {
        sim.post(work)?;
        sim.finish()?;
    }
    assert!(sim.a.node.sent.iter().all(Result::is_ok));
    Ok(joined(sim) - before)
}

#[test]
fn batching_stops_where_batches_break_and_resumes_later() -> Check {
    for work in [Work::write(0, 0, 1024), Work::read(0, 0, 1024)] {
        let mut sim = connect(Service::Rc);
        let broken = Conditions {
            batch: 16,
            breaks_batches: true,
            ..Conditions::PERFECT
        };
        (sim.a.link.conditions, sim.b.link.conditions) = (broken, broken);
        assert_eq!(batched(&mut sim, work, 50)?, 6 * 3);
        sim.run_for(31 * SECOND)?;
        assert_eq!(batched(&mut sim, work, 50)?, 3);

        sim.a.link.conditions.breaks_batches = false;
        sim.b.link.conditions.breaks_batches = false;
        sim.run_for(31 * SECOND)?;
        assert_eq!(batched(&mut sim, work, 50)?, 50 * 3);
    }
    Ok(())
}

#[test]
fn ordinary_loss_does_not_stop_batching() -> Check {
    for work in [Work::write(0, 0, 8192), Work::read(0, 0, 8192)] {
        let mut sim = connect(Service::Rc);
        (sim.a.link.conditions, sim.b.link.conditions) =
            (Conditions::lossy(2), Conditions::lossy(2));
        (0..3000).try_for_each(|_| sim.post(work))?;
        sim.finish()?;
        assert_eq!(
            [sim.a, sim.b].map(|end| end.node.counted(Counter::BatchingSuspended)),
            [0; 2]
        );
    }
    Ok(())
}
