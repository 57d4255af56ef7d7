// SPDX-License-Identifier: GPL-2.0

//! A duplicate atomic request is answered from its original value, and never executed again.

use super::lossy;
use crate::{ensure, Check, Setup, Sim, Work};
use roce::wire::{Atomic, Body, Response};
use roce::{Counter, Discard, State};

/// Counts from 0 to `count` in the peer's first word, and checks every value that comes back.
fn count_to(sim: &mut Sim, count: usize, atomic: impl Fn(u64) -> Atomic) -> Check {
    sim.b.node.ram.set_word(0, 0);
    let results = sim.a.node.ram.allocate(8 * count as u32);
    for n in 0..count {
        sim.post(Work::atomic(results + 8 * n, 0, atomic(n as u64)))?;
    }
    sim.settle()?;

    ensure!(sim.a.node.sent.len() == count && sim.a.node.sent.iter().all(Result::is_ok));
    ensure!((0..count).all(|n| sim.a.node.ram.word(results + 8 * n) == n as u64));
    ensure!(sim.b.node.atomics == count && sim.b.node.ram.word(0) == count as u64);
    Ok(())
}

fn add(_: u64) -> Atomic {
    Atomic::FetchAdd(1)
}

fn add_or_swap(n: u64) -> Atomic {
    let (compare, swap) = (n, n + 1);
    [add(n), Atomic::CompareSwap { compare, swap }][n as usize % 2]
}

/// Loses every subset of the first seven responses, with few records and with many.
pub fn whichever_responses_are_lost() -> Check {
    for rd_atomic in [1, 3, 16] {
        for lose in 1..1 << 7 {
            let mut sim = Sim::new(Setup {
                rd_atomic,
                ..Setup::DEFAULT
            });
            sim.b.link.conditions.lose = lose;
            count_to(&mut sim, 7, add_or_swap)?;
            ensure!(sim.b.node.counted(Counter::DuplicateRequest) > 0);
        }
    }
    Ok(())
}

/// Loses every subset of the first four requests, with every subset of the first four responses.
pub fn whichever_requests_are_lost() -> Check {
    for lose in 0..1 << 8 {
        let mut sim = Sim::new(Setup::DEFAULT);
        sim.a.link.conditions.lose = lose & 0xf;
        sim.b.link.conditions.lose = lose >> 4;
        count_to(&mut sim, 5, add_or_swap)?;
    }
    Ok(())
}

/// The word changes between the execution and the replay.
pub fn answers_from_the_original_value() -> Check {
    let mut sim = Sim::new(Setup::DEFAULT);
    sim.b.node.ram.set_word(0, 41);
    sim.b.link.conditions.lose = 0b111;
    sim.post(Work::atomic(8, 0, Atomic::FetchAdd(1)))?;
    sim.run_until(|sim| sim.b.node.atomics == 1)?;
    sim.b.node.ram.set_word(0, 1000);
    sim.settle()?;

    ensure!(sim.a.node.ram.word(8) == 41 && sim.b.node.ram.word(0) == 1000);
    let original = Body::Response(Response::Atomic {
        msn: 1,
        original: 41,
    });
    let responses = &sim.b.link.trace;
    ensure!(responses.len() == 4 && responses.iter().all(|sent| sent.header.body == original));
    Ok(())
}

/// A duplicate arrives after its record has been used again.
pub fn forgotten_duplicate_is_not_executed() -> Check {
    let mut sim = Sim::new(Setup::DEFAULT);
    count_to(&mut sim, 17, add)?;
    sim.b.inject(&sim.a.link.trace[0].header, &[]);
    sim.settle()?;

    ensure!(sim.b.node.atomics == 17 && sim.b.link.trace.len() == 17);
    ensure!(*sim.b.discards == [Discard::Stale] && sim.b.state() == State::Rts);
    Ok(())
}

/// 10,000 pipelined FETCH_ADDs on a bad network return exactly 0 to 9,999.
pub fn ten_thousand_fetch_adds() -> Check {
    let mut sim = lossy(1);
    count_to(&mut sim, 10_000, add)?;
    ensure!(sim.b.node.counted(Counter::DuplicateRequest) > 100);
    Ok(())
}
