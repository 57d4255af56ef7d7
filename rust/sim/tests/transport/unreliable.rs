// SPDX-License-Identifier: GPL-2.0

//! UC and UD.

use crate::{connect, seeds};
use roce::wire::{Service, Trailer, GRH_LEN};
use roce::{Arrival, Counter, Discard, Operation, Received, State, Status};
use sim::{Check, Conditions, Random, Setup, Sim, Work, SHARED};

const GRH: u32 = GRH_LEN as u32;

fn datagram_with(qkey: u32, immediate: Option<u32>, at: usize, length: u32) -> Work {
    let qpn = Setup::B;
    Work::new(
        Operation::Datagram {
            qpn,
            qkey,
            immediate,
        },
        at,
        length,
    )
}

pub fn datagram(at: usize, length: u32) -> Work {
    datagram_with(Setup::QKEY, None, at, length)
}

#[test]
fn datagram_arrives_behind_its_route_header() -> Check {
    for stride in [None, Some(64)] {
        let mut sim = Sim::new(Setup {
            service: Service::Ud,
            stride,
            ..Setup::DEFAULT
        });
        let at = sim.b.expect(GRH + 255)?;
        sim.post(datagram_with(Setup::QKEY, Some(9), 0, 255))?;
        sim.settle()?;
        let received = Received {
            arrival: Arrival::Datagram(Setup::A),
            length: GRH + 255,
            trailer: Trailer::Immediate(9),
            solicited: false,
        };
        assert_eq!(*sim.b.node.received, [Ok(received)]);
        assert_eq!(sim.b.node.ram.slice(at, GRH), [Setup::GRH_BYTE; GRH_LEN]);
        assert_eq!(
            sim.b.node.ram.slice(at + GRH_LEN, 255),
            sim.a.node.ram.slice(0, 255)
        );
        assert!(sim.b.link.trace.is_empty());
    }
    Ok(())
}

#[test]
fn bad_datagrams_leave_the_receiver_running() -> Check {
    let mut sim = connect(Service::Ud);
    sim.b.expect(GRH + 7)?;
    sim.b.expect(GRH + 8)?;
    let own_qkey = datagram_with(1 << 31, None, 0, 8);
    for work in [
        datagram_with(5, None, 0, 8),
        datagram(0, 257),
        datagram(0, 8),
        own_qkey,
        own_qkey,
    ] {
        sim.post(work)?;
    }
    sim.settle()?;
    assert_eq!(*sim.a.node.sent, [Ok(()); 5]);
    assert_eq!(sim.a.link.trace.len(), 4);
    assert_eq!(sim.a.node.counted(Counter::LongDatagram), 1);
    let causes = [Discard::BadQkey, Discard::ShortReceive, Discard::NoReceive];
    assert_eq!(*sim.b.discards, causes);
    assert!(matches!(
        *sim.b.node.received,
        [Err(Status::LocalLength), Ok(_)]
    ));
    assert_eq!(sim.b.state(), State::Rts);
    Ok(())
}

#[test]
fn send_queue_error_stops_sends_alone() -> Check {
    for (service, good) in [
        (Service::Uc, Work::send(0, 200)),
        (Service::Ud, datagram(0, 200)),
    ] {
        let mut sim = connect(service);
        for _ in 0..2 {
            sim.a.expect(256)?;
            sim.b.expect(256)?;
        }
        for work in [
            good,
            Work {
                at: SHARED * 2,
                ..good
            },
            good,
        ] {
            sim.post(work)?;
        }
        sim.b.post(good)?;
        sim.settle()?;
        assert_eq!(sim.a.state(), State::Sqe);
        assert!(matches!(*sim.a.node.received, [Ok(_)]));

        sim.a.set_state(State::Rts);
        sim.post(good)?;
        sim.settle()?;
        let failed = Err(Status::LocalProtection);
        assert_eq!(
            *sim.a.node.sent,
            [Ok(()), failed, Err(Status::Flushed), Ok(())]
        );
        assert!(matches!(*sim.b.node.received, [Ok(_), Ok(_)]));
    }
    Ok(())
}

#[test]
fn loss_costs_a_connection_only_the_message_that_it_hits() -> Check {
    for lose in 0..1 << 9 {
        let mut sim = connect(Service::Uc);
        sim.a.link.conditions.lose = lose;
        let mut buffers = Vec::new();
        for n in 0..3 {
            buffers.push(sim.b.expect(700)?);
            sim.post(Work::send(700 * n, 700))?;
        }
        sim.settle()?;
        let whole: Vec<_> = (0..3).filter(|n| (lose >> (3 * n)) & 7 == 0).collect();
        assert_eq!(sim.b.node.received.len(), whole.len());
        for (n, at) in whole.into_iter().zip(buffers) {
            assert_eq!(
                sim.b.node.ram.slice(at, 700),
                sim.a.node.ram.slice(700 * n, 700)
            );
        }
        assert!(sim.b.link.trace.is_empty());
    }
    Ok(())
}

#[test]
fn refused_write_leaves_a_connection_running() -> Check {
    let mut sim = connect(Service::Uc);
    sim.post(Work::write(0, SHARED - 300, 600))?;
    sim.post(Work::write(0, 0, 600))?;
    sim.settle()?;
    let rest = Discard::BrokenMessage;
    assert_eq!(*sim.b.discards, [Discard::Denied, rest, rest]);
    assert_eq!(sim.b.node.counted(Counter::Gap), 0);
    assert_eq!(sim.b.node.ram.slice(0, 600), sim.a.node.ram.slice(0, 600));
    Ok(())
}

#[test]
fn delivered_messages_are_exact_and_back_pressure_loses_none() {
    seeds(200, |seed| {
        let random = &mut Random(seed);
        let loss = random.pick(&[0, 3]);
        let conditions = Conditions {
            congestion: 20,
            yielding: 10,
            ..Conditions::lossy(loss)
        };
        let stride = random.pick(&[None, None, Some(5)]);
        let service = Service::Uc;
        let mut sim = Sim::new(Setup {
            seed,
            service,
            conditions,
            stride,
            ..Setup::DEFAULT
        });
        sim.a.node.ram.page_faults = 3;
        sim.b.node.ram.page_faults = 3;
        let buffers = (0..60)
            .map(|_| sim.b.expect(4000))
            .collect::<Check<Vec<_>>>()?;
        for _ in 0..50 {
            let at = random.below(4000);
            let operation = Operation::Send(Trailer::Immediate(at));
            sim.post(Work::new(operation, at as usize, at))?;
        }
        sim.settle()?;

        assert_eq!(*sim.a.node.sent, [Ok(()); 50]);
        assert!(loss > 0 || sim.b.node.received.len() == 50);
        for (received, buffer) in sim.b.node.received.iter().zip(buffers) {
            let Received {
                length, trailer, ..
            } = received.unwrap();
            assert_eq!(trailer, Trailer::Immediate(length));
            assert!(
                sim.b.node.ram.slice(buffer, length)
                    == sim.a.node.ram.slice(length as usize, length)
            );
        }
        Ok(())
    });
}
