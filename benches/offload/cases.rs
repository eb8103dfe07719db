//! Three kernels with their arguments, and their generated host loops against hand-written ones.

#![allow(unsafe_code)]

use crate::data;
use crate::md::{Group, field, total};
use crate::stencil2d::relax;
use bytemuck::{bytes_of, cast_slice, cast_slice_mut};
use imbrex::gpu::__private::{Definition, Kernel, Piece, Strip};
use imbrex::gpu::kernel;

/// The hand-written `field` in CUDA C counts on this.
const SLABS: usize = 5;

#[kernel]
fn saxpy(i: usize, a: f32, x: &[f32], y: &[f32], #[write_only] sum: &mut f32) {
    *sum = a * x[i] + y[i];
}

pub(crate) enum Argument {
    /// In the low bytes.
    Scalar(u64),
    Input(Vec<f32>),
}

/// One call of a kernel whose only output is its last parameter.
pub(crate) struct Case {
    pub(crate) kernel: &'static Definition,
    pub(crate) extent: [usize; 2],
    pub(crate) arguments: Vec<Argument>,
    by_hand: fn(&Case, &mut [f32]),
}

impl Case {
    pub(crate) fn saxpy(len: usize) -> Self {
        let [x, y] = [0, len].map(|first| Argument::Input(data::values(first, len)));
        let arguments = vec![Argument::Scalar(1.5_f32.to_bits().into()), x, y];
        Self { kernel: saxpy::definition(), extent: [1, len], arguments, by_hand: saxpy_by_hand }
    }

    pub(crate) fn stencil(extent @ [rows, cols]: [usize; 2]) -> Self {
        let old = Argument::Input(data::values(0, (rows + 2) * (cols + 2)));
        let arguments = vec![old, Argument::Scalar(cols as u64 + 2)];
        Self { kernel: relax::definition(), extent, arguments, by_hand: relax_by_hand }
    }

    /// `sources` is a multiple of 40.
    pub(crate) fn forces(targets: usize, sources: usize) -> Self {
        let arguments = vec![
            Argument::Input(data::values(0, 3 * targets)),
            Argument::Input(data::values(3 * targets, 4 * sources)),
            Argument::Scalar((sources / 8 / SLABS) as u64),
        ];
        let extent = [1, SLABS * targets];
        Self { kernel: field::definition(), extent, arguments, by_hand: field_by_hand }
    }

    /// The `f32`s in the output.
    pub(crate) fn output_len(&self) -> usize {
        self.extent[0] * self.extent[1] * self.kernel.params[self.arguments.len()].size / 4
    }

    pub(crate) fn run_generated(&self, output: &mut [f32]) {
        let arguments = self.arguments.iter().zip(self.kernel.params);
        let mut pieces = Vec::from_iter(arguments.map(|(argument, param)| match argument {
            Argument::Scalar(word) => Piece::Read(&bytes_of(word)[..param.size]),
            Argument::Input(values) => Piece::Read(cast_slice(values)),
        }));
        for (row, output) in output.chunks_mut(self.output_len() / self.extent[0]).enumerate() {
            pieces.push(Piece::Write(cast_slice_mut(output)));
            (self.kernel.strip)(Strip { row, cols: 0..self.extent[1], pieces: &mut pieces });
            pieces.pop();
        }
    }

    pub(crate) fn run_by_hand(&self, output: &mut [f32]) {
        (self.by_hand)(self, output);
    }

    fn input(&self, nth: usize) -> &[f32] {
        match &self.arguments[nth] {
            Argument::Input(values) => values,
            Argument::Scalar(_) => unreachable!("argument {nth} is an input"),
        }
    }
}

/// Runs `work` with the vectors that the generated loops get.
fn widest(work: impl FnOnce()) {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        #[target_feature(enable = "avx2")]
        fn avx2(work: impl FnOnce()) {
            work();
        }
        // SAFETY: this processor has AVX2.
        return unsafe { avx2(work) };
    }
    work();
}

fn saxpy_by_hand(case: &Case, sums: &mut [f32]) {
    widest(
        #[inline(always)]
        || {
            for ((sum, x), y) in sums.iter_mut().zip(case.input(1)).zip(case.input(2)) {
                *sum = 1.5 * x + y;
            }
        },
    );
}

fn relax_by_hand(case: &Case, new: &mut [f32]) {
    let (old, cols) = (case.input(0), case.extent[1]);
    widest(
        #[inline(always)]
        || {
            for (row, new) in new.chunks_exact_mut(cols).enumerate() {
                let line =
                    |down: usize, right: usize| &old[(row + down) * (cols + 2) + right..][..cols];
                let (north, south) = (line(0, 1), line(2, 1));
                let (west, centre, east) = (line(1, 0), line(1, 1), line(1, 2));
                for col in 0..cols {
                    let vertical = 0.125 * north[col] + 0.1875 * south[col];
                    let horizontal = 0.0625 * west[col] + 0.25 * east[col];
                    new[col] = 0.375 * centre[col] + (vertical + horizontal);
                }
            }
        },
    );
}

fn field_by_hand(case: &Case, sums: &mut [f32]) {
    let targets: &[[f32; 3]] = cast_slice(case.input(0));
    let sources: &[Group] = cast_slice(case.input(1));
    let sums: &mut [[f32; 3]] = cast_slice_mut(sums);
    widest(
        #[inline(always)]
        || {
            let slabs = sources.chunks(sources.len() / SLABS);
            for (slab, sums) in slabs.zip(sums.chunks_mut(targets.len())) {
                for (at, sum) in targets.iter().zip(sums) {
                    let [mut x, mut y, mut z] = [[0.0_f32; 8]; 3];
                    for group in slab {
                        for lane in 0..8 {
                            let dx = at[0] - group.x[lane];
                            let dy = at[1] - group.y[lane];
                            let dz = at[2] - group.z[lane];
                            let square = dx * dx + dy * dy + dz * dz + 0.01;
                            let strength = group.charge[lane] / (square * square.sqrt());
                            x[lane] += strength * dx;
                            y[lane] += strength * dy;
                            z[lane] += strength * dz;
                        }
                    }
                    *sum = [total(x), total(y), total(z)];
                }
            }
        },
    );
}
