// SPDX-License-Identifier: GPL-2.0

//! The makings of forged packets, for the tests and the fuzzer.

use roce::wire::{Atomic, Body, Flush, Nak, Position, Request, Response, Reth, Service, Trailer};
use roce::{Iova, Rkey};
use sim::{iova, Random, Setup, RKEY};

/// `covered` and its ICRC, which is computed with nothing of the crate's.
pub fn seal(network: &[u8], covered: &[u8]) -> Vec<u8> {
    let mut bytes = [&[0xff; 8], network, covered].concat();
    let packet = &mut bytes[8..];
    let variant: &[usize] = if packet[0] >> 4 == 4 {
        &[1, 8, 10, 11]
    } else {
        packet[0] |= 0x0f;
        &[1, 2, 3, 7]
    };
    let bth = network.len();
    for &at in variant.iter().chain(&[bth - 2, bth - 1, bth + 4]) {
        packet[at] = 0xff;
    }
    // The textbook form: highest power first, each byte from its lowest bit.
    let mut crc = u32::MAX;
    for bit in bytes
        .iter()
        .flat_map(|byte| (0..8).map(move |n| u32::from(byte >> n) & 1))
    {
        crc = (crc << 1) ^ (((crc >> 31) ^ bit) * 0x04c1_1db7);
    }
    [covered, &(!crc).reverse_bits().to_le_bytes()].concat()
}

/// Any body that can be put on the wire, with values near the limits that are checked.
pub fn any_body(random: &mut Random, service: Service) -> Body {
    let any = random.any();
    let position = Position {
        first: random.chance(60),
        last: random.chance(60),
    };
    let rkey = random.pick(&[RKEY, RKEY, RKEY, RKEY, Rkey(1), Rkey(any as u32)]);
    let near = iova(random.pick(&[0, 1016, 1024, 1024, 1024, 1025, 1792, 2040, 2048]));
    let iova = random.pick(&[near, near, near, near, Iova(any), Iova(u64::MAX - 7)]);
    let length = random.pick(&[0, 8, 8, 256, 256, 512, 1024, 1 << 31, u32::MAX]);
    let range = Reth { iova, rkey, length };
    let immediate = (position.last && random.chance(30)).then_some(any as u32);
    let trailer = match random.chance(10) && position.last && service == Service::Rc {
        true => Trailer::Invalidate(rkey),
        false => immediate.into(),
    };
    let atomic = random.pick(&[
        Atomic::FetchAdd(any),
        Atomic::CompareSwap {
            compare: !any,
            swap: any,
        },
    ]);
    let [global, persistent, whole_region] = [(); 3].map(|()| random.chance(50));
    let rnr = Nak::ReceiverNotReady(random.below(32) as u8);
    let nak = random.pick(&[
        rnr,
        rnr,
        Nak::Sequence,
        Nak::Sequence,
        Nak::InvalidRequest,
        Nak::RemoteAccess,
        Nak::RemoteOperation,
    ]);
    let msn = any as u32 >> 8;

    let bodies = [
        Body::Request(Request::Datagram {
            qkey: Setup::QKEY,
            source: Setup::B,
            immediate,
        }),
        Body::Request(Request::Send { position, trailer }),
        Body::Request(Request::Write {
            target: position.first.then_some(range),
            last: position.last,
            immediate,
        }),
        Body::Request(Request::Read(range)),
        Body::Request(Request::Atomic { rkey, iova, atomic }),
        Body::Request(Request::AtomicWrite {
            target: range,
            value: any.to_ne_bytes(),
        }),
        Body::Request(Request::Flush {
            range,
            flush: Flush {
                global,
                persistent,
                whole_region,
            },
        }),
        Body::Response(Response::Ack { msn }),
        Body::Response(Response::Nak { msn, nak }),
        Body::Response(Response::Atomic { msn, original: any }),
        Body::Response(Response::Read {
            msn: if position == Position::MIDDLE { 0 } else { msn },
            position,
        }),
    ];
    random.pick(match service {
        Service::Ud => &bodies[..1],
        Service::Uc => &bodies[1..3],
        Service::Rc => &bodies[1..],
    })
}
