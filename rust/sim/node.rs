// SPDX-License-Identifier: GPL-2.0

//! The transport's owner: it keeps the queues, and watches that the transport keeps its promises.

use crate::{copy, Failed, List, Ram, Receive, Ring, Setup, Work};
use roce::wire::{Atomic, Flush, Reth};
use roce::{
    Buffer, Counter, Event, Fault, Host, Iova, Memory, Queues, Received, Reply, Rights, Rkey,
    SendRequest, Status,
};

/// Everything around one queue pair, apart from the network.
pub struct Node {
    /// Its memory.
    pub ram: Ram,
    /// The send queue.
    pub sends: Ring<Work>,
    /// The receive queue.
    pub receives: Ring<Receive>,
    /// The send completions, in the order of posting.
    pub sent: List<Result<(), Status>>,
    /// The receive completions, in the order of posting.
    pub received: List<Result<Received, Status>>,
    /// The asynchronous events.
    pub events: List<Event>,
    /// How many send requests have been begun.
    pub begun: usize,
    /// How many atomic operations and ATOMIC WRITEs have been executed here.
    pub atomics: usize,
    /// How many FLUSHes have been executed here.
    pub flushes: usize,
    /// Whether the keys of the requests' own buffers have been taken away.
    pub denies_buffers: bool,
    /// The promise that the transport broke.
    pub(crate) broken: Option<Failed>,
    current: Option<Receive>,
    replies: List<Reply>,
    counters: [u32; 32],
}

impl Node {
    pub(crate) fn new(setup: &Setup, seed: u64) -> Self {
        Self {
            ram: Ram::new(seed),
            sends: Ring::new(setup.depth),
            receives: Ring::new(setup.depth),
            sent: List::default(),
            received: List::default(),
            events: List::default(),
            begun: 0,
            atomics: 0,
            flushes: 0,
            denies_buffers: false,
            broken: None,
            current: None,
            replies: (0..setup.rd_atomic).map(|_| Reply::default()).collect(),
            counters: [0; 32],
        }
    }

    /// The value of `counter`.
    pub fn counted(&self, counter: Counter) -> usize {
        self.counters[counter as usize] as usize
    }

    fn promise(&mut self, kept: bool, otherwise: &'static str) {
        if !kept {
            self.broken.get_or_insert(Failed(otherwise));
        }
    }

    /// The `length` bytes of `buffer`, which needs `rights` if the peer named it.
    pub(crate) fn bytes(
        &mut self,
        buffer: Buffer,
        length: u32,
        rights: Rights,
    ) -> Result<&mut [u8], Fault> {
        let (local, offset) = match buffer {
            Buffer::Remote { rkey, iova } => {
                let at = self.ram.resolve(Reth { iova, rkey, length }, rights)?;
                return self.ram.touch(at, length);
            }
            Buffer::Send { index, offset } => {
                let begun = self.sends.consumed + index < self.begun;
                let work = self.sends.get(index).filter(|_| begun);
                (work.map(|work| (work.at, work.request.length)), offset)
            }
            Buffer::Receive { offset } => {
                let bounds = |receive: Receive| Some((receive.at, receive.capacity.ok()?));
                (self.current.and_then(bounds), offset)
            }
        };
        let local = local.filter(|&(_, size)| offset + length <= size);
        self.promise(local.is_some(), "an access outside a request's buffer");
        let (at, _) = local
            .filter(|_| !self.denies_buffers)
            .ok_or(Fault::Denied)?;
        self.ram.touch(at + offset as usize, length)
    }

    fn update(
        &mut self,
        (rkey, iova): (Rkey, Iova),
        rights: Rights,
        change: impl FnOnce(u64) -> u64,
    ) -> Result<u64, Fault> {
        self.promise(iova.0 % 8 == 0, "an unaligned atomic access");
        let bytes = self.bytes(Buffer::Remote { rkey, iova }, 8, rights)?;
        let word = bytes.first_chunk_mut().ok_or(Fault::Denied)?;
        let original = u64::from_ne_bytes(*word);
        *word = change(original).to_ne_bytes();
        self.atomics += 1;
        Ok(original)
    }
}

impl Queues for Node {
    fn send_request(&mut self, index: usize) -> Option<Result<SendRequest, Status>> {
        let work = self.sends.get(index)?;
        Some(work.malformed.map_or(Ok(work.request), Err))
    }

    fn can_wait(&self, index: usize) -> bool {
        self.sends.get(index).is_some_and(|work| work.patient)
    }

    fn begin_send(&mut self, index: usize) -> Result<(), Status> {
        let in_turn = self.sends.consumed + index == self.begun;
        self.promise(in_turn, "a request begun twice or out of turn");
        self.begun += 1;
        let refused = self.sends.get(index).and_then(|work| work.refused);
        refused.map_or(Ok(()), Err)
    }

    fn complete_send(&mut self, result: Result<(), Status>) {
        let begun = self.sends.consumed < self.begun;
        self.promise(begun || result.is_err(), "success without a beginning");
        let posted = self.sends.pop().is_some();
        self.promise(posted, "a completion without a request");
        self.begun = self.begun.max(self.sends.consumed);
        self.sent.push(result);
    }

    fn take_receive(&mut self) -> Option<Result<u32, Status>> {
        self.promise(self.current.is_none(), "two receives at once");
        self.current = self.receives.pop();
        self.current.map(|receive| receive.capacity)
    }

    fn complete_receive(&mut self, result: Result<Received, Status>) {
        let taken = self.current.take().is_some();
        self.promise(taken, "a completion without a receive");
        self.received.push(result);
    }
}

impl Memory for Node {
    fn check(&mut self, range: Reth, rights: Rights) -> Result<(), Fault> {
        self.ram.resolve(range, rights).map(drop)
    }

    fn write(&mut self, to: Buffer, bytes: &[u8]) -> Result<(), Fault> {
        let place = self.bytes(to, bytes.len() as u32, Rights::WRITE)?;
        copy(place, bytes);
        Ok(())
    }

    fn atomic(&mut self, rkey: Rkey, iova: Iova, atomic: Atomic) -> Result<u64, Fault> {
        self.update((rkey, iova), Rights::ATOMIC, |word| match atomic {
            Atomic::FetchAdd(add) => word.wrapping_add(add),
            Atomic::CompareSwap { compare, swap } if word == compare => swap,
            Atomic::CompareSwap { .. } => word,
        })
    }

    fn atomic_write(&mut self, rkey: Rkey, iova: Iova, value: [u8; 8]) -> Result<(), Fault> {
        let store = |_| u64::from_ne_bytes(value);
        self.update((rkey, iova), Rights::WRITE, store).map(drop)
    }

    fn flush(&mut self, range: Reth, flush: Flush) -> Result<(), Fault> {
        self.check(range, flush.rights())?;
        self.flushes += 1;
        Ok(())
    }

    fn invalidate(&mut self, rkey: Rkey) -> Result<(), Fault> {
        let mut regions = self.ram.regions.iter_mut();
        let region = regions.find(|region| region.rkey == rkey && region.rights != Rights::NONE);
        region.ok_or(Fault::Denied)?.rights = Rights::NONE;
        Ok(())
    }
}

impl Host for Node {
    fn replies(&mut self) -> &mut [Reply] {
        &mut self.replies
    }

    fn raise(&mut self, event: Event) {
        self.events.push(event);
    }

    fn count(&mut self, counter: Counter) {
        self.counters[counter as usize] += 1;
    }
}
