// SPDX-License-Identifier: GPL-2.0

//! ATOMIC WRITE stores eight aligned bytes, once, after everything before it.

use super::lossy;
use crate::{ensure, Check, Setup, Sim, Work, MS};
use roce::wire::{Body, Position, Response};
use roce::{Counter, Event, Rights, State, Status};

const INVALID: Status = Status::RemoteInvalidRequest;

fn grant(sim: &mut Sim, [queue_pair, key]: [Rights; 2]) {
    sim.b.transport.attributes.rights = queue_pair;
    sim.b.node.ram.regions[0].rights = key;
}

/// Checks that an ATOMIC WRITE to `word` fails and stores nothing.
fn is_refused(rights: [Rights; 2], word: usize, status: Status, event: Event) -> Check {
    let mut sim = Sim::new(Setup::DEFAULT);
    grant(&mut sim, rights);
    let before = sim.b.node.ram.word(word);
    sim.post(Work::atomic_write(word, !before))?;
    sim.settle()?;
    ensure!(*sim.a.node.sent == [Err(status)] && *sim.b.node.events == [event]);
    ensure!(sim.b.node.ram.word(word) == before && sim.b.state() == State::Error);
    Ok(())
}

/// One request, one response with no payload, and exactly eight bytes changed.
pub fn is_answered_by_an_empty_read_response() -> Check {
    let mut sim = Sim::new(Setup::DEFAULT);
    let around = |sim: &Sim| (sim.b.node.ram.word(0), sim.b.node.ram.word(16));
    let before = around(&sim);
    sim.post(Work::atomic_write(8, 0x0102_0304_0506_0708))?;
    sim.settle()?;

    ensure!(*sim.a.node.sent == [Ok(())]);
    ensure!(sim.b.node.ram.word(8) == 0x0102_0304_0506_0708 && around(&sim) == before);
    let empty = Body::Response(Response::Read {
        msn: 1,
        position: Position::ONLY,
    });
    let responses = &sim.b.link.trace;
    ensure!(responses.len() == 1 && responses[0].header.body == empty && responses[0].length == 0);
    Ok(())
}

/// Whoever sees the flag sees the data, whichever packets are lost.
pub fn lands_after_earlier_writes() -> Check {
    for lose in 0..1 << 6 {
        let mut sim = Sim::new(Setup::DEFAULT);
        sim.a.link.conditions.lose = lose;
        sim.post(Work::write(0, 8, 1000))?;
        sim.post(Work::atomic_write(0, 1))?;
        sim.run_until(|sim| sim.b.node.ram.word(0) == 1)?;
        ensure!(sim.b.node.ram.slice(8, 1000) == sim.a.node.ram.slice(0, 1000));
    }
    Ok(())
}

/// A READ whose response is held up still returns what was there before the store.
pub fn waits_for_an_earlier_read() -> Check {
    let mut sim = Sim::new(Setup::DEFAULT);
    sim.b.node.ram.set_word(512, 1);
    sim.b.link.conditions.full_after = Some(1);
    sim.post(Work::read(0, 0, 1024))?;
    sim.post(Work::atomic_write(512, 2))?;
    sim.run_for(MS)?;
    sim.b.link.conditions.full_after = None;
    sim.settle()?;
    ensure!(sim.a.node.ram.word(512) == 1 && sim.b.node.ram.word(512) == 2);
    Ok(())
}

/// Both the queue pair and the key must allow writes, and neither need allow atomics.
pub fn needs_write_rights_alone() -> Check {
    let (write, others) = (Rights::WRITE, Rights::READ.with(Rights::ATOMIC, true));
    is_refused(
        [write, others],
        0,
        Status::RemoteAccess,
        Event::AccessViolation,
    )?;
    is_refused([others, write], 0, INVALID, Event::InvalidRequest)?;

    let mut sim = Sim::new(Setup::DEFAULT);
    grant(&mut sim, [write; 2]);
    sim.post(Work::atomic_write(0, 7))?;
    sim.finish()?;
    ensure!(*sim.a.node.sent == [Ok(())] && sim.b.node.ram.word(0) == 7);
    Ok(())
}

/// Each of the seven misalignments is an invalid request.
pub fn needs_alignment() -> Check {
    (1..8).try_for_each(|word| is_refused([Rights::WRITE; 2], word, INVALID, Event::InvalidRequest))
}

/// The responder's application stores to the word between the execution and the replay.
pub fn replay_keeps_a_later_store() -> Check {
    let mut sim = Sim::new(Setup::DEFAULT);
    sim.b.link.conditions.lose = 0b11;
    sim.post(Work::atomic_write(0, 1))?;
    sim.run_until(|sim| sim.b.node.ram.word(0) == 1)?;
    sim.b.node.ram.set_word(0, 2);
    sim.settle()?;
    ensure!(*sim.a.node.sent == [Ok(())] && sim.b.node.ram.word(0) == 2);
    ensure!(sim.b.node.counted(Counter::DuplicateRequest) == 2);
    Ok(())
}

/// Rising values on a bad network land once each, and the word never falls.
pub fn pipeline_survives_loss() -> Check {
    const COUNT: usize = 3000;
    let mut sim = lossy(2);
    sim.b.node.ram.set_word(0, 0);
    let mut in_step = true;
    for value in 1..=COUNT {
        sim.run_until(|sim| {
            in_step &= sim.b.node.ram.word(0) == sim.b.node.atomics as u64;
            !sim.a.node.sends.is_full()
        })?;
        sim.post(Work::atomic_write(0, value as u64))?;
    }
    sim.settle()?;
    ensure!(in_step && sim.b.node.atomics == COUNT && sim.b.node.ram.word(0) == COUNT as u64);
    ensure!(sim.a.node.sent.iter().all(Result::is_ok));
    ensure!(sim.b.node.counted(Counter::DuplicateRequest) > 0);
    Ok(())
}
