// SPDX-License-Identifier: GPL-2.0

//! The wire format, against scapy's packets and an ICRC computed bit by bit.

use crate::forge::{any_body, seal};
use crate::header;
use proptest::{collection::vec, prelude::*};
use roce::wire::{
    decode, destination, Atomic, Body, Flush, Frame, Header, Nak, Position, Request, Response,
    Reth, Service, Trailer,
};
use roce::{Discard, Iova, Psn, Qpn, Rkey};
use sim::{Crc, Random, NETWORK};

/// Built by `scapy.contrib.roce`, from the IPv4 header on.
const SCAPY_WRITE: &str = "\
    456a0048 12344000 3f11a503 c0000201 c0000202 c12312b7 00340000 0bb0ffff 00000022 80fffffd \
    11223344 55667788 aabbccdd 00000005 01020304 68656c6c 6f000000 ed4a0e54";
/// With MigReq, FECN, a limited P_Key and a credit count.
const SCAPY_ACK: &str = "\
    456a0030 12344000 3f11a51b c0000201 c0000202 c12312b7 001c0000 11407fff 80000022 00fffffd \
    0c000007 e747f6a2";

const RETH: Reth = Reth {
    iova: Iova(0x1122_3344_5566_7788),
    rkey: Rkey(0xaabb_ccdd),
    length: 5,
};

fn unhex(text: &str) -> Vec<u8> {
    let text = text.replace(' ', "");
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

fn encode(network: &[u8], header: &Header, payload: &[u8]) -> Vec<u8> {
    let frame = Frame::new(header, payload.len() as u32);
    let mut bytes = vec![0xa5; frame.size()];
    let written = frame.write::<Crc, ()>(network, &mut bytes, |room| {
        room.copy_from_slice(payload);
        Ok(())
    });
    assert_eq!(written, Some(Ok(())));
    bytes
}

#[test]
fn packets_match_scapy() {
    let write = Request::Write {
        target: Some(RETH),
        last: true,
        immediate: Some(0x0102_0304),
    };
    let write = Header {
        solicited: true,
        ack_request: true,
        ..header(0, Body::Request(write))
    };
    let bytes = unhex(SCAPY_WRITE);
    let (network, packet) = bytes.split_at(28);
    assert_eq!(encode(network, &write, b"hello"), packet);
    assert_eq!(seal(network, &packet[..packet.len() - 4]), packet);

    let bytes = unhex(SCAPY_ACK);
    let ack = header(0, Body::Response(Response::Ack { msn: 7 }));
    assert_eq!(
        decode::<Crc>(&bytes[..28], &bytes[28..]),
        Ok((ack, &[][..]))
    );
}

#[test]
fn congestion_notice_has_its_opcode_becn_and_sixteen_zeros() {
    let notice = Header {
        psn: Psn::new(0),
        ..header(0, Body::CongestionNotice)
    };
    let covered = unhex("8100ffff 40000022 00000000 00000000 00000000 00000000 00000000");
    let packet = seal(&NETWORK, &covered);
    assert_eq!(encode(&NETWORK, &notice, &[]), packet);
    assert_eq!(decode::<Crc>(&NETWORK, &packet), Ok((notice, &[][..])));

    let short = seal(&NETWORK, &covered[..24]);
    assert_eq!(decode::<Crc>(&NETWORK, &short), Err(Discard::Malformed));
}

#[test]
fn opcodes_and_extended_headers() {
    let Reth { rkey, iova, .. } = RETH;
    let send = |position, trailer| Body::Request(Request::Send { position, trailer });
    let write = |target, last, immediate| {
        Body::Request(Request::Write {
            target,
            last,
            immediate,
        })
    };
    let atomic = |atomic| Body::Request(Request::Atomic { rkey, iova, atomic });
    let read = |position| Body::Response(Response::Read { msn: 7, position });
    let nak = |nak| Body::Response(Response::Nak { msn: 7, nak });
    let flush = Flush {
        global: false,
        persistent: true,
        whole_region: true,
    };
    for (body, layout) in [
        (send(Position::FIRST, Trailer::None), "00"),
        (send(Position::MIDDLE, Trailer::None), "01"),
        (send(Position::LAST, Trailer::None), "02"),
        (send(Position::LAST, Trailer::Immediate(1)), "03 00000001"),
        (send(Position::ONLY, Trailer::None), "04"),
        (send(Position::ONLY, Trailer::Immediate(1)), "05 00000001"),
        (write(Some(RETH), false, None), "06 VA KEY 00000005"),
        (write(None, false, None), "07"),
        (write(None, true, None), "08"),
        (write(None, true, Some(1)), "09 00000001"),
        (write(Some(RETH), true, None), "0a VA KEY 00000005"),
        (Body::Request(Request::Read(RETH)), "0c VA KEY 00000005"),
        (read(Position::FIRST), "0d 1f000007"),
        (read(Position::MIDDLE), "0e"),
        (read(Position::LAST), "0f 1f000007"),
        (read(Position::ONLY), "10 1f000007"),
        (nak(Nak::ReceiverNotReady(12)), "11 2c000007"),
        (nak(Nak::Sequence), "11 60000007"),
        (nak(Nak::InvalidRequest), "11 61000007"),
        (nak(Nak::RemoteAccess), "11 62000007"),
        (nak(Nak::RemoteOperation), "11 63000007"),
        (
            Body::Response(Response::Atomic {
                msn: 7,
                original: iova.0,
            }),
            "12 1f000007 VA",
        ),
        (
            atomic(Atomic::CompareSwap {
                compare: 1,
                swap: iova.0,
            }),
            "13 VA KEY VA 0000000000000001",
        ),
        (
            atomic(Atomic::FetchAdd(iova.0)),
            "14 VA KEY VA 0000000000000000",
        ),
        (send(Position::LAST, Trailer::Invalidate(rkey)), "16 KEY"),
        (send(Position::ONLY, Trailer::Invalidate(rkey)), "17 KEY"),
        (
            Body::Request(Request::Flush { range: RETH, flush }),
            "1c 00000012 VA KEY 00000005",
        ),
        (
            Body::Request(Request::AtomicWrite {
                target: RETH,
                value: iova.0.to_be_bytes(),
            }),
            "1d VA KEY 00000005 VA",
        ),
    ] {
        let packet = encode(&NETWORK, &header(0, body), &[]);
        let layout = layout
            .replace("VA", "1122334455667788")
            .replace("KEY", "aabbccdd");
        assert_eq!(
            [&packet[..1], &packet[12..packet.len() - 4]].concat(),
            unhex(&layout)
        );
    }
}

#[test]
fn each_fault_has_its_reason() {
    for (covered, reason) in [
        ("0401ffff 00000022 00000000", Discard::Malformed),
        ("0430ffff 00000022 00000000", Discard::Malformed),
        ("0400ffff 00000022 00000000 01", Discard::Malformed),
        ("0a00ffff 00000022 00000000 00000000", Discard::Malformed),
        ("1100ffff 00000022 00000000 40000000", Discard::Malformed),
        ("0400fffe 00000022 00000000", Discard::BadPkey),
        ("8200ffff 00000022 00000000", Discard::UnknownOpcode),
        ("2c00ffff 00000022 00000000", Discard::UnknownOpcode),
    ] {
        let packet = seal(&NETWORK, &unhex(covered));
        assert_eq!(decode::<Crc>(&NETWORK, &packet), Err(reason), "{covered}");
    }
}

/// IPv4 with or without options, or IPv6, and then UDP.
fn network() -> impl Strategy<Value = Vec<u8>> {
    let headers = |version: u8, length: usize| {
        vec(any::<u8>(), length + 8).prop_map(move |mut bytes| {
            bytes[0] = (version << 4) | (bytes[0] & 0x0f);
            bytes
        })
    };
    prop_oneof![headers(4, 20), headers(4, 60), headers(6, 40)]
}

prop_compose! {
    fn any_header()(
        service in proptest::sample::select(&[Service::Rc, Service::Rc, Service::Uc, Service::Ud][..]),
        (seed, qpn, psn, solicited, ack_request) in any::<(u64, u32, u32, bool, bool)>(),
    ) -> Header {
        let body = any_body(&mut Random(seed), service);
        let (destination, psn) = (Qpn::new(qpn), Psn::new(psn));
        Header { service, destination, psn, solicited, ack_request, body }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 3000,
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn round_trip(network in network(), header in any_header(), data in vec(any::<u8>(), 0..300)) {
        let packet = encode(&network, &header, &data);
        prop_assert_eq!(decode::<Crc>(&network, &packet), Ok((header, &data[..])));
        prop_assert_eq!(destination(packet.first_chunk().unwrap()), header.destination);
        prop_assert_eq!(&seal(&network, &packet[..packet.len() - 4]), &packet);
    }

    #[test]
    fn flipped_bit_is_caught(network in network(), header in any_header(), bit: usize) {
        let mut packet = encode(&network, &header, b"payload");
        let at = bit / 8 % packet.len();
        packet[at] ^= 1 << (bit % 8);
        // Switches may set the congestion bits.
        let expected = if at == 4 { Ok(header) } else { Err(Discard::BadIcrc) };
        prop_assert_eq!(decode::<Crc>(&network, &packet).map(|(header, _)| header), expected);
    }

    #[test]
    fn whatever_is_accepted_keeps_its_meaning(mut bytes in vec(any::<u8>(), 12..64)) {
        bytes[1] &= 0xf0;
        bytes[2..4].fill(0xff);
        bytes.truncate(bytes.len() & !3);
        let packet = seal(&NETWORK, &bytes);
        if let Ok((header, payload)) = decode::<Crc>(&NETWORK, &packet) {
            let again = encode(&NETWORK, &header, payload);
            prop_assert_eq!(decode::<Crc>(&NETWORK, &again), Ok((header, payload)));
        }
    }

    #[test]
    fn noise_is_refused(network in vec(any::<u8>(), 0..100), packet in vec(any::<u8>(), 0..60)) {
        prop_assert!(decode::<Crc>(&network, &packet).is_err());
    }
}
