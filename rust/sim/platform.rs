// SPDX-License-Identifier: GPL-2.0

//! All that differs between the host and the kernel: the heap and the CRC.

use core::ops::{Deref, DerefMut};

#[cfg(feature = "host")]
mod native {
    pub(super) use std::vec::Vec;

    pub(super) fn push<T>(list: &mut Vec<T>, value: T) {
        list.push(value);
    }

    pub(super) fn append(list: &mut Vec<u8>, bytes: &[u8]) {
        list.extend_from_slice(bytes);
    }

    pub(super) fn pop_front<T>(list: &mut Vec<T>) -> Option<T> {
        (!list.is_empty()).then(|| list.remove(0))
    }

    /// `TABLES[n][byte]` is the effect of `byte` and then `n` zeros.
    static TABLES: [[u32; 256]; 16] = {
        let mut tables = [[0; 256]; 16];
        let mut entry = 0;
        while entry < 16 * 256 {
            let (zeros, byte) = (entry / 256, entry % 256);
            let (mut state, mut bits) = (byte as u32, 8 * (zeros + 1));
            while bits > 0 {
                state = (state >> 1) ^ ((state & 1) * 0xedb8_8320);
                bits -= 1;
            }
            tables[zeros][byte] = state;
            entry += 1;
        }
        tables
    };

    pub(super) fn crc32_le(mut state: u32, mut bytes: &[u8]) -> u32 {
        while let Some((block, rest)) = bytes.split_first_chunk() {
            let block = (u128::from_le_bytes(*block) ^ u128::from(state)).to_be_bytes();
            state = (0..16).fold(0, |sum, n| sum ^ TABLES[n][usize::from(block[n])]);
            bytes = rest;
        }
        let step = |state, &byte| (state >> 8) ^ TABLES[0][usize::from(state as u8 ^ byte)];
        bytes.iter().fold(state, step)
    }
}

#[cfg(not(feature = "host"))]
mod native {
    use kernel::alloc::flags::GFP_KERNEL;
    pub(super) use kernel::alloc::KVVec as Vec;
    pub(super) use kext::crc32_le;

    pub(super) fn push<T>(list: &mut Vec<T>, value: T) {
        list.push(value, GFP_KERNEL).expect("out of memory");
    }

    pub(super) fn append(list: &mut Vec<u8>, bytes: &[u8]) {
        let appended = list.extend_from_slice(bytes, GFP_KERNEL);
        appended.expect("out of memory");
    }

    pub(super) fn pop_front<T>(list: &mut Vec<T>) -> Option<T> {
        list.remove(0).ok()
    }
}

/// The kernel's CRC-32 in the kernel, and a table-driven one on the host.
pub struct Crc;

impl roce::wire::Crc32 for Crc {
    fn update(state: u32, bytes: &[u8]) -> u32 {
        native::crc32_le(state, bytes)
    }
}

/// A slice that grows.
pub struct List<T>(native::Vec<T>);

impl<T> List<T> {
    /// Appends `value`.
    pub fn push(&mut self, value: T) {
        native::push(&mut self.0, value);
    }

    /// Removes the first element.
    pub fn pop_front(&mut self) -> Option<T> {
        native::pop_front(&mut self.0)
    }
}

impl List<u8> {
    /// Appends `bytes`.
    pub fn append(&mut self, bytes: &[u8]) {
        native::append(&mut self.0, bytes);
    }
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(native::Vec::new())
    }
}

impl<T> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(values: I) -> Self {
        let mut list = Self::default();
        values.into_iter().for_each(|value| list.push(value));
        list
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> DerefMut for List<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}
