// SPDX-License-Identifier: GPL-2.0

//! SDP's parsers; an endpoint whose peer and owner follow no rules; and the model check's two
//! endpoints, in runs far longer than it can cover.

#![no_main]

#[allow(dead_code, reason = "the model check uses the rest")]
#[path = "../sdp/tests/model/world.rs"]
mod world;

use fuzz::Input;
use sdp::{Advert, Body, Endpoint, Hello, Message, Offer, Queued, MIN_BUFFERS};
use world::{Plan, Step, World};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let input = &mut Input(bytes);
    match input.below(3) {
        0 => parse(input.0),
        1 => Victim::play(input),
        _ => converse(input),
    }
});

/// What is accepted means the same when it has been written and read again.
fn parse(bytes: &[u8]) {
    if let Ok(hello) = Hello::parse(bytes) {
        assert_eq!(Hello::parse(&hello.to_bytes()), Ok(hello));
    }
    if let Ok(offer) = Offer::parse(bytes) {
        assert_eq!(Offer::parse(&offer.to_bytes()), Ok(offer));
    }
    if let Ok(message) = Message::parse(bytes) {
        let mut again = bytes.to_vec();
        assert_eq!(message.write(&mut again), bytes.len());
        assert_eq!(Message::parse(&again), Ok(message));
    }
}

fn converse(input: &mut Input<'_>) {
    let mut world = World::<true>::new([(); 2].map(|()| Plan {
        buffers: MIN_BUFFERS + input.below(12) as u16,
        writes: input.byte() / 2,
        adverts: input.byte() / 2,
        closes: true,
    }));
    let helpful = [&Step::AUTOMATIC[..], &Step::READING].concat();
    let all = [&helpful[..], &Step::OPTIONAL].concat();
    while !input.is_empty() {
        let choice = input.below(2 * all.len());
        world = world.after(choice % 2, all[choice / 2]).unwrap_or(world);
        assert_eq!(world.fault, None);
        assert!(world.settles(|end| end.call.as_ref().is_none_or(|call| !call.interrupted)));
    }
    let help = |world: &World<true>| {
        (helpful.iter()).find_map(|&step| world.after(0, step).or_else(|| world.after(1, step)))
    };
    let last = std::iter::successors(Some(world), help).take(10_000).last();
    assert!(last.is_some_and(|w| w.fault.is_none() && w.is_all_delivered() && help(&w).is_none()));
}

struct Victim {
    endpoint: Endpoint,
    sent: u32,
    received: u32,
    /// The last message that the peer has given us credit for.
    limit: u32,
    posted: u16,
    held: u16,
    /// The length of our advert.
    exposed: u32,
    /// The addresses of the peer's advert that have not been asked for.
    offered: std::ops::Range<u64>,
}

impl Victim {
    fn play(input: &mut Input<'_>) {
        let [ours, theirs] = [(); 2].map(|()| Offer {
            buffers: MIN_BUFFERS + input.below(4) as u16,
            buffer_size: 64,
            mseq: input.pick(&[0, u32::MAX - 3, i32::MAX as u32 - 3]),
        });
        let mut victim = Self {
            endpoint: Endpoint::new(&ours, &theirs),
            sent: ours.mseq,
            received: theirs.mseq,
            limit: ours.mseq.wrapping_add(theirs.buffers.into()),
            posted: ours.buffers,
            held: 0,
            exposed: 0,
            offered: 0..0,
        };
        while !input.is_empty() {
            if input.flag() {
                victim.act(input);
            } else if victim.receive(input).is_none() {
                victim.endpoint.abort();
                return assert_eq!(victim.endpoint.transmit(Queued::Ready(1)), None);
            }
            assert!(victim.endpoint.outcome().unwrap_or(0) <= victim.exposed);
        }
    }

    fn receive(&mut self, input: &mut Input<'_>) -> Option<()> {
        let advert = any_advert(input);
        let body = input.pick(&[
            Body::Data,
            Body::SrcAvail(advert),
            Body::SrcAvailCancel,
            Body::RdmaRdCompl(advert.length),
            Body::SendSm,
            Body::ChRcvBuf(advert.length),
            Body::DisConn,
        ]);
        let forged = Message {
            body,
            payload: input.pick(&[0, 0, 1, 9]),
            buffers: input.pick(&[8, 0, 1, 2, 3, 4, 5, 6, u16::MAX]),
            mseq: self.received.wrapping_add(1),
            mseq_ack: self.sent.wrapping_sub(input.below(4) as u32),
        };
        let mut bytes = vec![0; 64];
        let length = forged.write(&mut bytes);
        input.mutate(&mut bytes[..length]);
        let message = Message::parse(&bytes[..length]).ok()?;
        self.endpoint.receive(&message).ok()?;

        self.received = message.mseq;
        self.limit = message.mseq_ack.wrapping_add(message.buffers.into());
        if message.payload == 0 {
            self.endpoint.repost();
        } else {
            (self.posted, self.held) = (self.posted - 1, self.held + 1);
            assert!(self.posted >= 2, "no buffer is left for replies");
        }
        if let Body::SrcAvail(advert) = message.body {
            let from = |offset| advert.address + u64::from(offset);
            self.offered = from(message.payload)..from(advert.length);
        }
        Some(())
    }

    fn act(&mut self, input: &mut Input<'_>) {
        let queued = input.pick(&[Queued::Nothing, Queued::Held, Queued::Ready(1)]);
        let endpoint = &mut self.endpoint;
        let mut message = None;
        match input.below(12) {
            0 => {
                let advert = any_advert(input);
                message = endpoint.advertise(queued, advert, 1);
                self.exposed = message.map_or(self.exposed, |_| advert.length);
            }
            1 => {
                if let Some(range) = endpoint.start_read(any_advert(input).length) {
                    assert_eq!(range.address, self.offered.start);
                    self.offered.start += u64::from(range.length);
                    assert!(self.offered.start <= self.offered.end);
                }
            }
            2 if self.held > 0 => {
                (self.posted, self.held) = (self.posted + 1, self.held - 1);
                endpoint.repost();
            }
            3 => endpoint.finish_read(),
            4 => endpoint.decline(),
            5 => endpoint.cancel(),
            6 => endpoint.end_advert(),
            7 => endpoint.close(),
            8 => endpoint.probe(),
            _ => message = endpoint.transmit(queued),
        }
        if let Some(message) = message {
            assert_ne!(self.sent, self.limit, "it has no credit");
            self.sent = self.sent.wrapping_add(1);
            assert_eq!((message.mseq, message.mseq_ack), (self.sent, self.received));
            assert_eq!(message.buffers, self.posted);
        }
    }
}

fn any_advert(input: &mut Input<'_>) -> Advert {
    Advert {
        length: input.pick(&[10, 0, 1, 2, 9, u32::MAX]),
        rkey: 1,
        address: input.pick(&[0, u64::MAX - 10, u64::MAX]),
    }
}
