// SPDX-License-Identifier: GPL-2.0

//! What CPUs share on the data path: runners, tables and counters.

use crate::eventually;
use kernel::{
    prelude::*,
    sync::{
        atomic::{Atomic, Relaxed},
        Arc,
    },
};
use kext::{BhGuard, Counters, Table};

#[kunit_tests(rxe_runner)]
mod runner {
    use super::*;

    #[test]
    fn latecomer_leaves_its_bits_for_the_one_inside() -> Result {
        let runner = KBox::pin_init(kext::new_runner!(7), GFP_KERNEL)?;
        let bh = BhGuard::new();
        let inside = runner.enter(&bh);
        runner.signal(1);
        runner.signal(4);
        let shut_out = runner.try_enter(&bh).is_none();
        drop(inside);
        let afterwards = runner.try_enter(&bh).map(|state| *state);
        // A failed assertion ends the thread, which must not have bottom halves off.
        drop(bh);

        assert!(shut_out && runner.is_pending());
        assert_eq!(afterwards, Some(7));
        assert_eq!(runner.take_pending(), 5);
        assert!(!runner.is_pending());
        Ok(())
    }
}

#[kunit_tests(rxe_table)]
mod table {
    use super::*;

    fn get(table: &Table<u32>, index: u32) -> Option<u32> {
        table.get(index, &BhGuard::new()).map(|value| *value)
    }

    #[test]
    fn value_is_found_only_while_published() -> Result {
        let table = Table::new(16..=99)?;
        let reservation = table.reserve(GFP_KERNEL)?;
        assert_eq!((reservation.index(), get(&table, 16)), (16, None));
        let entry = reservation.publish(Arc::new(5, GFP_KERNEL)?);
        assert_eq!(get(&table, 16), Some(5));

        let _low = (table.reserve_at(1, GFP_KERNEL)?).publish(Arc::new(6, GFP_KERNEL)?);
        assert!(table.iter().map(|value| *value).eq([6, 5]));
        drop(entry);
        assert_eq!(get(&table, 16), None);
        Ok(())
    }

    #[test]
    fn indices_go_round_and_run_out() -> Result {
        let table = Table::<u32>::new(2..=4)?;
        drop(table.reserve(GFP_KERNEL)?);
        let reserve = || table.reserve(GFP_ATOMIC);
        let taken = [reserve()?, reserve()?, reserve()?];
        assert_eq!(taken.each_ref().map(|taken| taken.index()), [3, 4, 2]);
        assert_eq!(reserve().err(), Some(EBUSY));
        assert_eq!(table.reserve_at(3, GFP_KERNEL).err(), Some(EBUSY));
        Ok(())
    }

    struct Flag(Arc<Atomic<u32>>);

    impl Drop for Flag {
        fn drop(&mut self) {
            self.0.store(1, Relaxed);
        }
    }

    #[test]
    fn value_outlives_its_readers() -> Result {
        let dropped = Arc::new(Atomic::new(0), GFP_KERNEL)?;
        let table = Table::new(0..=9)?;
        let value = Arc::new(Flag(dropped.clone()), GFP_KERNEL)?;
        let entry = table.reserve(GFP_KERNEL)?.publish(value);
        let bh = BhGuard::new();
        let found = table.get(entry.index(), &bh).is_some();
        drop(entry);
        let early = dropped.load(Relaxed);
        drop(bh);
        assert_eq!((found, early), (true, 0));
        assert!(eventually(|| dropped.load(Relaxed) == 1));
        Ok(())
    }
}

#[kunit_tests(rxe_counters)]
mod counters {
    use super::*;

    #[test]
    fn each_index_has_its_own_sum() -> Result {
        let counters = Counters::<3>::new()?;
        for (index, amount) in [(0, 2), (0, 3), (2, u64::MAX), (2, 8), (3, 1)] {
            counters.add(index, amount, &BhGuard::new());
        }
        assert_eq!([0, 1, 2, 3].map(|index| counters.sum(index)), [5, 0, 7, 0]);
        Ok(())
    }
}

#[kunit_tests(rxe_crc)]
mod crc {
    #[test]
    fn is_the_one_that_the_icrc_needs() {
        assert_eq!(!kext::crc32_le(!0, b"123456789"), 0xcbf4_3926);
        assert_eq!(kext::crc32_le(!0, &[0xff; 8]), 0xdebb_20e3);
    }
}
