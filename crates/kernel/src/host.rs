//! The loop around a kernel's body on the host.
#![allow(unsafe_code)]

use crate::fault::Quiet;
use crate::{Piece, Plain, Scalar};

/// Runs `strip`, which must be `#[inline(always)]`, with the widest vectors this processor has.
#[inline(always)]
pub fn widest(strip: impl FnOnce()) {
    #[inline(never)]
    fn baseline(strip: impl FnOnce()) {
        strip();
    }

    let _quiet = Quiet::new();
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx2,fma")]
        fn wide(strip: impl FnOnce()) {
            strip();
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
            // SAFETY: the processor has both features that `wide` is compiled for.
            return unsafe { wide(strip) };
        }
    }
    baseline(strip);
}

/// The value of a scalar argument.
#[inline]
pub fn scalar<T: Scalar>(piece: &Piece<'_>) -> T {
    let Piece::Read(bytes) = piece else { panic!("a scalar came as an output") };
    T::read(bytes)
}

/// The elements of an input.
#[inline]
pub fn input<'a, T: Plain>(piece: &Piece<'a>) -> &'a [T] {
    match piece {
        // An empty slice of bytes need not be aligned.
        Piece::Read([]) => &[],
        Piece::Read(bytes) => bytemuck::cast_slice(bytes),
        Piece::Write(_) => panic!("an input came as an output"),
    }
}

/// The elements of an output.
#[inline]
pub fn output<'a, T: Plain>(piece: &'a mut Piece<'_>) -> &'a mut [T] {
    match piece {
        Piece::Write([]) => &mut [],
        Piece::Write(bytes) => bytemuck::cast_slice_mut(bytes),
        Piece::Read(_) => panic!("an output came as an input"),
    }
}

/// The copy of its element that an item works on. No input can alias a copy, so it stays in
/// registers.
#[inline(always)]
pub fn element<T: Plain>(all: &[T], item: usize, write_only: bool) -> T {
    if write_only { T::zeroed() } else { all[item] }
}

/// The run of `len` elements that belongs to an item.
#[inline(always)]
pub fn run<T: Plain>(all: &mut [T], item: usize, len: usize, write_only: bool) -> &mut [T] {
    let run = &mut all[item * len..][..len];
    if write_only {
        run.fill(T::zeroed());
    }
    run
}

/// Compiles only if `T` can be an element or a field.
pub const fn plain<T: Plain>() {}
