//! Control flow, names and inference in kernels, against the same text compiled as plain Rust.

#![allow(clippy::all, unused_assignments, reason = "these are the corners of the language")]

use imbrex::gpu::kernel;

use crate::language::{agree, nvrtc_accepts, pairs, random, same};

/// Defines each function as a helper in `device`, and untouched in `plain`. None may overflow.
macro_rules! twice {
    ($($function:item)+) => {
        mod device { $(#[imbrex::gpu::helper] $function)+ }
        mod plain { $($function)+ }
    };
}

twice! {
    fn note(log: &mut u64, digit: u64) -> u64 {
        *log = log.wrapping_mul(10).wrapping_add(digit);
        digit
    }

    fn weigh(a: u64, b: u64, c: u64) -> u64 {
        a * 100 + b * 10 + c
    }

    pub(super) fn order_of_calls(a: u64, _b: u64) -> u64 {
        let mut log = 0;
        let sum = note(&mut log, 1) + note(&mut log, 2) * note(&mut log, 3);
        let weight = weigh(note(&mut log, 4), note(&mut log, 5), note(&mut log, 6));
        let mut cells = [note(&mut log, 7), note(&mut log, 8), a % 5];
        cells[note(&mut log, 1) as usize] = note(&mut log, 9);
        cells[note(&mut log, 2) as usize] += note(&mut log, 3);
        let least = note(&mut log, 5).min(note(&mut log, 4));
        log ^ (sum + weight + least + weigh(cells[0], cells[1], cells[2])) << 52
    }

    pub(super) fn order_of_reads(a: u64, b: u64) -> u64 {
        let mut x = a % 100;
        let first = x + { x += 7; x } * x;
        let second = weigh(x, note(&mut x, 3), x);
        x += { x = b % 100; 5 };
        let third = x + note(&mut x, 1) + x;
        let mut cells = [1, 2, 3];
        let mut at = 0;
        cells[at] = { at = 2; 9 };
        let fourth = cells[at] + { cells[2] = 50; cells[0] };
        first + (second << 16) + (third << 36) + (fourth << 50)
    }

    pub(super) fn short_circuits(a: u64, b: u64) -> u64 {
        let (p, q) = (a % 2 == 0, b % 2 == 0);
        let mut log = 0;
        let both = p && note(&mut log, 1) > 0;
        let either = q || { note(&mut log, 2); p };
        let eager = p & (note(&mut log, 3) > 0) | q ^ (note(&mut log, 4) > 0);
        let guarded = b % 4 != 0 && a % (b % 4) == 0;
        let cells = [5, 6];
        let at = (a % 4) as usize;
        let inside = at >= 2 || cells[at] == 6;
        if p && if q { note(&mut log, 5) > 0 } else { false } {
            note(&mut log, 6);
        } else if { note(&mut log, 7); q } {
            note(&mut log, 8);
        }
        while note(&mut log, 9) > 0 && log < 1_000_000 {}
        log << 8 | both as u64 | (either as u64) << 1 | (eager as u64) << 2
            | (guarded as u64) << 3 | (inside as u64) << 4 | (!p as u64) << 5 | ((p < q) as u64) << 6
    }

    pub(super) fn shadows(a: u64, b: u64) -> u64 {
        let a = a % 1000;
        let a = a + 1;
        let b = { let a = a * 2; let b = b % 7 + a; b + a };
        let (a, b) = (b, a);
        let mut sum = 0;
        for a in a..a + 3 {
            let a = a as f32 * 0.5;
            sum += a as u64;
        }
        let weigh = weigh(a, b, 1);
        let later;
        if a % 2 == 0 { later = 3 } else { let later_ = 4; later = later_ }
        sum + weigh * later
    }

    #[allow(non_snake_case)]
    pub(super) fn names(new: u64, class: u64) -> u64 {
        let (int, float, double, long) = (new % 9, class % 9, 2, 3);
        let [this, template, operator, default, auto] = [int + 1, float + 2, 3, 4, 5];
        let [threadIdx, blockIdx, NULL, errno, linux, and, asm] = [6, 7, 8, 9, 10, 11, 12];
        let ([r#struct, größe, min, _t1, __x], sqrt) = ([13, 14, 15, 17, 18], 16.0_f32);
        this * template + operator * default + auto * double + long + threadIdx * blockIdx + NULL
            + errno + linux + and + asm + r#struct + größe + int.min(min)
            + sqrt.sqrt() as u64 + _t1 + __x
    }

    pub(super) fn loops(a: u64, b: u64) -> u64 {
        let (a, b) = (a % 7, b % 7);
        let mut sum = 0;
        'rows: for row in 0..6 {
            if row == a { continue; }
            let mut col = 0;
            'cols: while col < 6 {
                col += 1;
                for deep in 0..3 {
                    if col == b { continue 'rows; }
                    if deep + col == a { continue 'cols; }
                    if row * col > 12 + a { break 'rows; }
                    if deep > row { break; }
                    sum += row * 100 + col * 10 + deep;
                }
                sum += 1;
            }
            sum += 10_000;
        }
        let mut end = b;
        for mut at in 0..end {
            end += 1;
            at += 2;
            sum += at;
        }
        let found = 'search: loop {
            loop {
                end += 1;
                if end % 5 == 0 { break 'search end; }
                if end % 3 == 0 { break; }
            }
            sum += 7;
        };
        sum * 100 + found
    }

    pub(super) fn ranges(a: u64, b: u64) -> u64 {
        let mut log = 0_u64;
        for n in (a as u8 | 0xf0)..=u8::MAX { note(&mut log, n as u64); }
        for n in i32::MAX - (b % 3) as i32..=i32::MAX {
            if n % 2 == 1 { continue; }
            note(&mut log, n as u64);
        }
        for n in u64::MAX - 1..=u64::MAX { note(&mut log, n); }
        for n in a % 4..=b % 4 { note(&mut log, n); }
        for n in (0..a % 4).rev() { note(&mut log, n); }
        for n in (i8::MIN..=i8::MIN + (b % 3) as i8).rev() { note(&mut log, n as u64); }
        for n in (a as u8..255).step_by(100) { note(&mut log, n as u64); }
        for n in (-128..=b as i8).step_by(200) { note(&mut log, n as u64); }
        for _ in -2..1 { note(&mut log, 1); }
        log
    }

    pub(super) fn adapters(a: u64, b: u64) -> u64 {
        let (a, b, mut log) = (a as usize % 7, b as usize % 4, 0);
        let mut cells = [1, 2, 3, 4, 5];
        for (at, cell) in cells.iter_mut().enumerate().skip(b).rev() { *cell += at as u64; }
        for (&cell, at) in cells.iter().zip(2..a).rev() { note(&mut log, cell * at as u64); }
        for at in (0..a).step_by(b + 1).rev().take(3) { note(&mut log, at as u64); }
        for (at, cell) in cells.into_iter().rev().take(a).enumerate().step_by(2) {
            cells[at] = 0;
            note(&mut log, cell);
        }
        for n in (0..=u64::MAX).skip(a).take(b) { note(&mut log, n); }
        for n in (i64::MIN..=i64::MAX).rev().step_by(1 << 62) { note(&mut log, n as u64 >> 60); }
        cells[..b].fill(9);
        cells.swap(b, 4);
        cells[1..3].copy_from_slice(&[a as u64, 8]);
        let last = cells.len() - 1;
        (cells[0], cells[last]) = (cells[last], cells[0]);
        cells[cells[2] as usize % 5] += 1;
        let mut rows = [[1, 0], [b % 2, 1]];
        rows[rows[0][0]][rows[1][0]] = 7;
        rows[0][rows[0][1]] += 2;
        note(&mut log, (rows[0][0] * 100 + rows[1][0] * 10 + rows[1][1]) as u64);
        for cell in &cells { note(&mut log, *cell); }
        log
    }

    fn larger<'a>(a: &'a mut u64, b: &'a mut u64) -> &'a mut u64 {
        if *a > *b { a } else { b }
    }

    fn table(short: bool) -> &'static [u64] {
        const SHORT: [u64; 2] = [3, 4];
        const LONG: [u64; 3] = [5, 6, 7];
        if short {
            return &SHORT;
        }
        &LONG
    }

    fn limit(low: bool) -> &'static u64 {
        const LOW: u64 = 11;
        const HIGH: u64 = 99;
        if low { &LOW } else { &HIGH }
    }

    pub(super) fn references(a: u64, b: u64) -> u64 {
        let (mut x, mut y, mut log) = (a % 9, b % 9, 0);
        *larger(&mut x, &mut y) += 1;
        let mut pair = (x, [y, 2]);
        let (first, [second, _]) = &mut pair;
        *first += *second;
        let mut chosen = first;
        if a > b { chosen = second; }
        *chosen *= 3;
        let (one, other) = (table(a % 2 == 0), table(b % 2 == 0));
        let (low, high) = (limit(true), limit(false));
        for digit in [pair.0, pair.1[0], one[1], other.len() as u64, *low, high + 1] {
            note(&mut log, digit);
        }
        'block: {
            if a % 3 == 0 { break 'block log; }
            match (a % 2, b % 2 == 0) {
                (0, true) | (1, false) => log + 1,
                (n @ 1.., _) => log + n * 2,
                _ => 0,
            }
        }
    }

    pub(super) fn matches(a: u64, b: u64) -> u64 {
        let mut sum = match a as i8 {
            i8::MIN => 1,
            -127..=-2 => 2,
            -1 | 1 => 3,
            0 if b % 2 == 0 => 4,
            n if n % 2 == 0 => n as u64 + 10,
            _ => 5,
        };
        for at in 0..6 {
            match (b % 8 + at) % 8 {
                0 => continue,
                7 => break,
                2..4 => sum += 1000,
                6 if a == 7 => return 77,
                other => { sum += other * 10_000; }
            }
            sum += 200;
        }
        sum + match a > b { true => 1 << 40, false => 1 << 41 }
    }

    pub(super) fn inference(a: u64, b: u64) -> u64 {
        let mut single = 0.0;
        for _ in 0..10 { single += 0.1; }
        let copy = single;
        single *= (a % 9) as f32;
        let mut double = 0.0;
        for _ in 0..10 { double += 0.1; }
        let wide = 1 << 40;
        let narrow = 200;
        let flipped = !narrow;
        let mut cells = [0.1; 2];
        cells[1] += (b % 3) as f32;
        let default = 7;
        (single + cells[0] * cells[1]).to_bits() as u64
            ^ (copy > 1.0) as u64 ^ ((double < 1.0) as u64) << 1 ^ (wide | a % 2)
            ^ ((flipped as u64) << 44) ^ ((narrow & b as u8) as u64) << 52
            ^ ((default << 29) as u64) ^ (3_000_000_000 as u64) ^ (-7 / 2 + -7 % 2) as u64
    }
}

/// The macro's `t` and its caller's are two variables.
macro_rules! hygienic {
    ($given:ident) => {
        #[imbrex::gpu::helper]
        fn hygienic($given: u64) -> u64 {
            let t = 100;
            t + $given
        }
    };
}
hygienic!(t);

#[kernel]
fn flow(i: usize, pairs: &[[u64; 2]], #[write_only] out: &mut [u64]) {
    let (a, b) = (pairs[i][0], pairs[i][1]);
    out[0] = device::order_of_calls(a, b);
    out[1] = device::order_of_reads(a, b);
    out[2] = device::short_circuits(a, b);
    out[3] = device::shadows(a, b);
    out[4] = device::names(a, b);
    out[5] = device::loops(a, b);
    out[6] = device::ranges(a, b);
    out[7] = device::matches(a, b);
    out[8] = device::inference(a, b);
    out[9] = device::adapters(a, b);
    out[10] = device::references(a, b);
    out[11] = hygienic(b);
    if a % 2 == 0 {
        return;
    }
    out[12] = 1;
}

#[test]
fn control_flow_names_and_inference_are_rusts() {
    let inputs = pairs(&[0, 1, 2, 3, 4, 5, 6, 7, 127, 128, 129, 255], random(5));
    let functions = [
        plain::order_of_calls,
        plain::order_of_reads,
        plain::short_circuits,
        plain::shadows,
        plain::names,
        plain::loops,
        plain::ranges,
        plain::matches,
        plain::inference,
        plain::adapters,
        plain::references,
        |_, b: u64| b.wrapping_add(100),
        |a, _| a % 2,
    ];
    let expected = Vec::from_iter(inputs.iter().flat_map(|&[a, b]| functions.map(|f| f(a, b))));
    agree(inputs, &expected, |inputs, out| flow(inputs.len(), inputs, out), same);
    nvrtc_accepts::<flow>();
}
