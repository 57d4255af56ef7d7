// SPDX-License-Identifier: GPL-2.0

//! The transport in the simulator. `SEED=n` runs the seeded tests on that seed alone, and `SEEDS=n`
//! on n times as many as usual.

mod asking;
mod congestion;
mod ecn;
mod forge;
mod grace;
mod hostile;
mod model;
mod operations;
mod peers;
mod retries;
mod states;
mod unreliable;
mod wire;
mod workloads;

use roce::wire::{Body, Header, Service};
use sim::{Check, Setup, Sim};
use std::{env, panic};

/// Makes tests of the scenarios that KUnit runs too.
macro_rules! scenarios {
    ($module:ident: $($name:ident),*) => {
        mod $module {
            $(#[test]
            fn $name() -> sim::Check {
                sim::scenarios::$module::$name()
            })*
        }
    };
}

scenarios! {
    atomic_replay:
    whichever_responses_are_lost,
    whichever_requests_are_lost,
    answers_from_the_original_value,
    forgotten_duplicate_is_not_executed,
    ten_thousand_fetch_adds
}

scenarios! {
    atomic_write:
    is_answered_by_an_empty_read_response,
    lands_after_earlier_writes,
    waits_for_an_earlier_read,
    needs_write_rights_alone,
    needs_alignment,
    replay_keeps_a_later_store,
    pipeline_survives_loss
}

scenarios! {
    flush:
    failure_at_every_place_in_the_ring,
    timer_at_every_moment,
    failure_under_loss,
    error_state_with_requests_in_flight,
    late_receives,
    queues_longer_than_the_budget
}

/// Runs `test` on `count` seeds, and names the one that fails.
fn seeds(count: u64, test: impl Fn(u64) -> Check + panic::RefUnwindSafe) {
    let number = |name| env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let all = 0..count * number("SEEDS").unwrap_or(1);
    for seed in number("SEED").map_or(all, |seed| seed..seed + 1) {
        let outcome = panic::catch_unwind(|| test(seed).unwrap());
        assert!(outcome.is_ok(), "failed with SEED={seed}");
    }
}

/// A perfect connection.
fn connect(service: Service) -> Sim {
    Sim::new(Setup {
        service,
        ..Setup::DEFAULT
    })
}

/// The header of a reliable packet, `n` PSNs after the first.
fn header(n: u32, body: Body) -> Header {
    Header {
        service: Service::Rc,
        destination: Setup::B,
        psn: Setup::DEFAULT.psn.after(n),
        solicited: false,
        ack_request: false,
        body,
    }
}
