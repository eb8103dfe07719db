//! What the operators, methods and loops of a kernel become on the host.

use std::ops::{Range, RangeInclusive};

use crate::fault::{Cause, Site, fail};
pub use crate::number::*;
pub use crate::sequence::{Each, Sequence};
use crate::{Scalar, Value};

/// Looks through references, so that `&f32` is an operand as it is in Rust.
pub trait Operand: Sized {
    /// The value behind any references.
    #[inline(always)]
    fn __imbrex_value(self) -> Self {
        self
    }
}

impl<T: Scalar> Operand for T {}

/// Stands where the other copy of the body has a probe, so that both infer the same types.
#[inline(always)]
pub fn value<T>(value: T) -> T {
    value
}

/// A constant that a kernel names.
#[inline(always)]
pub fn constant<T: Value>(value: &T) -> &T {
    value
}

/// The operand of a cast.
#[inline(always)]
pub fn primitive<T: Primitive>(value: T) -> T {
    value
}

macro_rules! comparisons {
    ($($name:ident $op:tt)*) => {$(
        #[doc = concat!("`a ", stringify!($op), " b`")]
        #[inline(always)]
        pub fn $name<T: Primitive>(a: T, b: T) -> bool {
            a $op b
        }
    )*};
}
comparisons!(eq == ne != lt < le <= gt > ge >=);

/// `a << n`, with the count masked.
#[inline(always)]
pub fn shl<T: Integer, N: Integer>(a: T, n: N) -> T {
    wrapping_shl(a, count(n))
}

/// `a >> n`, with the count masked.
#[inline(always)]
pub fn shr<T: Integer, N: Integer>(a: T, n: N) -> T {
    wrapping_shr(a, count(n))
}

/// `a.clamp(low, high)`
#[inline(always)]
pub fn clamp<T: Number>(a: T, low: T, high: T, site: Site) -> T {
    if !le(low, high) {
        fail(Cause::Clamp, 0, 0, site);
    }
    let a = if a < low { low } else { a };
    if a > high { high } else { a }
}

/// `a.abs_diff(b)`
#[inline(always)]
pub fn abs_diff<T: Integer>(a: T, b: T) -> T::Unsigned {
    T::unsigned(distance(a, b))
}

/// `a.unsigned_abs()`
#[inline(always)]
pub fn unsigned_abs<T: Integer + Signed + Default>(a: T) -> T::Unsigned {
    abs_diff(a, T::default())
}

/// `a.div_ceil(b)`, for unsigned integers.
#[inline(always)]
pub fn div_ceil<T: Integer + Width<Unsigned = T>>(a: T, b: T, site: Site) -> T {
    let whole = div(a, b, site);
    add(whole, T::unsigned(u64::from(mul(whole, b) != a)))
}

/// `a.is_power_of_two()`, for unsigned integers.
#[inline(always)]
pub fn is_power_of_two<T: Integer + Width<Unsigned = T>>(a: T) -> bool {
    count_ones(a) == 1
}

/// `a.is_multiple_of(b)`, for unsigned integers.
#[inline(always)]
pub fn is_multiple_of<T: Integer + Width<Unsigned = T>>(a: T, b: T) -> bool {
    let zero = T::unsigned(0);
    zero == if b == zero { a } else { rem(a, b, "") }
}

/// `a.to_bits()`
#[inline(always)]
pub fn to_bits<T: Float>(a: T) -> T::Unsigned {
    T::unsigned(encode(a))
}

/// `T::from_bits(bits)`
#[inline(always)]
pub fn from_bits<T: Float>(bits: T::Unsigned) -> T {
    decode(T::widen(bits))
}

/// `start..end`
#[inline(always)]
pub fn range<T: Integer>(start: T, end: T) -> Range<T> {
    start..end
}

/// `start..=end`
#[inline(always)]
pub fn range_inclusive<T: Integer>(start: T, end: T) -> RangeInclusive<T> {
    start..=end
}

/// The elements of an array or slice.
#[inline(always)]
pub fn each<S: Each>(sequence: S) -> S::IntoIter {
    sequence.into_iter()
}

/// The argument of `step_by`.
#[inline(always)]
pub fn step(step: usize, site: Site) -> usize {
    if step == 0 {
        fail(Cause::Step, 0, 0, site);
    }
    step
}
