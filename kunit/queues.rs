// SPDX-License-Identifier: GPL-2.0

//! The private work queues behind a user's rings.

use kernel::prelude::*;
use rdma::work::{
    Extra, Filled, Operation, Payload, ReceiveSlot, SendFlags, SendLimits, SendQueue, SendWr, Sge,
};

const LIMITS: SendLimits = SendLimits {
    depth: 3,
    max_sge: 2,
    max_inline: 20,
};

fn send(id: u64) -> SendWr {
    SendWr {
        id,
        flags: SendFlags::default(),
        operation: Operation::Send(Extra::None),
        destination: None,
    }
}

/// Makes every entry as long as it can be.
fn longest(sges: &mut [Sge]) -> Result {
    sges.iter_mut().for_each(|sge| sge.length = u32::MAX);
    Ok(())
}

#[kunit_tests(rxe_work_queues)]
mod work_queues {
    use super::*;

    #[test]
    fn sends_keep_their_order_and_data_as_the_ring_wraps() -> Result {
        let mut queue = SendQueue::user(LIMITS)?;
        let push = |queue: &mut SendQueue, id: u8| {
            queue.push(|room| {
                let filled = room.inline(20, |bytes| {
                    bytes.fill(id);
                    Ok(())
                });
                (send(id.into()), filled.unwrap_or(Filled::NOTHING))
            })
        };
        (0..2).try_for_each(|id| push(&mut queue, id))?;
        for (oldest, newest) in (0..20).zip(2..) {
            push(&mut queue, newest)?;
            assert_eq!(push(&mut queue, 99), Err(ENOMEM));
            for (index, id) in (0..3).zip(oldest..=newest) {
                let posted = queue.get(index).ok_or(ENOENT)?;
                assert!(matches!(posted.payload, Payload::Inline(bytes) if bytes == [id; 20]));
            }
            assert_eq!(queue.pop().map(|retired| retired.id()), Some(oldest.into()));
            assert!(queue.get(2).is_none());
        }
        queue.clear();
        assert!(queue.pop().is_none());
        Ok(())
    }

    #[test]
    fn payloads_stay_within_the_limits() -> Result {
        let mut queue = SendQueue::user(LIMITS)?;
        let mut lengths = [Ok(0); 3];
        for (kind, length) in lengths.iter_mut().enumerate() {
            queue.push(|room| {
                let filled = match kind {
                    0 => room.sges(2, longest),
                    1 => room.sges(3, longest),
                    _ => room.inline(21, |_| Ok(())),
                };
                *length = filled.map(|filled| filled.length());
                (send(0), Filled::NOTHING)
            })?;
        }
        assert_eq!(lengths, [Ok(0x1_ffff_fffe), Err(EINVAL), Err(EINVAL)]);
        Ok(())
    }

    #[test]
    fn malformed_receive_can_still_be_completed() -> Result {
        let mut slot = ReceiveSlot::new(2, None)?;
        assert_eq!(slot.fill(7, 3, longest), Err(EINVAL));
        assert_eq!(slot.capacity(), 0);
        assert_eq!(slot.fill(8, 1, longest), Err(EBUSY));
        assert_eq!(slot.retire().map(|retired| retired.id()), Some(7));

        slot.fill(8, 2, longest)?;
        assert_eq!(slot.capacity(), 0x1_ffff_fffe);
        assert!(slot.retire().is_some() && slot.retire().is_none());
        Ok(())
    }
}
