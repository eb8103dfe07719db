//! Structs, arrays, slices, regions and faults in kernels.

use imbrex::gpu::{ErrorKind, Plain, Region, helper, kernel};

use crate::language::{agree, nvrtc_accepts, on_each_side, random, same};

mod space {
    use imbrex::gpu::{Plain, helper};

    pub(super) const AXES: usize = 3;
    pub(super) const WEIGHTS: [f32; AXES] = [0.1, -2.5, 1e-3];

    #[derive(Clone, Copy, Debug, Plain)]
    #[repr(C)]
    pub(super) struct Point {
        pub(super) at: [f32; AXES],
        pub(super) class: u16,
        pub(super) new: [i8; 2],
    }

    #[helper]
    pub(super) fn weigh(point: &Point) -> f32 {
        let mut sum = 0.0;
        for axis in 0..AXES {
            sum += point.at[axis] * WEIGHTS[axis];
        }
        sum
    }

    #[helper]
    pub(super) fn total(values: &[f32]) -> f32 {
        let mut sum = 0.0;
        for at in 0..values.len() {
            sum += values[at];
        }
        sum
    }
}
use space::{AXES, Point, weigh as weight};

#[derive(Clone, Copy, Debug, Plain)]
#[repr(C)]
struct Body {
    id: u64,
    point: Point,
    grid: [[i16; 2]; 2],
}

const SPIN: Point = Point { at: [1.0, 2.0, 3.0], class: 9, new: [-1, 1] };

/// It shares its name with a helper of another module.
#[helper]
fn total(a: f32, b: f32) -> f32 {
    a - b
}

#[helper]
fn nudge(mut copy: Point, point: &mut Point, count: &mut u16) -> Point {
    copy.class += 1000;
    point.at[1] = -point.at[1];
    *count += 1;
    copy
}

#[kernel]
fn bodies(
    i: usize,
    flip: bool,
    all: &[Body],
    tiny: i8,
    origin: Point,
    scale: [f64; 2],
    #[write_only] out: &mut [Body],
) {
    let mut body = all[i];
    let before = body;
    let mut count = 0;
    let copy = nudge(body.point, &mut body.point, &mut count);
    let row = body.grid[0];
    body.grid[0] = body.grid[1];
    body.grid[1] = row;
    body.grid[i % 2][1] += tiny as i16;
    out[0] = body;
    let near = &all[i / 4 * 4..][..4];
    let last = &near[1..=3][2];
    let sums = [
        weight(&copy) + weight(&origin),
        total(space::total(&last.point.at), space::total(&before.point.at[1..AXES])),
        (scale[0] * scale[1]) as f32 + SPIN.at[i % AXES],
    ];
    let class = copy.class + count + (near.len() + out.len()) as u16;
    let point = Point { new: [origin.new[1]; 2], class, at: sums };
    out[1] = Body { point, id: if flip { !last.id } else { last.id }, ..before };
    out[2].id += 5;
    out[2].point.new[1] -= tiny;
}

#[test]
fn structs_arrays_and_slices_keep_rusts_layout_and_copy_by_value() {
    const ORIGIN: Point = Point { at: [0.5, 7.0, -3.0], class: 1, new: [2, -3] };
    let inputs = Vec::from_iter(random(6).map(|id| {
        let at = [0, 20, 40].map(|shift| f32::from((id >> shift) as i16) / 7.0);
        let point = Point { at, class: (id >> 9) as u16, new: [id as i8, 4] };
        Body { id, point, grid: [[1, i16::MIN], [id as i16, 4]] }
    }));
    let expected = inputs.iter().enumerate().flat_map(|(i, &before)| {
        let weigh = |[x, y, z]: [f32; 3]| x * 0.1 + y * -2.5 + z * 1e-3;
        let ([x, y, z], last) = (before.point.at, inputs[i | 3]);
        let mut run = [before, before, bytemuck::Zeroable::zeroed()];
        run[0].point.at[1] = -y;
        run[0].grid.reverse();
        run[0].grid[i % 2][1] = run[0].grid[i % 2][1].wrapping_sub(100);
        let sum: f32 = last.point.at.iter().sum();
        let at = [weigh([x, y, z]) + weigh(ORIGIN.at), sum - (y + z), 7.0 + (i % 3) as f32];
        run[1].point = Point { at, class: before.point.class.wrapping_add(1008), new: [-3, -3] };
        (run[1].id, run[2].id, run[2].point.new) = (!last.id, 5, [0, 100]);
        run
    });
    let expected = Vec::from_iter(expected);
    agree(
        inputs,
        &expected,
        |all, out| bodies(all.len(), true, all, -100, ORIGIN, [1.5, 4.0], out),
        same,
    );
    nvrtc_accepts::<bodies>();
}

#[kernel]
fn mark([row, col]: [usize; 2], cell: &mut u32) {
    *cell = *cell * 1_000_000 + (row * 1000 + col) as u32;
}

#[test]
fn a_grid_updates_its_region_and_nothing_else() {
    // The start, rows, columns and pitch. The last has more rows than a CUDA grid has blocks.
    let shapes =
        [[303, 5, 299, 301], [1, 300, 1, 3], [7, 1, 1, 1], [0, 0, 4, 4], [0, 70_000, 1, 1]];
    let before = Vec::from_iter(0..70_001_u32);
    let sides = on_each_side(shapes.into(), before.clone(), |&[start, rows, cols, pitch], out| {
        mark([rows, cols], out.region(Region::rows(start, rows, cols, pitch)))
    });
    for (side, outcomes) in sides {
        for (shape @ [start, rows, cols, pitch], outcome) in shapes.into_iter().zip(outcomes) {
            let mut expected = before.clone();
            for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
                let cell = &mut expected[start + row * pitch + col];
                *cell = cell.wrapping_mul(1_000_000).wrapping_add((row * 1000 + col) as u32);
            }
            assert!(outcome.unwrap() == expected, "{side}: {shape:?}");
        }
    }
    nvrtc_accepts::<mark>();
}

#[helper]
fn pick(values: &[i32], at: usize) -> i32 {
    values[at]
}

/// Only item 37 is given `n`; the others take 1, which is always good.
#[kernel]
fn risky(i: usize, case: u8, n: usize, values: &[i32], out: &mut [i32]) {
    let n = if i == 37 { n } else { 1 };
    let mut local = [1, 2, 3];
    out[0] = match case {
        0 => values[n],
        1 => pick(&values[1..], n),
        2 => local[n],
        3 => values[n - 1],
        4 => values[n..].len() as i32,
        5 => values[n..2].len() as i32,
        6 => values[..=n].len() as i32,
        7 => 7 / n as i32,
        8 => (7 % n as u8) as i32,
        9 => 7_i32.rem_euclid(n as i32),
        10 => values[n + 3 - 4 * n] + 1 / n as i32,
        11 => {
            let _unused = values[n];
            0
        }
        12 => {
            out[n] = 1;
            0
        }
        13 => {
            local[n + 9 - 9 * n] = values[n + 7 - 7 * n];
            0
        }
        _ => {
            local[0] /= n as i32;
            local[0]
        }
    };
}

#[test]
fn a_fault_is_the_same_error_on_every_side_and_the_next_call_runs() {
    let faults = [
        (0, 4, "index 4 is out of bounds for length 4"),
        (0, 1 << 32, "index 4294967296 is out of bounds for length 4"),
        (1, 3, "index 3 is out of bounds for length 3"),
        (2, 3, "index 3 is out of bounds for length 3"),
        (3, 0, "index 18446744073709551615 is out of bounds"),
        (4, 5, "5"),
        (5, 3, "3"),
        (6, 4, "length 4"),
        (6, usize::MAX, "length 4"),
        (7, 0, "by zero"),
        (8, 256, "by zero"),
        (9, 0, "by zero"),
        (10, 0, "by zero"),
        (10, 1 << 32, "out of bounds"),
        (11, 9, "index 9 is out of bounds for length 4"),
        (12, 2, "index 2 is out of bounds for length 2"),
        (13, 0, "index 7 is out of bounds for length 4"),
        (14, 0, "by zero"),
    ];
    let cases = faults.iter().map(|&(case, n, _)| (case, n)).chain([(4, 4)]).collect();
    let sides = on_each_side(cases, vec![-1; 200], |&(case, n), out| {
        risky(100, case, n, &[5, 6, 7, 8], out)
    });
    for (side, outcomes) in &sides {
        for ((fault, outcome), on_host) in faults.iter().zip(outcomes).zip(&sides[0].1) {
            let Err(error) = outcome else { panic!("{side}: {fault:?} gave no error") };
            let text = error.to_string();
            assert_eq!(error.kind(), ErrorKind::Kernel, "{side}: {text}");
            assert!(text.contains(fault.2) && text.contains(file!()), "{side}: {fault:?}: {text}");
            assert_eq!(text, on_host.as_ref().unwrap_err().to_string(), "{side}: {fault:?}");
        }
        assert_eq!(outcomes[faults.len()].as_ref().unwrap()[72..76], [3, -1, 0, -1], "{side}");
    }
    nvrtc_accepts::<risky>();
}
