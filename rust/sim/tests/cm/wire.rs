// SPDX-License-Identifier: GPL-2.0

//! Formats, and the paths in them.

use crate::world::{path, req, What, World, A, B};
use cm::{
    wire::{Kind, Mad, Message, Packet, Rep, Req},
    Command, Fabric, Origin, PathRecord, Route,
};
use sim::Random;

#[test]
fn bit_fields_lie_where_the_specification_puts_them() {
    let mut req = Req {
        remote_response_timeout: 0b10101,
        service_type: 0b01,
        flow_control: true,
        starting_psn: 0xff12_3456,
        retry_count: 0b101,
        mtu: 5,
        rnr_retry_count: 0b011,
        ..Req::default()
    };
    (req.alternate.flow_label, req.alternate.rate) = (0xabcde, 0x3f);
    let mad = Packet::new(0x0102, Message::Req(req)).encode(b"x");
    assert_eq!(mad[..4], [1, 7, 2, 3]);
    assert_eq!(mad[14..18], [1, 2, 0, 0x10]);
    let body = &mad[24..];
    assert_eq!(body[43..51], [0xab, 0x12, 0x34, 0x56, 0x05, 0, 0, 0x53]);
    assert_eq!(body[132..136], [0xab, 0xcd, 0xe0, 0x3f]);
    assert_eq!(body[140], b'x');

    let mut rep = Rep::default();
    rep.set_vendor_id(0x0a0b0c);
    let mad = Packet::new(0, Message::Rep(rep)).encode(&[]);
    assert_eq!([15, 19, 23].map(|at| mad[24 + at]), [0x0a, 0x0b, 0x0c]);
}

#[test]
fn whatever_decodes_encodes_to_the_same() {
    let (mut random, mut decoded) = (Random(1), 0);
    for _ in 0..20_000 {
        let mut mad: Mad = std::array::from_fn(|_| random.any() as u8);
        assert!(Packet::decode(&mad).is_none());
        mad[..4].copy_from_slice(&[1, 7, 2, 3]);
        (mad[16], mad[17]) = (0, 0x10 + random.below(11) as u8);
        if let Some(packet) = Packet::decode(&mad) {
            let kind = packet.message.kind();
            let again = packet.encode(kind.private_data(&mad));
            assert!(Packet::decode(&again) == Some(packet));
            assert_eq!(kind.private_data(&again), kind.private_data(&mad));
            decoded += 1;
        }
    }
    assert!(decoded > 15_000);
}

fn offered(path: PathRecord) -> Req {
    let mut world = World::listening();
    let client = world.create(A);
    let connect = Command::Connect {
        req: req(1),
        modifier: 0,
        routes: Route::new(B, path).into(),
        return_lid: None,
        private: &[],
    };
    world.command(client, connect).unwrap();
    match world.expect(What::Got(Kind::Req)).message() {
        Message::Req(req) => req,
        _ => unreachable!(),
    }
}

#[test]
fn beyond_a_router_the_lids_come_from_the_packet() {
    let req = offered(PathRecord {
        hop_limit: 2,
        ..path()
    });
    assert_eq!(
        (req.primary.local_lid, req.primary.remote_lid),
        (0xffff, 0xffff)
    );
    let origin = Origin {
        lid: 70,
        path_bits: 1,
        service_level: 3,
        ..Origin::default()
    };
    let back = PathRecord::primary_of(&req, &origin);
    assert_eq!(
        (back.destination_lid, back.source_lid, back.service_level),
        (70, 1, 3)
    );
    assert!(PathRecord::alternate_of(&req, &origin).is_none());
}

#[test]
fn long_omni_path_lids_travel_in_the_gids() {
    let fabric = Fabric::OmniPath;
    let req = offered(PathRecord {
        fabric,
        source_lid: 0x12_3456,
        ..path()
    });
    assert_eq!(
        req.primary.local_gid[8..],
        [0, 6, 0x6a, 0, 0, 0x12, 0x34, 0x56]
    );
    let origin = Origin {
        fabric,
        ..Origin::default()
    };
    let back = PathRecord::primary_of(&req, &origin);
    assert_eq!(
        (back.fabric, back.destination_lid, back.source_lid),
        (fabric, 0x12_3456, 2)
    );
}
