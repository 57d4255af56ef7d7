// SPDX-License-Identifier: GPL-2.0

//! Two queue pairs at work, while a third party forges packets at one of them.
//!
//! The simulator's [`Node`](sim::Node) sees to it that each request begins and completes once and
//! in order, and that no access leaves its buffer. [`verdict`] checks the rest.

#![no_main]

#[path = "../sim/tests/transport/forge.rs"]
mod forge;
#[path = "roce/verdict.rs"]
mod verdict;

use forge::{any_body, seal};
use fuzz::Input;
use roce::wire::{decode, Atomic, Body, Flush, Glimpse, Header, Service, Trailer, BTH_LEN};
use roce::{Discard, Mtu, Operation, Psn, Receives, Rights, Rkey, State, Status};
use sim::{
    encode, iova, Check, Conditions, Crc, Endpoint, List, Random, Receive, Region, Setup, Sim,
    Work, MS, NETWORK, RKEY, US,
};
use std::ops::Range;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| Run::play(&mut Input(bytes)).unwrap());

/// What [`RKEY`] grants. The bytes before it can be read with [`READ_ONLY`].
const GRANTED: Range<usize> = 1024..2048;
const READ_ONLY: Rkey = Rkey(1);
const FORGED: u8 = 0xee;
const LENGTHS: [u32; 10] = [8, 0, 1, 255, 256, 257, 512, 600, 1024, 5000];

struct Run {
    sim: Sim,
    setup: Setup,
    /// The memory of `a`, as it was allocated.
    image: Vec<u8>,
    /// The parts of it that may change.
    writable: Vec<Range<usize>>,
    /// What `a` has been given: its sends, and the sizes of its receives.
    sends: Vec<Work>,
    receives: Vec<u32>,
}

impl Run {
    fn play(input: &mut Input<'_>) -> Check {
        let mut run = Self::new(input);
        while !input.is_empty() {
            run.step(input)?;
        }
        run.finish()
    }

    fn new(input: &mut Input<'_>) -> Self {
        use Service::*;
        let setup = Setup {
            seed: input.byte().into(),
            service: input.pick(&[Rc, Rc, Rc, Rc, Uc, Ud]),
            mtu: input.pick(&[Mtu::B256, Mtu::B256, Mtu::B512]),
            psn: Psn::new(0).before(input.byte().into()),
            depth: input.pick(&[16, 1, 3]),
            rd_atomic: input.pick(&[2, 16, 1, 0]),
            receives: input.pick(&[Receives::Announced, Receives::Silent, Receives::Shared]),
            stride: input.pick(&[None, None, None, Some(3)]),
            ..Setup::DEFAULT
        };
        let mut sim = Sim::new(setup);
        for end in [&mut sim.a, &mut sim.b] {
            let attributes = &mut end.transport.attributes;
            // Neither waits for ever, so every request must complete in the end.
            attributes.timeout = input.pick(&[14, 1, 8]);
            attributes.rnr_retry = input.pick(&[2, 0, 6]);
            attributes.retry_count = input.pick(&[7, 0, 1]);
            attributes.min_rnr_timer = input.pick(&[12, 16]);
        }

        let withheld = input.byte();
        let rights = [
            Rights::READ,
            Rights::WRITE,
            Rights::ATOMIC,
            Rights::FLUSH_GLOBAL,
            Rights::FLUSH_PERSISTENT,
        ];
        let grant = |all: Rights, (bit, right)| all.with(right, withheld & (1u8 << bit) == 0);
        let rights = (0u8..).zip(rights).fold(Rights::NONE, grant);
        sim.a.transport.attributes.rights = rights;
        let ram = &mut sim.a.node.ram;
        ram.regions[0].range = GRANTED;
        ram.regions.push(Region {
            rkey: READ_ONLY,
            range: 0..GRANTED.start,
            rights: Rights::READ,
        });
        let stores = rights.contains(Rights::WRITE) || rights.contains(Rights::ATOMIC);
        Self {
            image: ram.bytes.to_vec(),
            writable: Vec::from_iter(stores.then_some(GRANTED)),
            sim,
            setup,
            sends: Vec::new(),
            receives: Vec::new(),
        }
    }

    fn step(&mut self, input: &mut Input<'_>) -> Check {
        match input.below(16) {
            0..=3 => self.forge(input),
            4 => self.echo(input),
            5 => {
                let length = BTH_LEN + 4 * input.below(16);
                self.deliver(input.bytes(length));
            }
            6 => {
                let (network, packet) = (input.below(72), input.below(72));
                _ = decode::<Crc>(input.bytes(network), input.bytes(packet));
            }
            7 | 8 => self.post(input)?,
            9 => self.post_receive(input)?,
            10 => self.peer_posts(input)?,
            11 => self.trouble(input),
            12 => self.modify(input),
            _ => (self.sim).run_for(input.pick(&[2 * US, 0, 30 * US, MS, 100 * MS]))?,
        }
        Ok(())
    }

    /// A packet that is near to what `a` expects.
    fn forge(&mut self, input: &mut Input<'_>) {
        let service = self.setup.service;
        let body = any_body(&mut Random(input.short().into()), service);
        let expected = match body {
            Body::Request(_) => self.sim.a.transport.receive_psn(),
            _ => self.sim.a.transport.send_psn().before(1),
        };
        let behind = input.byte() as i8;
        let header = Header {
            service,
            destination: Setup::A,
            psn: expected.before((behind / 8) as u32),
            solicited: behind & 1 == 1,
            ack_request: behind & 2 == 0,
            body,
        };
        let payload = vec![FORGED; input.pick(&[0, 0, 8, 256, 256, 255, 257, 512])];
        let packet = encode(&header, &payload);
        assert_eq!(decode::<Crc>(&NETWORK, &packet), Ok((header, &payload[..])));
        self.mutate(input, packet);
    }

    /// A packet that the honest peer has sent, or that `a` has.
    fn echo(&mut self, input: &mut Input<'_>) {
        let mut recent = self.either(input).link.trace.iter().rev();
        if let Some(&record) = recent.nth(input.below(16)) {
            let payload = vec![FORGED; record.length as usize];
            self.mutate(input, encode(&record.header, &payload));
        }
    }

    fn mutate(&mut self, input: &mut Input<'_>, mut packet: List<u8>) {
        let covered = packet.len() - 4;
        input.mutate(&mut packet[..covered.min(40)]);
        self.deliver(&packet[..covered]);
    }

    /// Gives `covered` its ICRC. If it parses, it must mean the same when it is written again.
    fn deliver(&mut self, covered: &[u8]) {
        if covered.len() < BTH_LEN {
            return;
        }
        let packet = seal(&NETWORK, covered);
        let glimpse = Glimpse::of(*packet.first_chunk().unwrap());
        match decode::<Crc>(&NETWORK, &packet) {
            Ok((header, payload)) => {
                assert_eq!(glimpse.destination, header.destination);
                assert_eq!(glimpse.psn, header.psn);
                let again = encode(&header, payload);
                assert_eq!(decode::<Crc>(&NETWORK, &again), Ok((header, payload)));
            }
            Err(reason) => assert_ne!(reason, Discard::BadIcrc),
        }
        self.sim.a.deliver(packet.into_iter().collect());
    }

    fn either(&mut self, input: &mut Input<'_>) -> &mut Endpoint {
        match input.flag() {
            false => &mut self.sim.a,
            true => &mut self.sim.b,
        }
    }

    /// A new buffer of `a`, with a gap behind it.
    fn allocate(&mut self, length: u32, writable: bool) -> usize {
        let ram = &mut self.sim.a.node.ram;
        let at = ram.allocate(length + 8);
        self.image.extend(&ram.bytes[at..]);
        (self.writable).extend(writable.then_some(at..at + length as usize));
        at
    }

    fn post(&mut self, input: &mut Input<'_>) -> Check {
        let mut work = any_work(input, Setup::B);
        if self.sim.a.node.sends.is_full() {
            return Ok(());
        }
        work.at = self.allocate(work.request.length, fills_buffer(&work));
        self.sends.push(work);
        self.sim.a.post(work)
    }

    fn post_receive(&mut self, input: &mut Input<'_>) -> Check {
        let length = input.pick(&LENGTHS);
        let capacity = (input.byte() < 250).then_some(length);
        if self.sim.a.node.receives.is_full() {
            return Ok(());
        }
        let at = self.allocate(length, capacity.is_some());
        let capacity = capacity.ok_or(Status::LocalProtection);
        self.receives.push(length);
        self.sim.a.post_receive(Receive { at, capacity })
    }

    fn peer_posts(&mut self, input: &mut Input<'_>) -> Check {
        let b = &mut self.sim.b;
        match input.flag() {
            false if !b.node.sends.is_full() => b.post(any_work(input, Setup::A)),
            true if !b.node.receives.is_full() => b.expect(input.pick(&LENGTHS)).map(drop),
            _ => Ok(()),
        }
    }

    fn trouble(&mut self, input: &mut Input<'_>) {
        let end = self.either(input);
        let (link, percent) = (&mut end.link.conditions, input.pick(&[30, 0, 5, 70]));
        match input.below(12) {
            0 => link.lose = input.short().into(),
            1 => link.loss = input.pick(&[100, percent]),
            2 => *link = Conditions::lossy(percent / 2),
            3 => link.congestion = input.pick(&[percent, 100]),
            4 => link.yielding = percent,
            5 => link.batch = input.below(8),
            6 => link.breaks_batches ^= true,
            7 => end.sees_marks ^= true,
            8 => end.inbox_limit = 1 + input.below(8),
            9 => end.node.denies_buffers ^= true,
            10 => end.transport.acknowledge_again(),
            _ => end.node.ram.page_faults = percent / 2,
        }
    }

    /// What the owner of `a` may do at any moment.
    fn modify(&mut self, input: &mut Input<'_>) {
        let a = &mut self.sim.a;
        match (input.below(8), a.state()) {
            (0, _) => a.node.ram.regions[input.below(2)].rights = Rights::NONE,
            (1, _) => a.set_state(State::Error),
            (2, _) => a.lose_completion(),
            (_, State::Rts) => {
                a.set_state(State::Sqd);
                a.transport.notify_when_drained();
            }
            (_, State::Sqd | State::Sqe) => a.set_state(State::Rts),
            _ => {}
        }
    }
}

fn fills_buffer(work: &Work) -> bool {
    matches!(
        work.request.operation,
        Operation::Read { .. } | Operation::Atomic { .. }
    )
}

/// A request for the queue pair `qpn`, whose buffer is at offset 0.
fn any_work(input: &mut Input<'_>, qpn: roce::Qpn) -> Work {
    let rkey = input.pick(&[RKEY, RKEY, RKEY, READ_ONLY]);
    let iova = iova(input.pick(&[GRANTED.start, GRANTED.start, 0, 1025, 2040]));
    let (qkey, value, atomic) = (Setup::QKEY, [7; 8], Atomic::FetchAdd(1));
    let (length, options) = (input.pick(&LENGTHS), input.byte());
    let option = |bit: u8| options & (1 << bit) != 0;
    let immediate = option(0).then_some(9);
    let flush = Flush {
        global: !option(0),
        persistent: option(1),
        whole_region: option(2),
    };
    #[rustfmt::skip]
    let (operation, length) = input.pick(&[
        (Operation::Write { rkey, iova, immediate }, length),
        (Operation::Read { rkey, iova }, length),
        (Operation::Send(immediate.into()), length),
        (Operation::Send(Trailer::Invalidate(rkey)), length),
        (Operation::Datagram { qpn, qkey, immediate }, length),
        (Operation::Atomic { rkey, iova, atomic }, 8),
        (Operation::AtomicWrite { rkey, iova, value }, 8),
        (Operation::Flush { rkey, iova, flush }, length),
        (Operation::Grant, 0),
        (Operation::Revoke, 0),
    ]);
    let mut work = Work::new(operation, 0, length);
    (work.request.fence, work.request.solicited) = (option(3), option(4));
    work.patient = option(5);
    work.malformed = (options == 0xff).then_some(Status::LocalOperation);
    work.refused = (options == 0xfe).then_some(Status::LocalProtection);
    work
}
