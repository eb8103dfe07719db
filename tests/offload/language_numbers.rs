//! Arithmetic and casts in kernels, against Rust's own wrapping operations and casts.

use std::hint::black_box;

use imbrex::gpu::{helper, kernel};

use crate::language::{agree, nvrtc_accepts, pairs, random, same};

/// Bit patterns at which some integer type, or its rounding to a float, has an edge.
fn integer_edges() -> Vec<u64> {
    let powers = [7, 8, 15, 16, 31, 32, 63].map(|bit| 1_u64 << bit);
    let near = powers.into_iter().flat_map(|power| [power - 1, power, power.wrapping_neg()]);
    let odd =
        [0, 1, 2, 7, 31, 32, 33, 64, 65, (1 << 24) + 1, (1 << 53) + 1, (1 << 60) + (1 << 36) + 1];
    near.chain(odd).chain([-1_i64, -2, -7].map(|n| n as u64)).collect()
}

/// Defines a helper that applies every operation to one type, and its twin in plain Rust.
macro_rules! integers {
    ($($module:ident: $t:ty),+) => {$(
        mod $module {
            #[imbrex::gpu::helper]
            pub(super) fn apply(a: u64, b: u64, out: &mut [u64]) {
                let (x, y) = (a as $t, b as $t);
                let divisor = if y == 0 { 3 } else { y };
                let mut z = x;
                z += y;
                z *= y;
                z -= 100;
                z <<= b;
                z ^= x;
                z /= divisor;
                z |= 2;
                z >>= y;
                z %= divisor;
                let results = [
                    x + y, x - y, x * y, x / divisor, x % divisor, x << y, x >> y, x << b,
                    x >> (b as i8), x & y | !x ^ y, z, (x + y) / 2, (x * y) >> 3, !x >> 1,
                    (x << 1) >> 1, x.pow(b as u32), x.min(y), x.max(y), x.clamp(3, 100),
                    x.rem_euclid(divisor), x.div_euclid(divisor), x.wrapping_mul(y),
                    x.saturating_add(y), x.saturating_sub(y), x.rotate_left(b as u32),
                    x.rotate_right(b as u32), x.count_ones() as $t, x.leading_zeros() as $t,
                    x.trailing_zeros() as $t, (x < y) as $t, (x + 1 > x) as $t, <$t>::MAX - x,
                    x.saturating_mul(y), x.swap_bytes(), x.reverse_bits(), x.count_zeros() as $t,
                ];
                for at in 0..results.len() {
                    out[at] = results[at] as u64;
                }
                out[36] = x.abs_diff(y) as u64;
            }

            pub(super) fn expect(a: u64, b: u64) -> Vec<u64> {
                let (x, y, count) = (a as $t, b as $t, b as u32);
                let divisor = if y == 0 { 3 } else { y };
                let z = x.wrapping_add(y).wrapping_mul(y).wrapping_sub(100).wrapping_shl(count);
                let z = ((z ^ x).wrapping_div(divisor) | 2).wrapping_shr(count);
                let (left, right) = (x.wrapping_shl(count), x.wrapping_shr(count));
                let results = [
                    x.wrapping_add(y), x.wrapping_sub(y), x.wrapping_mul(y),
                    x.wrapping_div(divisor), x.wrapping_rem(divisor), left, right, left, right,
                    (x & y) | (!x ^ y), z.wrapping_rem(divisor), x.wrapping_add(y) / 2,
                    x.wrapping_mul(y) >> 3, !x >> 1, (x << 1) >> 1, x.wrapping_pow(count),
                    x.min(y), x.max(y), x.clamp(3, 100), x.wrapping_rem_euclid(divisor),
                    x.wrapping_div_euclid(divisor), x.wrapping_mul(y), x.saturating_add(y),
                    x.saturating_sub(y), x.rotate_left(count), x.rotate_right(count),
                    x.count_ones() as $t, x.leading_zeros() as $t, x.trailing_zeros() as $t,
                    (x < y).into(), (x != <$t>::MAX).into(), <$t>::MAX.wrapping_sub(x),
                    x.saturating_mul(y), x.swap_bytes(), x.reverse_bits(), x.count_zeros() as $t,
                ];
                results.into_iter().map(|n| n as u64).chain([x.abs_diff(y) as u64]).collect()
            }
        }
    )+};
}
integers!(of_i8: i8, of_i16: i16, of_i32: i32, of_i64: i64, of_isize: isize);
integers!(of_u8: u8, of_u16: u16, of_u32: u32, of_u64: u64, of_usize: usize);

const EACH: usize = 37;

#[kernel]
fn integers(i: usize, pairs: &[[u64; 2]], #[write_only] out: &mut [u64]) {
    let (a, b) = (pairs[i][0], pairs[i][1]);
    of_i8::apply(a, b, &mut out[..EACH]);
    of_i16::apply(a, b, &mut out[EACH..]);
    of_i32::apply(a, b, &mut out[2 * EACH..]);
    of_i64::apply(a, b, &mut out[3 * EACH..]);
    of_isize::apply(a, b, &mut out[4 * EACH..]);
    of_u8::apply(a, b, &mut out[5 * EACH..]);
    of_u16::apply(a, b, &mut out[6 * EACH..]);
    of_u32::apply(a, b, &mut out[7 * EACH..]);
    of_u64::apply(a, b, &mut out[8 * EACH..]);
    of_usize::apply(a, b, &mut out[9 * EACH..10 * EACH]);
    let signed = [
        -(a as i8) as i64,
        -(a as i32) as i64,
        -(a as i64),
        (a as i16).abs() as i64,
        (a as i32).abs() as i64,
        (a as i64).abs(),
        (a as i8).signum() as i64,
        -9_223_372_036_854_775_808 + a as i64,
        (-2_147_483_648 / (b as i32 | 1)) as i64,
    ];
    for at in 0..9 {
        out[10 * EACH + at] = signed[at] as u64;
    }
}

#[test]
fn integers_of_every_width_wrap_shift_and_divide_as_in_rust() {
    let inputs = pairs(&integer_edges(), random(1));
    let expected = inputs.iter().flat_map(|&[a, b]| {
        let signed = [
            i64::from((a as i8).wrapping_neg()),
            i64::from((a as i32).wrapping_neg()),
            (a as i64).wrapping_neg(),
            i64::from((a as i16).wrapping_abs()),
            i64::from((a as i32).wrapping_abs()),
            (a as i64).wrapping_abs(),
            i64::from((a as i8).signum()),
            i64::MIN.wrapping_add(a as i64),
            i64::from(i32::MIN.wrapping_div(b as i32 | 1)),
        ];
        let types = [
            of_i8::expect,
            of_i16::expect,
            of_i32::expect,
            of_i64::expect,
            of_isize::expect,
            of_u8::expect,
            of_u16::expect,
            of_u32::expect,
            of_u64::expect,
            of_usize::expect,
        ];
        types.into_iter().flat_map(move |expect| expect(a, b)).chain(signed.map(|n| n as u64))
    });
    let expected = Vec::from_iter(expected);
    agree(inputs, &expected, |inputs, out| integers(inputs.len(), inputs, out), same);
    nvrtc_accepts::<integers>();
}

/// Defines a helper that casts one type to every other, and its twin in plain Rust.
macro_rules! casts {
    ($($module:ident: $t:ty),+) => {$(
        mod $module {
            casts!(@one #[imbrex::gpu::helper] apply: $t);
            casts!(@one expect: $t);
        }
    )+};
    (@one $(#[$helper:meta])? $name:ident: $t:ty) => {
        $(#[$helper])?
        pub(super) fn $name(x: $t) -> [u64; 12] {
            let (single, double) = (x as f32, x as f64);
            [
                x as i8 as u64, x as i16 as u64, x as i32 as u64, x as i64 as u64,
                x as isize as u64, x as u8 as u64, x as u16 as u64, x as u32 as u64, x as u64,
                x as usize as u64,
                if single.is_nan() { 1 } else { single.to_bits() as u64 },
                if double.is_nan() { 1 } else { double.to_bits() },
            ]
        }
    };
}
casts!(from_i8: i8, from_i16: i16, from_i32: i32, from_i64: i64, from_f32: f32);
casts!(from_u8: u8, from_u16: u16, from_u32: u32, from_u64: u64, from_f64: f64);

#[kernel]
fn casts(i: usize, bits: &[u64], #[write_only] out: &mut [[u64; 12]]) {
    let n = bits[i];
    out[0] = from_i8::apply(n as i8);
    out[1] = from_i16::apply(n as i16);
    out[2] = from_i32::apply(n as i32);
    out[3] = from_i64::apply(n as i64);
    out[4] = from_u8::apply(n as u8);
    out[5] = from_u16::apply(n as u16);
    out[6] = from_u32::apply(n as u32);
    out[7] = from_u64::apply(n);
    out[8] = from_f32::apply(f32::from_bits(n as u32));
    out[9] = from_f64::apply(f64::from_bits(n));
}

/// Values at which a float's arithmetic, rounding or casts have an edge, of both signs.
fn float_edges() -> Vec<f64> {
    let sizes = [0.0, 5e-324, 1e-45, 1e-39, 0.499_999_999_999_999_94, 0.5, 1.0, 1.5, 2.5, 3.0];
    let large = [8_388_609.0, f32::MAX.into(), 1e39, f64::MAX, f64::INFINITY, f64::NAN];
    sizes.into_iter().chain(large).flat_map(|size| [size, -size]).collect()
}

#[test]
fn casts_saturate_truncate_and_round_as_in_rust() {
    let limits = [7, 8, 15, 16, 31, 32, 63, 64].map(|bit| (1_u128 << bit) as f64);
    let near = limits.into_iter().flat_map(|limit| [limit - 1.0, limit - 0.5, limit, limit + 1.0]);
    let mut inputs = integer_edges();
    for value in near.flat_map(|size| [size, -size]).chain(float_edges()) {
        for bits in [value.to_bits(), (value as f32).to_bits().into()] {
            inputs.extend([bits.wrapping_sub(1), bits, bits + 1]);
        }
    }
    inputs.extend(random(2));
    let expected = inputs.iter().flat_map(|&n| {
        [
            from_i8::expect(n as i8),
            from_i16::expect(n as i16),
            from_i32::expect(n as i32),
            from_i64::expect(n as i64),
            from_u8::expect(n as u8),
            from_u16::expect(n as u16),
            from_u32::expect(n as u32),
            from_u64::expect(n),
            from_f32::expect(f32::from_bits(n as u32)),
            from_f64::expect(f64::from_bits(n)),
        ]
    });
    let expected = Vec::from_iter(expected);
    agree(inputs, &expected, |inputs, out| casts(inputs.len(), inputs, out), same);
    nvrtc_accepts::<casts>();
}

/// How many of a float type's results must match bit for bit, and how many there are.
const EXACT: usize = 36;
const FLOATS: usize = 63;

/// Defines a helper that applies every operation to one type, and its twin in plain Rust.
macro_rules! floats {
    ($(#[$helper:meta])? $name:ident: $t:ident) => {
        $(#[$helper])?
        #[allow(clippy::excessive_precision, reason = "it must be rounded once, to its own type")]
        fn $name(x: $t, y: $t) -> [$t; FLOATS] {
            let mut sum = 0.0;
            sum += x * 0.1;
            sum -= y / 3.0;
            sum *= 1e-3;
            let flags = x.is_nan() as u8
                | (x.is_finite() as u8) << 1
                | (x.is_infinite() as u8) << 2
                | ((x < y) as u8) << 3
                | ((x >= y) as u8) << 4
                | ((x == y) as u8) << 5
                | ((x != y) as u8) << 6;
            // The sign of a NaN, and the order of zeros in `min` and `max`, are open in Rust.
            let sign = if y.is_nan() { 1.0 } else { y };
            // Beyond this, std's inverse hyperbolic functions are too rough to compare with.
            let tame = x.clamp(-1.0, 1.0);
            [
                x + y, x - y, x * y, x / y, x % y, -x, x * y + x, x.mul_add(y, x), x.sqrt(),
                x.abs(), x.floor(), x.ceil(), x.round(), x.trunc(), x.fract(), x.signum(),
                x.recip(), x.min(y) + 0.0, x.max(y) + 0.0, x.clamp(-1.0, 2.0), x.copysign(sign),
                sum, flags as $t, x + 1.0 - 1.0, x - (y - x), x / 10.0, x * std::$t::consts::PI,
                x * $t::EPSILON + $t::MIN_POSITIVE, x.rem_euclid(y), x.round_ties_even(),
                x + 16_777_217.0, x * 1.000_000_059_604_644_775_390_625_000_1,
                x.to_degrees(), x.to_radians(), x.div_euclid(y),
                if x < $t::INFINITY { $t::NEG_INFINITY } else { $t::NAN },
                x.exp_m1(), x.ln_1p(), x.sinh(), x.cosh(), tame.asinh(), (tame + 3.0).acosh(),
                (tame / 2.0).atanh(),
                x.log(y), x.sin_cos().1,
                x.powi(3), x.powi(-2), x.exp(), x.exp2(), x.ln(), x.log2(), x.log10(), x.sin(),
                x.cos(), x.tan(), x.asin(), x.acos(), x.atan(), x.atan2(y), x.tanh(), x.powf(y),
                x.cbrt(), x.hypot(y),
            ]
        }
    };
}
floats!(#[helper] singles: f32);
floats!(#[helper] doubles: f64);
floats!(plain_singles: f32);
floats!(plain_doubles: f64);

#[kernel]
fn floats(i: usize, pairs: &[[f64; 2]], #[write_only] out: &mut [f64]) {
    let (x, y) = (pairs[i][0], pairs[i][1]);
    let (single, double) = (singles(x as f32, y as f32), doubles(x, y));
    for at in 0..FLOATS {
        out[at] = single[at] as f64;
        out[FLOATS + at] = double[at];
    }
}

#[test]
fn floats_give_the_same_bits_and_their_functions_nearly_so() {
    let ordinary = random(3).map(|bits| bits as i64 as f64 / (1_u64 << (56 + bits % 8)) as f64);
    let inputs = pairs(&float_edges(), ordinary.chain(random(4).map(f64::from_bits)));
    let expected = inputs.iter().flat_map(|&[x, y]| {
        let singles = plain_singles(black_box(x as f32), black_box(y as f32));
        singles.map(f64::from).into_iter().chain(plain_doubles(x, y))
    });
    let expected = Vec::from_iter(expected);
    let close = |column: usize, got: &f64, expected: &f64| {
        let apart = match column / FLOATS {
            0 => (*got as f32).to_bits().abs_diff((*expected as f32).to_bits()).into(),
            _ => got.to_bits().abs_diff(expected.to_bits()),
        };
        got.is_nan() && expected.is_nan() || apart <= if column % FLOATS < EXACT { 0 } else { 8 }
    };
    agree(inputs, &expected, |inputs, out| floats(inputs.len(), inputs, out), close);
    nvrtc_accepts::<floats>();
}
