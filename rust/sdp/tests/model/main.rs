// SPDX-License-Identifier: GPL-2.0

//! Checks every interleaving of two endpoints that have few buffers.

mod world;

use sdp::{Body, Message, Queued, Violation};
use stateright::{Checker, Model, Property};
use world::{End, Fault, Plan, Step, World};

const HANG: &str = "8: an interrupted send returns, though nobody reads";

struct Sdp<const RULE: bool>([Plan; 2]);

impl<const RULE: bool> World<RULE> {
    fn is_free_of(&self, faults: &[Fault]) -> bool {
        self.fault.is_none_or(|fault| !faults.contains(&fault))
    }
}

/// Gives a copy of a waiting source a reply that our own sink would never send.
fn forge<const RULE: bool>(
    end: &End<RULE>,
    body: Body,
    is_stale: bool,
) -> Option<Result<Option<u32>, Violation>> {
    let call = end
        .call
        .as_ref()
        .filter(|_| end.endpoint.outcome().is_none())?;
    let mut endpoint = end.endpoint.clone();
    let reply = Message {
        body,
        payload: 0,
        buffers: 100,
        mseq: end.last_received.wrapping_add(1),
        mseq_ack: match is_stale {
            true => call.mseq.wrapping_sub(1),
            false => end.last_sent,
        },
    };
    Some(endpoint.receive(&reply).map(|()| endpoint.outcome()))
}

impl<const RULE: bool> Model for Sdp<RULE> {
    type State = World<RULE>;
    type Action = (usize, Step);

    fn init_states(&self) -> Vec<Self::State> {
        vec![World::new(self.0)]
    }

    fn actions(&self, world: &Self::State, actions: &mut Vec<Self::Action>) {
        if world.fault.is_none() {
            let steps = Step::AUTOMATIC.iter().chain(&Step::READING);
            actions.extend((steps.chain(&Step::OPTIONAL)).flat_map(|&step| [(0, step), (1, step)]));
        }
    }

    fn next_state(&self, world: &Self::State, (side, step): Self::Action) -> Option<Self::State> {
        world.after(side, step)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        let always = Property::<Self>::always;
        vec![
            always("1: what was read is reported, however late", |_, world| {
                world.is_free_of(&[Fault::WrongReport])
                    && world.settles(|end| end.offered.as_ref().is_none_or(|o| o.unreported == 0))
            }),
            always("2: RdmaRdCompl, then SendSM, then Data", |_, world| {
                world.is_free_of(&[Fault::ReplyOvertaken])
            }),
            always("3: two credits are kept, or no advert is", |_, world| {
                let is_kept = |end: &End<RULE>| end.credits > 2 && end.queued == 0;
                world.is_free_of(&[Fault::ReserveSpent])
                    && world.settles(|end| end.offered.is_none() || is_kept(end))
            }),
            always("4: no READ during or after an abort", |_, world| {
                world.is_free_of(&[Fault::ReadAfterAbort])
            }),
            always("5: each byte arrives once, in order", |_, world| {
                world.is_free_of(&[Fault::WrongByte])
            }),
            always("6: stale replies and cancels do nothing", |_, world| {
                let ends_advert = |end, body| matches!(forge(end, body, true), Some(Ok(Some(_))));
                let replies = [Body::SendSm, Body::RdmaRdCompl(2)];
                world.is_free_of(&[Fault::WrongAdvert])
                    && !(world.ends.iter()).any(|end| replies.iter().any(|&r| ends_advert(end, r)))
            }),
            always(
                "7: a decline is sent, but not after teardown",
                |_, world| {
                    let is_silent_once_halted = |end: &End<RULE>| {
                        let mut endpoint = end.endpoint.clone();
                        endpoint.halt();
                        endpoint
                            .transmit(Queued::Ready(1))
                            .or(endpoint.abort())
                            .is_none()
                    };
                    world.each(is_silent_once_halted)
                        && world.settles(|end| end.offered.as_ref().is_none_or(|o| !o.declined))
                },
            ),
            always(HANG, |_, world| {
                world.settles(|end| end.call.as_ref().is_none_or(|call| !call.interrupted))
            }),
            always("9: only an open advert is read or reported", |_, world| {
                let is_bounded = |end: &End<RULE>, length| {
                    forge(end, Body::RdmaRdCompl(length), false).is_none_or(|taken| taken.is_err())
                };
                world.is_free_of(&[Fault::ReadUnexposed])
                    && world.each(|end| is_bounded(end, 3) && is_bounded(end, u32::MAX))
            }),
            always("no message lacks credit or is refused", |_, world| {
                world.is_free_of(&[Fault::Overdrawn, Fault::Refused])
            }),
            always("no deadlock between programs that read", |_, world| {
                world.is_all_delivered()
                    || world.can_take(&Step::AUTOMATIC)
                    || world.can_take(&Step::READING)
            }),
            always("no endless exchange of updates", |_, world| {
                world.each(|end| end.messages() < 30)
            }),
            Property::sometimes("all is sent and delivered", |_, world: &World<RULE>| {
                world.is_all_delivered() && !world.can_take(&Step::OPTIONAL)
            }),
        ]
    }

    fn within_boundary(&self, world: &Self::State) -> bool {
        world.each(|end| end.messages() <= 30)
    }
}

const fn plan(buffers: u16, writes: u8, adverts: u8) -> Plan {
    Plan {
        buffers,
        writes,
        adverts,
        closes: false,
    }
}

const fn closing(plan: Plan) -> Plan {
    Plan {
        closes: true,
        ..plan
    }
}

/// One end advertises, and the other has more to write than it has credits.
const FLOOD: [Plan; 2] = [plan(6, 0, 1), plan(5, 4, 0)];

fn check(plans: [Plan; 2]) {
    let checker = Sdp::<true>(plans).checker().spawn_bfs().join();
    checker.assert_properties();
    println!("{} states", checker.unique_state_count());
}

#[test]
fn a_sink_that_floods() {
    check(FLOOD);
}

#[test]
fn a_sink_with_credit_to_spare() {
    check([plan(7, 0, 1), plan(5, 3, 0)]);
}

#[test]
fn both_ends_flood() {
    check([closing(plan(5, 3, 0)); 2]);
}

#[test]
fn adverts_cross() {
    check([plan(5, 0, 1); 2]);
}

#[test]
fn one_advert_follows_another() {
    check([plan(5, 0, 2), plan(6, 0, 0)]);
}

#[test]
fn both_ends_close_around_an_advert() {
    check([closing(plan(5, 0, 1)), closing(plan(5, 1, 0))]);
}

#[test]
fn without_the_rule_the_source_hangs() {
    let checker = Sdp::<false>(FLOOD).checker().spawn_bfs().join();
    let path = checker.assert_any_discovery(HANG);
    let [source, sink] = &path.last_state().ends;
    assert!(source.call.is_some() && sink.queued > 0);
    println!("{:?}", path.into_actions());
}
