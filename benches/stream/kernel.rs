//! STREAM's kernels, on an array that arrives in pieces, and the check of their results.

use crate::meter::{Curve, Meter};
use imbrex::{Error, Result};
use serde::{Deserialize, Serialize};
use std::hint::black_box;

/// STREAM's scalar.
pub(crate) const SCALAR: f64 = 3.0;

/// What a consumer does with the streamed array `x`, and its own arrays `a` and `b`.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
pub(crate) enum Kernel {
    /// Only take delivery, as ping-pong does
    Deliver,
    /// a = x
    Copy,
    /// a = 3x
    Scale,
    /// a = b + x
    Add,
    /// a = b + 3x
    Triad,
}

impl Kernel {
    pub(crate) const ALL: [Self; 5] =
        [Self::Deliver, Self::Copy, Self::Scale, Self::Add, Self::Triad];

    pub(crate) fn name(self) -> &'static str {
        ["delivery only", "copy", "scale", "add", "triad"][self as usize]
    }
}

/// The array that producers stream. Each value is its own index.
pub(crate) fn source(len: usize) -> Vec<f64> {
    (0..len).map(|index| index as f64).collect()
}

/// A last stage's arrays, and how far through them it is.
pub(crate) struct Sink {
    kernel: Kernel,
    /// What earlier stages have multiplied the values by.
    factor: f64,
    a: Vec<f64>,
    b: Vec<f64>,
    at: usize,
    misplaced: bool,
    meter: Meter,
}

impl Sink {
    pub(crate) fn new(kernel: Kernel, len: usize, relays: usize) -> Self {
        let (a, b) = (vec![-1.0; len], (0..len).map(|index| 0.5 - index as f64 / 4.0).collect());
        let factor = (0..relays).map(|_| SCALAR).product();
        Self { kernel, factor, a, b, at: 0, misplaced: false, meter: Meter::start() }
    }

    /// Takes any number of values.
    pub(crate) fn take_many(&mut self, mut values: &[f64]) {
        while !values.is_empty() {
            let (piece, rest) = values.split_at(values.len().min(self.a.len() - self.at));
            self.take(piece);
            values = rest;
        }
    }

    /// Takes one or more values that do not pass the array's end.
    #[inline(always)]
    pub(crate) fn take(&mut self, x: &[f64]) {
        let (start, end) = (self.at, self.at + x.len());
        self.misplaced |= x[x.len() - 1] != self.factor * f64::from(end as i32 - 1);
        if self.kernel != Kernel::Deliver {
            let cells = self.a[start..end].iter_mut().zip(&self.b[start..end]).zip(x);
            match self.kernel {
                Kernel::Deliver => {}
                Kernel::Copy => cells.for_each(|((a, _), x)| *a = *x),
                Kernel::Scale => cells.for_each(|((a, _), x)| *a = SCALAR * x),
                Kernel::Add => cells.for_each(|((a, b), x)| *a = b + x),
                Kernel::Triad => cells.for_each(|((a, b), x)| *a = b + SCALAR * x),
            }
        }
        self.at = end;
        if end == self.a.len() {
            self.end_pass();
        }
    }

    #[cold]
    fn end_pass(&mut self) {
        self.at = 0;
        self.meter.add(size_of_val(black_box(&self.a[..])));
    }

    /// Checks that every piece came in its place, and all that the last pass computed.
    pub(crate) fn finish(self) -> Result<Curve> {
        let expected = |index: usize| {
            let (x, b) = (self.factor * index as f64, self.b[index]);
            [-1.0, x, SCALAR * x, b + x, b + SCALAR * x][self.kernel as usize]
        };
        let (name, wrong) =
            (self.kernel.name(), (0..self.a.len()).find(|&i| self.a[i] != expected(i)));
        if self.misplaced || self.at != 0 {
            return Err(Error::new(format!("{name}: elements were lost, changed or out of order")));
        }
        let curve = self.meter.finish();
        match wrong {
            Some(index) if curve.total() > 0.0 => {
                Err(Error::new(format!("{name}: the result at {index} is wrong")))
            }
            _ => Ok(curve),
        }
    }
}
