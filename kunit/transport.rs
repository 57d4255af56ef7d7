// SPDX-License-Identifier: GPL-2.0

//! The simulator's scenarios, on the kernel's build of the transport and the kernel's CRC.

use kernel::prelude::*;
use sim::{scenarios, Check, Failed};

fn report(outcome: Check) -> Check {
    outcome.inspect_err(|Failed(what)| pr_err!("{}\n", what))
}

#[kunit_tests(rxe_atomic_replay)]
mod atomic_replay {
    use super::*;

    #[test]
    fn whichever_responses_are_lost() -> Check {
        report(scenarios::atomic_replay::whichever_responses_are_lost())
    }

    #[test]
    fn whichever_requests_are_lost() -> Check {
        report(scenarios::atomic_replay::whichever_requests_are_lost())
    }

    #[test]
    fn answers_from_the_original_value() -> Check {
        report(scenarios::atomic_replay::answers_from_the_original_value())
    }

    #[test]
    fn forgotten_duplicate_is_not_executed() -> Check {
        report(scenarios::atomic_replay::forgotten_duplicate_is_not_executed())
    }

    #[test]
    fn ten_thousand_fetch_adds() -> Check {
        report(scenarios::atomic_replay::ten_thousand_fetch_adds())
    }
}

#[kunit_tests(rxe_atomic_write)]
mod atomic_write {
    use super::*;

    #[test]
    fn is_answered_by_an_empty_read_response() -> Check {
        report(scenarios::atomic_write::is_answered_by_an_empty_read_response())
    }

    #[test]
    fn lands_after_earlier_writes() -> Check {
        report(scenarios::atomic_write::lands_after_earlier_writes())
    }

    #[test]
    fn waits_for_an_earlier_read() -> Check {
        report(scenarios::atomic_write::waits_for_an_earlier_read())
    }

    #[test]
    fn needs_write_rights_alone() -> Check {
        report(scenarios::atomic_write::needs_write_rights_alone())
    }

    #[test]
    fn needs_alignment() -> Check {
        report(scenarios::atomic_write::needs_alignment())
    }

    #[test]
    fn replay_keeps_a_later_store() -> Check {
        report(scenarios::atomic_write::replay_keeps_a_later_store())
    }

    #[test]
    fn pipeline_survives_loss() -> Check {
        report(scenarios::atomic_write::pipeline_survives_loss())
    }
}

#[kunit_tests(rxe_flush)]
mod flush {
    use super::*;

    #[test]
    fn failure_at_every_place_in_the_ring() -> Check {
        report(scenarios::flush::failure_at_every_place_in_the_ring())
    }

    #[test]
    fn timer_at_every_moment() -> Check {
        report(scenarios::flush::timer_at_every_moment())
    }

    #[test]
    fn failure_under_loss() -> Check {
        report(scenarios::flush::failure_under_loss())
    }

    #[test]
    fn error_state_with_requests_in_flight() -> Check {
        report(scenarios::flush::error_state_with_requests_in_flight())
    }

    #[test]
    fn late_receives() -> Check {
        report(scenarios::flush::late_receives())
    }

    #[test]
    fn queues_longer_than_the_budget() -> Check {
        report(scenarios::flush::queues_longer_than_the_budget())
    }
}
