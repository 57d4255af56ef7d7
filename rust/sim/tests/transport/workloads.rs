// SPDX-License-Identifier: GPL-2.0

//! Random requests in both directions against the model, with one kind of trouble or with all.

use crate::{model::exercise, seeds};
use roce::{Mtu, Psn};
use sim::{Conditions, Endpoint, Random, Setup, Sim, MS, US};

/// Runs the model on a random connection, each end of which `trouble` has changed.
fn with(count: u64, direct: bool, trouble: fn(&mut Endpoint, &mut Random)) {
    seeds(count, |seed| {
        let random = &mut Random(seed);
        let mut sim = Sim::new(Setup {
            seed,
            mtu: random.pick(&Mtu::ALL).min(random.pick(&Mtu::ALL)),
            psn: Psn::new(0).before(random.below(500)),
            depth: random.pick(&[1, 3, 16, 100]),
            rd_atomic: random.pick(&[1, 2, 5, 16, 128]),
            stride: direct.then(|| random.pick(&[2, 7, 64, 1000])),
            ..Setup::DEFAULT
        });
        for end in [&mut sim.a, &mut sim.b] {
            end.link.conditions.batch = random.pick(&[0, 2, 16, 64]);
            end.transport.attributes.min_rnr_timer = random.pick(&[1, 5, 14, 17]);
            trouble(end, random);
        }
        exercise(&mut sim, random, 100)
    });
}

/// Makes any stall last for ever, and any needless retry fatal.
fn without_retries(end: &mut Endpoint) {
    end.transport.attributes.timeout = 0;
    end.transport.attributes.retry_count = 0;
}

#[test]
fn perfect_network_needs_no_retry() {
    with(100, false, |end, _| without_retries(end));
}

#[test]
fn back_pressure_needs_no_retry() {
    with(300, false, |end, random| {
        without_retries(end);
        end.link.conditions.congestion = random.pick(&[0, 5, 30, 70]);
        end.link.conditions.yielding = random.pick(&[0, 5, 50]);
    });
}

#[test]
fn page_faults_need_no_retry() {
    with(100, false, |end, random| {
        without_retries(end);
        end.inbox_limit = usize::MAX;
        end.node.ram.page_faults = random.pick(&[1, 20]);
    });
}

#[test]
fn loss_duplication_and_reordering() {
    with(300, false, |end, random| {
        end.link.conditions = Conditions::lossy(random.pick(&[1, 2, 10]))
    });
}

#[test]
fn broken_batches() {
    with(100, false, |end, _| {
        end.link.conditions.breaks_batches = true
    });
}

#[test]
fn small_inbox() {
    with(100, false, |end, random| {
        end.inbox_limit = random.pick(&[1, 4, 30])
    });
}

#[test]
fn every_trouble_at_once() {
    with(500, false, |end, random| {
        end.link.conditions = Conditions {
            loss: random.pick(&[0, 1, 5]),
            duplication: random.pick(&[0, 2, 20]),
            reordering: random.pick(&[0, 2, 20]),
            corruption: random.pick(&[0, 1]),
            delay: random.pick(&[0, 0, 300 * US, 40 * MS]),
            congestion: random.pick(&[0, 5, 30]),
            yielding: random.pick(&[0, 10]),
            breaks_batches: random.chance(10),
            ..end.link.conditions
        };
        end.inbox_limit = random.pick(&[16, 1024]);
        end.node.ram.page_faults = random.pick(&[0, 3]);
    });
}

#[test]
fn direct_needs_no_retry() {
    with(200, true, |end, random| {
        without_retries(end);
        end.node.ram.page_faults = random.pick(&[0, 10]);
    });
}

#[test]
fn direct_with_timers() {
    with(200, true, |end, random| {
        end.node.ram.page_faults = random.pick(&[0, 10, 30]);
        end.frozen_until = random.pick(&[0, 100 * MS]);
    });
}
