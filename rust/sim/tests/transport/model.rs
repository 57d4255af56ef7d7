// SPDX-License-Identifier: GPL-2.0

//! The reference: what a list of requests does when each is executed whole, once and in order.

use roce::wire::{Atomic, Flush, Trailer};
use roce::{Arrival, Mtu, Operation, Received, Rights, Rkey};
use sim::{iova, Check, Endpoint, Random, Receive, Region, Sim, Work, RKEY, SHARED};
use std::collections::VecDeque;
use std::ops::Range;

/// The memory that both ends should have in the end.
struct Images<'a> {
    local: &'a mut Vec<u8>,
    remote: &'a mut Vec<u8>,
}

/// The traffic in one direction.
#[derive(Default)]
struct Script {
    works: VecDeque<Work>,
    receives: VecDeque<Receive>,
    received: Vec<Received>,
    requests: usize,
    atomics: usize,
    flushes: usize,
    /// What was read since the last fence. A repeated READ sees later stores unless they are fenced.
    read: Vec<Range<usize>>,
}

/// Allocates `length` bytes in an endpoint and in its image.
fn allocate(end: &mut Endpoint, image: &mut Vec<u8>, length: u32) -> usize {
    let at = end.node.ram.allocate(length);
    image.extend(&end.node.ram.bytes[at..]);
    at
}

impl Script {
    /// Adds a random request from `from` to `to`, and applies it to the images.
    fn extend(
        &mut self,
        random: &mut Random,
        from: &mut Endpoint,
        to: &mut Endpoint,
        images: Images<'_>,
    ) {
        let Images { local, remote } = images;
        let kind = random.below(12);
        let length = match kind {
            0..=6 => length(random, from.transport.attributes.mtu),
            _ => 8,
        };
        let size = length as usize;
        let at = allocate(from, local, length);
        let target = match kind {
            0..=6 => random.below((SHARED - size) as u32 + 1) as usize,
            _ => 8 * random.below(4) as usize,
        };
        let range = target..target + size;
        let word = u64::from_ne_bytes(*remote[target.min(24)..].first_chunk().unwrap());
        let immediate = random.chance(40).then(|| random.any() as u32);
        let solicited = random.chance(30);
        let mut expect = |arrival, trailer, capacity, remote: &mut Vec<u8>, to: &mut Endpoint| {
            let at = allocate(to, remote, capacity);
            self.receives.push_back(Receive {
                at,
                capacity: Ok(capacity),
            });
            self.received.push(Received {
                arrival,
                length,
                trailer,
                solicited,
            });
            at
        };

        let (rkey, iova) = (RKEY, iova(target));
        let mut stored = None;
        let operation = match kind {
            0 | 1 => {
                let mut trailer = immediate.into();
                if random.chance(20) {
                    let rkey = Rkey(to.node.ram.regions.len() as u32);
                    to.node.ram.regions.push(Region {
                        rkey,
                        range: 0..0,
                        rights: Rights::READ,
                    });
                    trailer = Trailer::Invalidate(rkey);
                }
                let buffer = expect(Arrival::Send, trailer, length + random.below(3), remote, to);
                remote[buffer..][..size].copy_from_slice(&local[at..][..size]);
                Operation::Send(trailer)
            }
            2..=4 => {
                if immediate.is_some() {
                    expect(Arrival::Write, immediate.into(), 0, remote, to);
                }
                stored = Some(local[at..][..size].to_vec());
                Operation::Write {
                    rkey,
                    iova,
                    immediate,
                }
            }
            5 | 6 => {
                local[at..][..size].copy_from_slice(&remote[range.clone()]);
                Operation::Read { rkey, iova }
            }
            7 | 8 => {
                let operand = random.any();
                let (atomic, result) = random.pick(&[
                    (Atomic::FetchAdd(operand), word.wrapping_add(operand)),
                    (
                        Atomic::CompareSwap {
                            compare: word,
                            swap: operand,
                        },
                        operand,
                    ),
                    (
                        Atomic::CompareSwap {
                            compare: !word,
                            swap: operand,
                        },
                        word,
                    ),
                ]);
                local[at..][..8].copy_from_slice(&word.to_ne_bytes());
                stored = Some(result.to_ne_bytes().to_vec());
                self.atomics += 1;
                Operation::Atomic { rkey, iova, atomic }
            }
            9 => {
                let value = random.any().to_ne_bytes();
                stored = Some(value.to_vec());
                self.atomics += 1;
                Operation::AtomicWrite { rkey, iova, value }
            }
            10 => {
                let flush = Flush {
                    global: true,
                    persistent: solicited,
                    whole_region: false,
                };
                self.flushes += 1;
                Operation::Flush { rkey, iova, flush }
            }
            _ => random.pick(&[Operation::Grant, Operation::Grant, Operation::Revoke]),
        };

        let mut work = Work::new(operation, at, length);
        let overlaps = |read: &Range<usize>| read.start < range.end && range.start < read.end;
        work.request.solicited = solicited;
        work.patient = random.chance(70);
        work.request.fence = random.chance(5) || stored.is_some() && self.read.iter().any(overlaps);
        if work.request.fence {
            self.read.clear();
        }
        if let Some(bytes) = stored {
            remote[range].copy_from_slice(&bytes);
        } else if matches!(operation, Operation::Read { .. }) {
            self.read.push(range);
        }
        self.works.push_back(work);
        self.requests += 1;
    }

    /// Posts what fits, and tells whether every request has completed.
    fn feed(&mut self, from: &mut Endpoint, to: &mut Endpoint, with_receives: bool) -> bool {
        while with_receives && !to.node.receives.is_full() && !self.receives.is_empty() {
            to.post_receive(self.receives.pop_front().unwrap()).unwrap();
        }
        while !from.node.sends.is_full() && !self.works.is_empty() {
            from.post(self.works.pop_front().unwrap()).unwrap();
        }
        from.node.sent.len() == self.requests
    }

    fn verify(&self, from: &Endpoint, to: &Endpoint) {
        assert_eq!(from.node.sent.iter().find(|result| result.is_err()), None);
        assert_eq!(from.node.sent.len(), self.requests);
        let received: Vec<_> = self.received.iter().copied().map(Ok).collect();
        assert_eq!(*to.node.received, received);
        assert_eq!(
            (to.node.atomics, to.node.flushes),
            (self.atomics, self.flushes)
        );
        assert_eq!(*to.node.events, []);
        assert_eq!(from.transport.send_psn(), to.transport.receive_psn());
        assert_eq!(from.transport.deadline(), None);
    }
}

/// A length that is often near a multiple of the MTU, and sometimes several READ pieces long.
fn length(random: &mut Random, mtu: Mtu) -> u32 {
    match random.below(10) {
        0..=2 => random.below(65),
        3..=7 => mtu.bytes_in(1 + random.below(4)) + random.below(7) - 3,
        8 => random.below(mtu.bytes_in(8)),
        _ => random.below(SHARED as u32),
    }
}

/// Runs `count` random requests each way at once, and compares all that they did with the model.
pub fn exercise(sim: &mut Sim, random: &mut Random, count: usize) -> Check {
    let (mut a, mut b) = (sim.a.node.ram.bytes.to_vec(), sim.b.node.ram.bytes.to_vec());
    let (mut forth, mut back) = (Script::default(), Script::default());
    for _ in 0..count {
        forth.extend(
            random,
            &mut sim.a,
            &mut sim.b,
            Images {
                local: &mut a,
                remote: &mut b,
            },
        );
        back.extend(
            random,
            &mut sim.b,
            &mut sim.a,
            Images {
                local: &mut b,
                remote: &mut a,
            },
        );
    }

    let diligence = random.pick(&[100, 100, 10]);
    sim.run_until(|sim| {
        let with_receives = random.chance(diligence);
        forth.feed(&mut sim.a, &mut sim.b, with_receives)
            & back.feed(&mut sim.b, &mut sim.a, with_receives)
    })?;
    sim.settle()?;

    forth.verify(&sim.a, &sim.b);
    back.verify(&sim.b, &sim.a);
    assert!(
        *sim.a.node.ram.bytes == a && *sim.b.node.ram.bytes == b,
        "memory differs"
    );
    Ok(())
}
