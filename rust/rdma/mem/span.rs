// SPDX-License-Identifier: GPL-2.0

//! Copies and atomics on registered memory.

#[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
use super::odp;
use super::{locate, pages::PageList, Access, Fault};
use kernel::{
    prelude::*,
    sync::atomic::{self, Atomic, Full, Release},
};

/// Bytes at consecutive kernel addresses.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub(super) addr: usize,
    pub(super) len: usize,
}

/// What turns a position in a span into a kernel address.
#[derive(Clone, Copy)]
pub(super) enum Map<'a> {
    /// The position is the address.
    Identity,
    Pages(&'a PageList),
    #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
    OnDemand(&'a odp::Table),
}

/// What a span allows besides reading.
#[derive(Clone, Copy, Default)]
pub(super) struct Traits {
    pub(super) writable: bool,
    pub(super) persistent: bool,
}

impl From<Access> for Traits {
    /// What memory needs in order to back `access`.
    fn from(access: Access) -> Self {
        // Binding a window can add write rights.
        let writes = Access::LOCAL_WRITE
            | Access::REMOTE_WRITE
            | Access::REMOTE_ATOMIC
            | Access::WINDOW_BIND;
        Self {
            writable: access.intersects(writes),
            persistent: access.contains(Access::FLUSH_PERSISTENT),
        }
    }
}

/// A range of registered memory that stays in place for `'a`.
///
/// Transfers begin at the span's start and take their length from the other side. They fail,
/// having changed nothing, if that is longer than the span. All of them work in any context.
///
/// # Invariants
///
/// `map` turns the `len` positions from `start` into memory that is valid for `'a`, for writes too
/// if `traits` says so, and to which no Rust reference exists.
#[derive(Clone, Copy)]
pub struct Span<'a> {
    map: Map<'a>,
    start: usize,
    len: usize,
    traits: Traits,
}

impl<'a> Span<'a> {
    /// # Safety
    ///
    /// The arguments must satisfy the type's invariants.
    #[inline]
    pub(super) unsafe fn new(map: Map<'a>, start: usize, len: usize, traits: Traits) -> Self {
        Self {
            map,
            start,
            len,
            traits,
        }
    }

    /// # Safety
    ///
    /// The `len` bytes at `addr` must be valid for `'a`, for writes too if `writable`, and no Rust
    /// reference may point to them.
    #[inline]
    pub(crate) unsafe fn contiguous(addr: usize, len: usize, writable: bool) -> Self {
        let traits = Traits {
            writable,
            persistent: false,
        };
        // SAFETY: The caller vouches for the memory.
        unsafe { Self::new(Map::Identity, addr, len, traits) }
    }

    /// The same span, writable if and only if `write`.
    #[inline]
    pub(super) fn restrict(mut self, write: bool) -> Result<Self, Fault> {
        if write {
            self.check_writable()?;
        }
        self.traits.writable = write;
        Ok(self)
    }

    /// The length in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether the length is zero.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The `len` bytes at `offset`.
    #[inline]
    pub fn slice(&self, offset: usize, len: usize) -> Result<Self, Fault> {
        let start = locate(self.start, self.len, offset as u64, len)?;
        Ok(Self {
            start,
            len,
            ..*self
        })
    }

    /// Fills `data` from the span.
    #[inline]
    pub fn read(&self, data: &mut [u8]) -> Result<(), Fault> {
        let to = data.as_mut_ptr();
        self.for_each_run(data.len(), |done, run| {
            // SAFETY: The run is valid, its part of `data` is in bounds, and the two are disjoint
            // because no reference points into a span.
            unsafe { sys::memcpy(to.add(done).cast(), run.addr as *const c_void, run.len) };
            Ok(())
        })
    }

    /// Copies `data` into the span.
    #[inline]
    pub fn write(&self, data: &[u8]) -> Result<(), Fault> {
        self.check_writable()?;
        let from = data.as_ptr();
        self.for_each_run(data.len(), |done, run| {
            // SAFETY: As in `read`, and the span is writable.
            unsafe { sys::memcpy(run.addr as *mut c_void, from.add(done).cast(), run.len) };
            Ok(())
        })
    }

    /// Like [`write`](Self::write), but whoever sees the last byte sees all earlier stores.
    #[inline]
    pub fn write_ordered(&self, data: &[u8]) -> Result<(), Fault> {
        let Some((&last, body)) = data.split_last() else {
            return Ok(());
        };
        let end = self.slice(body.len(), 1)?;
        self.write(body)?;
        end.store_byte_release(last)
    }

    /// Copies all of `source` into the span. Where the two overlap, the result is unspecified.
    #[inline]
    pub fn copy_from(&self, source: &Span<'_>) -> Result<(), Fault> {
        self.check_writable()?;
        self.for_each_run(source.len, |done, to| {
            source
                .slice(done, to.len)?
                .for_each_run(to.len, |done, from| {
                    let (to, len) = (to.addr.wrapping_add(done), from.len);
                    // SAFETY: Both runs are valid for `len` bytes, and the destination is writable.
                    unsafe {
                        if to.abs_diff(from.addr) >= len {
                            sys::memcpy(to as *mut c_void, from.addr as *const c_void, len);
                        } else {
                            sys::memmove(to as *mut c_void, from.addr as *const c_void, len);
                        }
                    }
                    Ok(())
                })
        })
    }

    /// Like [`copy_from`](Self::copy_from), but whoever sees the last byte sees all earlier stores.
    #[inline]
    pub fn copy_from_ordered(&self, source: &Span<'_>) -> Result<(), Fault> {
        let Some(body) = source.len.checked_sub(1) else {
            return Ok(());
        };
        let end = self.slice(body, 1)?;
        let mut last = 0u8;
        source.slice(body, 1)?.read(last.as_mut_bytes())?;
        self.copy_from(&source.slice(0, body)?)?;
        end.store_byte_release(last)
    }

    /// Atomically adds to the first eight bytes, wrapping, and returns their old value.
    #[inline]
    pub fn fetch_add(&self, addend: u64) -> Result<u64, Fault> {
        Ok(self.word()?.fetch_add(addend, Full))
    }

    /// Atomically replaces the first eight bytes if they equal `expected`, and returns their old
    /// value.
    #[inline]
    pub fn compare_swap(&self, expected: u64, new: u64) -> Result<u64, Fault> {
        let (Ok(old) | Err(old)) = self.word()?.cmpxchg(expected, new, Full);
        Ok(old)
    }

    /// Stores the first eight bytes in one piece, after all earlier accesses.
    #[inline]
    pub fn store_release(&self, value: u64) -> Result<(), Fault> {
        self.word()?.store(value, Release);
        Ok(())
    }

    /// Writes the span back from the CPU's caches to persistent memory.
    pub fn persist(&self) -> Result<(), Fault> {
        if !self.traits.persistent {
            return Err(Fault::Volatile);
        }
        self.for_each_run(self.len, |_, run| {
            // SAFETY: The run is valid.
            unsafe { sys::rxe_shim_write_back_pmem(run.addr as *mut c_void, run.len) };
            Ok(())
        })?;
        // SAFETY: It is only a barrier.
        unsafe { sys::rxe_shim_pmem_wmb() };
        Ok(())
    }

    #[inline]
    fn check_writable(&self) -> Result<(), Fault> {
        self.traits.writable.then_some(()).ok_or(Fault::ReadOnly)
    }

    /// The longest run of at most `limit` bytes at `position`. It is not empty unless `limit` is 0.
    #[inline]
    fn run(&self, position: usize, limit: usize) -> Result<Run, Fault> {
        match self.map {
            Map::Identity => Some(Run {
                addr: position,
                len: limit,
            }),
            Map::Pages(pages) => pages.run(position, limit),
            #[cfg(CONFIG_INFINIBAND_ON_DEMAND_PAGING)]
            Map::OnDemand(table) => table.run(position, limit),
        }
        .ok_or(Fault::OutOfBounds)
    }

    /// Visits the runs of the first `len` bytes, each with the number of bytes before it.
    #[inline]
    fn for_each_run(
        &self,
        len: usize,
        mut visit: impl FnMut(usize, Run) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        if len > self.len {
            return Err(Fault::OutOfBounds);
        }
        let mut done = 0;
        while done < len {
            let run = self.run(self.start.wrapping_add(done), len.wrapping_sub(done))?;
            visit(done, run)?;
            done = done.wrapping_add(run.len);
        }
        Ok(())
    }

    /// The address of a writable, naturally aligned `T` at the start of the span.
    #[inline]
    fn cell<T>(&self) -> Result<*mut T, Fault> {
        self.check_writable()?;
        let size = size_of::<T>();
        let run = self.run(self.slice(0, size)?.start, size)?;
        if run.len < size || run.addr.checked_rem(size) != Some(0) {
            return Err(Fault::Misaligned);
        }
        Ok(run.addr as *mut T)
    }

    #[inline]
    fn word(&self) -> Result<&Atomic<u64>, Fault> {
        // SAFETY: The cell is aligned and valid for writes while `self` is. Other accesses come
        // from its owner or are C's `memcpy`, and the kernel's memory model tolerates both.
        Ok(unsafe { Atomic::from_ptr(self.cell()?) })
    }

    #[inline]
    fn store_byte_release(&self, byte: u8) -> Result<(), Fault> {
        // SAFETY: As in `word`.
        unsafe { atomic::atomic_store(self.cell()?, byte as i8, Release) };
        Ok(())
    }
}
