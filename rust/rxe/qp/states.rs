// SPDX-License-Identifier: GPL-2.0

//! The states of a queue pair, as the transport and the RDMA core name them.

use rdma::QpState;
use roce::State;

pub(crate) const STATES: [(State, QpState); 7] = [
    (State::Reset, QpState::Reset),
    (State::Init, QpState::Init),
    (State::Rtr, QpState::Rtr),
    (State::Rts, QpState::Rts),
    (State::Sqd, QpState::Sqd),
    (State::Sqe, QpState::Sqe),
    (State::Error, QpState::Error),
];

/// The first state that `is_current`. A queue pair moves by itself only to later ones.
pub(crate) fn find_state(is_current: impl Fn(State) -> bool) -> QpState {
    let found = STATES.iter().find(|(own, _)| is_current(*own));
    found.map_or(QpState::Error, |(_, state)| *state)
}
