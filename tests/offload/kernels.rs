//! The few kernels that the queue's tests share, and what each should give.

use imbrex::gpu::{Module, kernel};

/// Its result depends on the order of calls, and on each having run once.
#[kernel]
pub(crate) fn mix(i: usize, input: &[u32], by: u32, out: &mut u32) {
    *out = *out * 3 + input[i] + by;
}

pub(crate) fn mixed(input: &[u32], by: u32, out: &[u32]) -> Vec<u32> {
    let each =
        |(out, input): (&u32, &u32)| out.wrapping_mul(3).wrapping_add(*input).wrapping_add(by);
    out.iter().zip(input).map(each).collect()
}

/// Copies from `table`, starting at `from`, if its output starts as zero.
#[kernel]
pub(crate) fn look(i: usize, table: &[u32], from: usize, #[write_only] out: &mut u32) {
    *out += table[from + i];
}

#[kernel]
pub(crate) fn paint([row, col]: [usize; 2], by: u32, out: &mut u32) {
    *out = *out * 5 + by + (row * 1000 + col) as u32;
}

/// What `paint` does to a region of `cells`.
pub(crate) fn repaint(cells: &mut [u32], [start, rows, len, pitch]: [usize; 4], by: u32) {
    for (row, col) in (0..rows).flat_map(|row| (0..len).map(move |col| (row, col))) {
        let cell = &mut cells[start + row * pitch + col];
        *cell = cell.wrapping_mul(5).wrapping_add(by).wrapping_add((row * 1000 + col) as u32);
    }
}

/// Numbers each run, and leaves the rest of it zero.
#[kernel]
pub(crate) fn number(i: usize, #[write_only] run: &mut [u32]) {
    run[0] = i as u32 + 1;
}

/// Hand-written code: `mix` does what the kernel of that name does, and `trap` fails the device.
pub(crate) fn own_code() -> Module {
    Module::cuda(
        r#"
        extern "C" __global__ void mix(const unsigned* input, unsigned by, unsigned* out, unsigned n) {
            unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
            if (i < n) out[i] = out[i] * 3 + input[i] + by;
        }
        extern "C" __global__ void trap() { __trap(); }
        "#,
    )
}

/// Values that differ from place to place and from seed to seed.
pub(crate) fn pattern(len: usize, seed: usize) -> Vec<u32> {
    let first = (seed as u32).wrapping_mul(0x9e37_79b9) >> 1;
    (first..first + len as u32).collect()
}

/// Like `assert_eq!`, but it names only the first difference.
#[track_caller]
pub(crate) fn assert_same(got: &[u32], expected: &[u32]) {
    assert_eq!(got.len(), expected.len());
    if got != expected {
        let at = (0..got.len()).find(|&at| got[at] != expected[at]).unwrap();
        panic!("element {at} of {} is {:#x}, not {:#x}", got.len(), got[at], expected[at]);
    }
}
