// SPDX-License-Identifier: GPL-2.0

//! Packets a second through both ends of the transport, on one CPU with no kernel in between.
//!
//! Each packet is encoded, decoded and copied twice. The host's CRC is much slower than the
//! kernel's, so every size is measured without it too.

use roce::wire::{decode, Atomic, Crc32, Flush, Frame, Reth, Service, GRH_LEN};
use roce::{
    Attributes, Buffer, Counter, Event, Fault, Host, Identity, Iova, Memory, Mtu, Outgoing,
    Payload, Psn, Qpn, Queues, Received, Receives, Reply, Rights, Rkey, SendError, SendRequest,
    Sent, Sink, State, Status, Transport,
};
use sim::{Crc, Work, NETWORK};
use std::marker::PhantomData;
use std::time::{Duration, Instant};

/// An endpoint whose send queue always holds `depth` copies of one WRITE.
struct Writer {
    request: SendRequest,
    depth: usize,
    completed: u64,
    memory: Vec<u8>,
}

impl Queues for Writer {
    fn send_request(&mut self, index: usize) -> Option<Result<SendRequest, Status>> {
        (index < self.depth).then_some(Ok(self.request))
    }

    fn begin_send(&mut self, _: usize) -> Result<(), Status> {
        Ok(())
    }

    fn can_wait(&self, _: usize) -> bool {
        false
    }

    fn complete_send(&mut self, result: Result<(), Status>) {
        assert_eq!(result, Ok(()));
        self.completed += 1;
    }

    fn take_receive(&mut self) -> Option<Result<u32, Status>> {
        None
    }

    fn complete_receive(&mut self, _: Result<Received, Status>) {}
}

impl Memory for Writer {
    fn check(&mut self, _: Reth, _: Rights) -> Result<(), Fault> {
        Ok(())
    }

    fn write(&mut self, to: Buffer, bytes: &[u8]) -> Result<(), Fault> {
        let Buffer::Remote { iova, .. } = to else {
            return Err(Fault::Denied);
        };
        let at = (iova.0 - sim::iova(0).0) as usize;
        self.memory[at..][..bytes.len()].copy_from_slice(bytes);
        Ok(())
    }

    fn atomic(&mut self, _: Rkey, _: Iova, _: Atomic) -> Result<u64, Fault> {
        Err(Fault::Denied)
    }

    fn atomic_write(&mut self, _: Rkey, _: Iova, _: [u8; 8]) -> Result<(), Fault> {
        Err(Fault::Denied)
    }

    fn flush(&mut self, _: Reth, _: Flush) -> Result<(), Fault> {
        Err(Fault::Denied)
    }

    fn invalidate(&mut self, _: Rkey) -> Result<(), Fault> {
        Err(Fault::Denied)
    }
}

impl Host for Writer {
    fn replies(&mut self) -> &mut [Reply] {
        &mut []
    }

    fn raise(&mut self, _: Event) {}

    fn count(&mut self, _: Counter) {}
}

struct Bytes<'a>(&'a [u8]);

impl Payload<Writer> for Bytes<'_> {
    fn length(&self) -> u32 {
        self.0.len() as u32
    }

    fn place(&mut self, host: &mut Writer, to: Buffer, _: bool) -> Result<(), Fault> {
        host.write(to, self.0)
    }

    fn route_header(&self) -> [u8; GRH_LEN] {
        [0; GRH_LEN]
    }
}

struct End(Transport, Writer);

/// Encodes each packet, and hands it to the peer at once.
struct Wire<'a, C>(&'a mut End, &'a mut [u8], PhantomData<C>);

impl<C: Crc32> Sink<Writer> for Wire<'_, C> {
    fn send(&mut self, host: &mut Writer, packet: &Outgoing) -> Result<Sent, SendError> {
        let Self(End(transport, peer), buffer, _) = self;
        let frame = Frame::new(&packet.header, packet.length);
        let bytes = &mut buffer[..frame.size()];
        frame.write::<C, ()>(&NETWORK, bytes, |room| {
            if let Some(Buffer::Send { offset, .. }) = packet.source {
                room.copy_from_slice(&host.memory[offset as usize..][..room.len()]);
            }
            Ok(())
        });
        let (header, payload) = decode::<C>(&NETWORK, std::hint::black_box(bytes)).unwrap();
        transport
            .receive(0, peer, &header, &mut Bytes(payload))
            .unwrap();
        Ok(Sent::Leading)
    }

    fn flush(&mut self) -> Result<(), Psn> {
        Ok(())
    }
}

struct NoCrc;

impl Crc32 for NoCrc {
    fn update(state: u32, bytes: &[u8]) -> u32 {
        std::hint::black_box(bytes);
        state
    }
}

fn end(length: u32, mtu: Mtu, depth: usize) -> End {
    let mut transport = Transport::new(Identity {
        qpn: Qpn::new(2),
        service: Service::Rc,
        receives: Receives::Announced,
    });
    transport.attributes = Attributes {
        mtu,
        rights: Rights::WRITE,
        timeout: 14,
        retry_count: 7,
        ..Attributes::default()
    };
    transport.set_state(State::Rts);
    let writer = Writer {
        request: Work::write(0, 0, length).request,
        depth,
        completed: 0,
        memory: vec![depth as u8; length as usize],
    };
    End(transport, writer)
}

/// Millions of request packets a second.
fn rate<C: Crc32>(length: u32, mtu: Mtu) -> f64 {
    let (mut a, mut b) = (end(length, mtu, 128), end(length, mtu, 0));
    let mut buffer = [0; 4200];
    let mut turn = |End(transport, host): &mut End, peer: &mut End| {
        let _ = transport.transmit(0, host, &mut Wire::<C>(peer, &mut buffer, PhantomData));
    };
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(500) {
        turn(&mut a, &mut b);
        turn(&mut b, &mut a);
    }
    assert!(a.1.memory == b.1.memory);
    a.1.completed as f64 * f64::from(mtu.packets(length)) / start.elapsed().as_secs_f64() / 1e6
}

fn main() {
    println!("WRITE bytes   MTU  Mpackets/s  without ICRC");
    for (length, mtu) in [(65536, Mtu::B4096), (65536, Mtu::B1024), (64, Mtu::B1024)] {
        let (with, without) = (rate::<Crc>(length, mtu), rate::<NoCrc>(length, mtu));
        println!("{length:11} {:5} {with:11.2} {without:13.2}", mtu.bytes());
    }
}
