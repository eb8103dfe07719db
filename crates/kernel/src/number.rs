//! The operators and methods of numbers, as functions that no trait of the user's can stand in for.

use crate::Value;
use crate::fault::{Cause, Site, fail};

/// Declares a trait, and a free function for each of its functions. `T` is the implementing type.
macro_rules! family {
    (
        $(#[$attr:meta])* trait $family:ident: $base:path;
        $(fn $name:ident($($arg:ident: $kind:ty),*) -> $result:ty;)*
    ) => {
        $(#[$attr])*
        pub trait $family<T = Self>: $base {
            $(#[doc(hidden)] fn $name($($arg: $kind),*) -> $result;)*
        }
        $(
            #[doc = concat!("`", stringify!($name), "` as kernels define it.")]
            #[inline(always)]
            pub fn $name<T: $family>($($arg: $kind),*) -> $result {
                <T as $family>::$name($($arg),*)
            }
        )*
    };
}

/// Defines functions of one of the traits as expressions.
macro_rules! define {
    ($($name:ident($($arg:ident $(: $kind:ty)?),*) $(-> $result:ty)? = $body:expr;)*) => {$(
        #[inline(always)]
        fn $name($($arg: or_self!($($kind)?)),*) -> or_self!($($result)?) {
            $body
        }
    )*};
}

macro_rules! or_self {
    () => {
        Self
    };
    ($kind:ty) => {
        $kind
    };
}

/// Defines functions of one of the traits as the inherent methods of the same names.
macro_rules! forward {
    ($($name:ident($($arg:ident $(: $kind:ty)?),*) $(-> $result:ty)?),* $(,)?) => {
        define! { $($name($($arg $(: $kind)?),*) $(-> $result)? = Self::$name($($arg),*);)* }
    };
}

/// A number or `bool`.
#[diagnostic::on_unimplemented(
    message = "a kernel needs a number or `bool` here, not `{Self}`",
    note = "integers have at most 64 bits; compare arrays and structs part by part"
)]
pub trait Primitive: Value + Copy + PartialOrd {}

family! {
    /// An integer or a float.
    #[diagnostic::on_unimplemented(
        message = "a kernel cannot do arithmetic on `{Self}`",
        note = "operators and methods work on integers of up to 64 bits, `f32` and `f64`; for \
                other types, write a `#[helper]` function"
    )]
    trait Number: Primitive;
    fn add(a: T, b: T) -> T;
    fn sub(a: T, b: T) -> T;
    fn mul(a: T, b: T) -> T;
    fn div(a: T, b: T, site: Site) -> T;
    fn rem(a: T, b: T, site: Site) -> T;
    fn div_euclid(a: T, b: T, site: Site) -> T;
    fn rem_euclid(a: T, b: T, site: Site) -> T;
    fn min(a: T, b: T) -> T;
    fn max(a: T, b: T) -> T;
}

family! {
    /// A signed integer or a float.
    #[diagnostic::on_unimplemented(
        message = "this needs a signed integer or a float, not `{Self}`",
        note = "for unsigned integers, use `wrapping_neg` or `abs_diff`"
    )]
    trait Signed: Number;
    fn neg(a: T) -> T;
    fn abs(a: T) -> T;
    fn signum(a: T) -> T;
}

family! {
    /// An integer or `bool`.
    #[diagnostic::on_unimplemented(message = "this needs an integer or `bool`, not `{Self}`")]
    trait Bits: Primitive;
    fn not(a: T) -> T;
    fn bitand(a: T, b: T) -> T;
    fn bitor(a: T, b: T) -> T;
    fn bitxor(a: T, b: T) -> T;
}

/// The unsigned integer of the same size as a number.
#[diagnostic::on_unimplemented(message = "this needs a number, not `{Self}`")]
pub trait Width: Number {
    /// That integer.
    type Unsigned: Integer;

    #[doc(hidden)]
    fn unsigned(bits: u64) -> Self::Unsigned;

    #[doc(hidden)]
    fn widen(bits: Self::Unsigned) -> u64;
}

family! {
    /// An integer.
    #[diagnostic::on_unimplemented(
        message = "this needs an integer of up to 64 bits, not `{Self}`",
        note = "floats have `powi` and `powf`; convert with `as`"
    )]
    trait Integer: Width;
    fn count(a: T) -> u32;
    fn pow(a: T, n: u32) -> T;
    fn wrapping_add(a: T, b: T) -> T;
    fn wrapping_sub(a: T, b: T) -> T;
    fn wrapping_mul(a: T, b: T) -> T;
    fn wrapping_div(a: T, b: T, site: Site) -> T;
    fn wrapping_rem(a: T, b: T, site: Site) -> T;
    fn wrapping_neg(a: T) -> T;
    fn wrapping_abs(a: T) -> T;
    fn wrapping_pow(a: T, n: u32) -> T;
    fn wrapping_shl(a: T, n: u32) -> T;
    fn wrapping_shr(a: T, n: u32) -> T;
    fn saturating_add(a: T, b: T) -> T;
    fn saturating_sub(a: T, b: T) -> T;
    fn saturating_mul(a: T, b: T) -> T;
    fn rotate_left(a: T, n: u32) -> T;
    fn rotate_right(a: T, n: u32) -> T;
    fn swap_bytes(a: T) -> T;
    fn reverse_bits(a: T) -> T;
    fn count_ones(a: T) -> u32;
    fn count_zeros(a: T) -> u32;
    fn leading_zeros(a: T) -> u32;
    fn trailing_zeros(a: T) -> u32;
    fn distance(a: T, b: T) -> u64;
}

family! {
    /// `f32` or `f64`.
    #[diagnostic::on_unimplemented(
        message = "this needs `f32` or `f64`, not `{Self}`",
        note = "convert with `as f32` or `as f64`"
    )]
    trait Float: Width;
    fn sqrt(a: T) -> T;
    fn cbrt(a: T) -> T;
    fn floor(a: T) -> T;
    fn ceil(a: T) -> T;
    fn round(a: T) -> T;
    fn round_ties_even(a: T) -> T;
    fn trunc(a: T) -> T;
    fn fract(a: T) -> T;
    fn recip(a: T) -> T;
    fn exp(a: T) -> T;
    fn exp2(a: T) -> T;
    fn exp_m1(a: T) -> T;
    fn ln(a: T) -> T;
    fn ln_1p(a: T) -> T;
    fn log2(a: T) -> T;
    fn log10(a: T) -> T;
    fn sin(a: T) -> T;
    fn cos(a: T) -> T;
    fn tan(a: T) -> T;
    fn asin(a: T) -> T;
    fn acos(a: T) -> T;
    fn atan(a: T) -> T;
    fn sinh(a: T) -> T;
    fn cosh(a: T) -> T;
    fn tanh(a: T) -> T;
    fn asinh(a: T) -> T;
    fn acosh(a: T) -> T;
    fn atanh(a: T) -> T;
    fn to_degrees(a: T) -> T;
    fn to_radians(a: T) -> T;
    fn powf(a: T, b: T) -> T;
    fn log(a: T, b: T) -> T;
    fn atan2(a: T, b: T) -> T;
    fn hypot(a: T, b: T) -> T;
    fn copysign(a: T, b: T) -> T;
    fn is_nan(a: T) -> bool;
    fn is_finite(a: T) -> bool;
    fn is_infinite(a: T) -> bool;
    fn is_sign_negative(a: T) -> bool;
    fn is_sign_positive(a: T) -> bool;
    fn sin_cos(a: T) -> (T, T);
    fn mul_add(a: T, b: T, c: T) -> T;
    fn powi(a: T, n: i32) -> T;
    fn encode(a: T) -> u64;
    fn decode(bits: u64) -> T;
}

macro_rules! bits {
    ($($kind:ty)*) => {$(
        impl Primitive for $kind {}

        impl Bits for $kind {
            define! {
                not(a) = !a;
                bitand(a, b) = a & b;
                bitor(a, b) = a | b;
                bitxor(a, b) = a ^ b;
            }
        }
    )*};
}
bits!(bool u8 u16 u32 u64 usize i8 i16 i32 i64 isize);

macro_rules! width {
    ($kind:ty, $unsigned:ty) => {
        impl Width for $kind {
            type Unsigned = $unsigned;
            define! {
                unsigned(bits: u64) -> $unsigned = bits as $unsigned;
                widen(bits: $unsigned) -> u64 = bits as u64;
            }
        }
    };
}

#[inline(always)]
fn divisor<T: Default + PartialEq>(b: T, cause: Cause, site: Site) -> T {
    if b == T::default() {
        fail(cause, 0, 0, site);
    }
    b
}

macro_rules! integers {
    ($($kind:ident $unsigned:ident)*) => {$(
        width!($kind, $unsigned);

        impl Number for $kind {
            define! {
                add(a, b) = a.wrapping_add(b);
                sub(a, b) = a.wrapping_sub(b);
                mul(a, b) = a.wrapping_mul(b);
                div(a, b, site: Site) = a.wrapping_div(divisor(b, Cause::Divide, site));
                rem(a, b, site: Site) = a.wrapping_rem(divisor(b, Cause::Remainder, site));
                div_euclid(a, b, site: Site) =
                    a.wrapping_div_euclid(divisor(b, Cause::Divide, site));
                rem_euclid(a, b, site: Site) =
                    a.wrapping_rem_euclid(divisor(b, Cause::Remainder, site));
                min(a, b) = if b < a { b } else { a };
                max(a, b) = if b > a { b } else { a };
            }
        }

        impl Integer for $kind {
            define! {
                count(a) -> u32 = a as u32;
                pow(a, n: u32) = a.wrapping_pow(n);
                wrapping_div(a, b, site: Site) = div(a, b, site);
                wrapping_rem(a, b, site: Site) = rem(a, b, site);
                wrapping_abs(a) = a.abs_diff(0) as Self;
                distance(a, b) -> u64 = a.abs_diff(b) as u64;
            }
            forward! {
                wrapping_add(a, b), wrapping_sub(a, b), wrapping_mul(a, b), wrapping_neg(a),
                wrapping_pow(a, n: u32), wrapping_shl(a, n: u32), wrapping_shr(a, n: u32),
                saturating_add(a, b), saturating_sub(a, b), saturating_mul(a, b),
                rotate_left(a, n: u32), rotate_right(a, n: u32), swap_bytes(a), reverse_bits(a),
                count_ones(a) -> u32, count_zeros(a) -> u32,
                leading_zeros(a) -> u32, trailing_zeros(a) -> u32,
            }
        }
    )*};
}
integers!(u8 u8 u16 u16 u32 u32 u64 u64 usize usize i8 u8 i16 u16 i32 u32 i64 u64 isize usize);

macro_rules! signed {
    ($($kind:ty)*) => {$(
        impl Signed for $kind {
            define! {
                neg(a) = a.wrapping_neg();
                abs(a) = a.wrapping_abs();
                signum(a) = a.signum();
            }
        }
    )*};
}
signed!(i8 i16 i32 i64 isize);

macro_rules! floats {
    ($($kind:ident $unsigned:ident)*) => {$(
        width!($kind, $unsigned);

        impl Primitive for $kind {}

        impl Number for $kind {
            define! {
                add(a, b) = a + b;
                sub(a, b) = a - b;
                mul(a, b) = a * b;
                div(a, b, _site: Site) = a / b;
                rem(a, b, _site: Site) = a % b;
                div_euclid(a, b, _site: Site) = a.div_euclid(b);
                rem_euclid(a, b, _site: Site) = a.rem_euclid(b);
                // Rust leaves open which of two zeros wins. Here it is the first, on both sides.
                min(a, b) = if b < a || a.is_nan() { b } else { a };
                max(a, b) = if b > a || a.is_nan() { b } else { a };
            }
        }

        impl Signed for $kind {
            define! { neg(a) = -a; }
            forward! { abs(a), signum(a) }
        }

        impl Float for $kind {
            forward! {
                sqrt(a), cbrt(a), floor(a), ceil(a), round(a), round_ties_even(a), trunc(a),
                fract(a), recip(a), exp(a), exp2(a), exp_m1(a), ln(a), ln_1p(a), log2(a), log10(a),
                sin(a), cos(a), tan(a), asin(a), acos(a), atan(a), sinh(a), cosh(a), tanh(a),
                to_degrees(a), to_radians(a), powf(a, b), log(a, b),
                atan2(a, b), hypot(a, b), copysign(a, b), is_nan(a) -> bool, is_finite(a) -> bool,
                is_infinite(a) -> bool, is_sign_negative(a) -> bool, is_sign_positive(a) -> bool,
                sin_cos(a) -> (Self, Self), mul_add(a, b, c),
            }
            define! {
                encode(a) -> u64 = a.to_bits() as u64;
                decode(bits: u64) = Self::from_bits(bits as $unsigned);
                // The standard library's inverse hyperbolic functions overflow early or lose
                // digits, and would be far from the device's.
                asinh(a) = match a.abs() {
                    large @ 1e9.. => (large.ln() + std::$kind::consts::LN_2).copysign(a),
                    _ => a.asinh(),
                };
                acosh(a) = match (a, a - 1.0) {
                    (1e9.., _) => a.ln() + std::$kind::consts::LN_2,
                    (1.0.., over) => (over + (over * (over + 2.0)).sqrt()).ln_1p(),
                    _ => Self::NAN,
                };
                atanh(a) = (0.5 * (2.0 * a.abs() / (1.0 - a.abs())).ln_1p()).copysign(a);
                // Rust leaves the order of the multiplications open, so it is spelled out.
                powi(a, n: i32) = {
                    let (mut base, mut left, mut product) = (a, n.unsigned_abs(), 1.0);
                    while left != 0 {
                        if left & 1 == 1 {
                            product *= base;
                        }
                        base *= base;
                        left >>= 1;
                    }
                    if n < 0 { 1.0 / product } else { product }
                };
            }
        }
    )*};
}
floats!(f32 u32 f64 u64);
