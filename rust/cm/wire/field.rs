// SPDX-License-Identifier: GPL-2.0

//! Big-endian fields at any bit offset, from which a table describes a message.

use super::{copy, Mad};

/// A value that lies in a datagram, `width` bits from bit `start`. Only numbers have a width.
pub(super) trait Field {
    /// The width unless a layout gives one.
    const BITS: usize = 0;

    fn read(mad: &Mad, start: usize, width: usize) -> Self;

    /// The field's bits must be zero beforehand. A number loses the bits that do not fit.
    fn write(&self, mad: &mut Mad, start: usize, width: usize);
}

/// The bytes that a number touches, the bits that follow it in the last, and its mask.
#[inline(always)]
fn place(start: usize, width: usize) -> (core::ops::Range<usize>, u32, u64) {
    let end = start.wrapping_add(width);
    let mask = u64::MAX.wrapping_shr(64u32.wrapping_sub(width as u32));
    let following = (end.wrapping_neg() % 8) as u32;
    (start / 8..end.div_ceil(8), following, mask)
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Field for $number {
            const BITS: usize = Self::BITS as usize;

            #[inline(always)]
            fn read(mad: &Mad, start: usize, width: usize) -> Self {
                let (range, following, mask) = place(start, width);
                let bytes = mad.get(range).unwrap_or_default().iter();
                let all = bytes.fold(0, |all: u64, &byte| (all << 8) | u64::from(byte));
                (all.wrapping_shr(following) & mask) as Self
            }

            #[inline(always)]
            fn write(&self, mad: &mut Mad, start: usize, width: usize) {
                let (range, following, mask) = place(start, width);
                let mut rest = (u64::from(*self) & mask).wrapping_shl(following);
                for byte in mad.get_mut(range).unwrap_or_default().iter_mut().rev() {
                    *byte |= rest as u8;
                    rest >>= 8;
                }
            }
        }
    )*};
}

numbers!(u8 u16 u32 u64);

impl Field for bool {
    #[inline(always)]
    fn read(mad: &Mad, start: usize, _: usize) -> Self {
        u8::read(mad, start, 1) != 0
    }

    #[inline(always)]
    fn write(&self, mad: &mut Mad, start: usize, _: usize) {
        u8::from(*self).write(mad, start, 1);
    }
}

impl<const N: usize> Field for [u8; N] {
    #[inline(always)]
    fn read(mad: &Mad, start: usize, _: usize) -> Self {
        let bytes = mad.get(start / 8..).and_then(<[u8]>::first_chunk);
        bytes.copied().unwrap_or([0; N])
    }

    #[inline(always)]
    fn write(&self, mad: &mut Mad, start: usize, _: usize) {
        copy(mad.get_mut(start / 8..).unwrap_or_default(), self);
    }
}

/// Declares a struct that is a [`Field`]. A line reads `name: type = byte + bit, width;`, in which
/// bit 0 is the highest, and the bit and the width are optional.
macro_rules! layout {
    ($(
        $(#[$doc:meta])*
        $visibility:vis $name:ident {
            $($field:ident: $type:ty = $byte:literal $(+ $bit:literal)? $(, $width:literal)?;)*
        }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Default, PartialEq, Eq)]
        #[allow(missing_docs, reason = "the specification describes the fields")]
        $visibility struct $name {
            $($visibility $field: $type,)*
        }

        impl Field for $name {
            #[inline(always)]
            fn read(mad: &Mad, start: usize, _: usize) -> Self {
                Self {$(
                    $field: Field::read(
                        mad,
                        start.wrapping_add(const { 8usize.wrapping_mul($byte) $(+ $bit)? }),
                        layout!(@width $type $(, $width)?),
                    ),
                )*}
            }

            #[inline(always)]
            fn write(&self, mad: &mut Mad, start: usize, _: usize) {$(
                self.$field.write(
                    mad,
                    start.wrapping_add(const { 8usize.wrapping_mul($byte) $(+ $bit)? }),
                    layout!(@width $type $(, $width)?),
                );
            )*}
        }
    )*};
    (@width $type:ty) => { <$type as Field>::BITS };
    (@width $type:ty, $width:literal) => { $width };
}

pub(super) use layout;
