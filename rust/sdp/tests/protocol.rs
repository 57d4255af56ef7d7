// SPDX-License-Identifier: GPL-2.0

//! The bytes on the wire, and what an endpoint makes of a peer that is not like it.

use sdp::{Advert, Body, Endpoint, Hello, Message, Offer, Queued, Violation};

const OFFER: Offer = Offer {
    buffers: 8,
    buffer_size: 0x8000,
    mseq: 0,
};
const ADVERT: Advert = Advert {
    length: 0x100,
    rkey: 0x0a0b_0c0d,
    address: 0x1122_3344_5566_7788,
};

fn hex(text: &str) -> Vec<u8> {
    let digits = text.replace(' ', "");
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

fn padded(text: &str, length: usize) -> Vec<u8> {
    let mut bytes = hex(text);
    bytes.resize(length, 0);
    bytes
}

fn message(mseq: u32, body: Body, payload: u32) -> Message {
    Message {
        body,
        payload,
        buffers: 8,
        mseq,
        mseq_ack: 0,
    }
}

fn endpoint() -> Endpoint {
    Endpoint::new(&OFFER, &OFFER)
}

/// Returns what a new endpoint says to the last of these messages. It must accept the others.
fn verdict(messages: &[(Body, u32)]) -> Result<(), Violation> {
    let mut endpoint = endpoint();
    let mut verdict = Ok(());
    for (mseq, &(body, payload)) in (1..).zip(messages) {
        assert_eq!(verdict, Ok(()));
        verdict = endpoint.receive(&message(mseq, body, payload));
    }
    verdict
}

#[test]
fn messages_have_their_layout() {
    let src_avail = "00000100 0a0b0c0d 1122334455667788 00";
    for (body, payload, id, rest) in [
        (Body::Data, 2, "ff", "0000"),
        (Body::SrcAvail(ADVERT), 1, "fe", src_avail),
        (Body::DisConn, 0, "02", ""),
        (Body::AbortConn, 0, "03", ""),
        (Body::SendSm, 0, "04", ""),
        (Body::RdmaRdCompl(0x1234), 0, "06", "00001234"),
        (Body::SrcAvailCancel, 0, "08", ""),
        (Body::ChRcvBuf(0x1234), 0, "0b", "00001234"),
        (Body::ChRcvBufAck(0x1234), 0, "0c", "00001234"),
    ] {
        let length = 16 + hex(rest).len();
        let expected = hex(&format!(
            "{id} 00 0008 {length:08x} 00000005 00000000 {rest}"
        ));
        let (message, mut bytes) = (message(5, body, payload), vec![0; length]);
        assert_eq!(message.write(&mut bytes), length);
        assert_eq!(bytes, expected);
        assert_eq!(Message::parse(&bytes), Ok(message));
        for cut in 0..length {
            assert_eq!(Message::parse(&bytes[..cut]), Err(Violation::Length));
        }
    }
}

#[test]
fn odd_messages_are_refused() {
    let parse = |text| Message::parse(&hex(text));
    let long_disconn = "02 00 0008 00000011 00000001 00000000 00";
    assert_eq!(parse(long_disconn), Err(Violation::Length));
    let sink_avail = "fd 00 0008 00000010 00000001 00000000";
    assert_eq!(parse(sink_avail), Err(Violation::Unsupported));
}

#[test]
fn hellos_have_their_layout() {
    let start = "00 00 0008 0000005c 00000000 00000000 22";
    let sizes = "00 01 00008000 00008000 1234 0000";
    let zeros = "0000000000000000 000000";
    let v4 = format!("{start} 40 {sizes} {zeros} 00 c0000201 {zeros} 00 c0000202");
    let v6 = format!("{start} 60 {sizes} 20010db8 {zeros} 01 20010db8 {zeros} 02");
    for (network, text) in [("192.0.2.", v4), ("2001:db8::", v6)] {
        let hello = Hello {
            offer: OFFER,
            port: 0x1234,
            source: format!("{network}1").parse().unwrap(),
            destination: format!("{network}2").parse().unwrap(),
        };
        assert_eq!(hello.to_bytes()[..], padded(&text, 92));
        assert_eq!(Hello::parse(&hello.to_bytes()), Ok(hello));
        // The ID, the buffers, the version, the IP version, the adverts and the buffer size.
        for (at, value) in [(0, 1), (3, 4), (16, 0x11), (17, 0x50), (19, 0), (26, 0)] {
            let mut bytes = hello.to_bytes();
            bytes[at] = value;
            assert_eq!(Hello::parse(&bytes), Err(Violation::Unsupported));
        }
    }

    let ack = "01 00 0008 000000c4 00000000 00000000 22 00 00 01 00008000";
    assert_eq!(OFFER.to_bytes()[..], padded(ack, 196));
    assert_eq!(Offer::parse(&OFFER.to_bytes()), Ok(OFFER));
}

#[test]
fn numbers_must_follow_on() {
    let skipped = message(2, Body::Data, 1);
    let premature = Message {
        mseq_ack: 1,
        ..message(1, Body::Data, 1)
    };
    for bad in [skipped, premature] {
        assert_eq!(endpoint().receive(&bad), Err(Violation::Sequence));
    }
}

#[test]
fn credits_must_not_be_exceeded_or_taken_back() {
    assert_eq!(verdict(&[(Body::Data, 1); 7]), Err(Violation::Credit));
    assert_eq!(verdict(&[(Body::Data, 0); 9]), Err(Violation::Credit));

    let mut endpoint = endpoint();
    endpoint.transmit(Queued::Ready(1)).unwrap();
    let miser = Message {
        buffers: 0,
        ..message(1, Body::Data, 0)
    };
    assert_eq!(endpoint.receive(&miser), Err(Violation::Credit));
}

#[test]
fn nothing_overtakes_an_advert_or_follows_the_end() {
    let (advert, end) = ((Body::SrcAvail(ADVERT), 1), (Body::DisConn, 0));
    for first in [advert, end] {
        for second in [(Body::Data, 1), advert, end] {
            assert_eq!(verdict(&[first, second]), Err(Violation::Order));
        }
    }
}

#[test]
fn an_advert_must_be_possible() {
    let wrapping = Advert {
        address: u64::MAX - 1,
        ..ADVERT
    };
    for bad in [
        (Body::SrcAvail(ADVERT), 0x100),
        (Body::SrcAvail(wrapping), 1),
    ] {
        assert_eq!(verdict(&[bad]), Err(Violation::Range));
    }
}

#[test]
fn a_request_for_other_buffers_is_answered() {
    let mut endpoint = endpoint();
    endpoint
        .receive(&message(1, Body::ChRcvBuf(99), 0))
        .unwrap();
    let answer = endpoint.transmit(Queued::Nothing).unwrap();
    assert_eq!(answer.body, Body::ChRcvBufAck(OFFER.buffer_size));
    assert_eq!(endpoint.transmit(Queued::Nothing), None);
}

#[test]
fn the_end_waits_for_bytes_that_are_held_back() {
    let mut endpoint = endpoint();
    endpoint.close();
    assert_eq!(endpoint.transmit(Queued::Held), None);
    assert_eq!(endpoint.transmit(Queued::Ready(9)).unwrap().payload, 9);
    assert_eq!(
        endpoint.transmit(Queued::Nothing).unwrap().body,
        Body::DisConn
    );
}
