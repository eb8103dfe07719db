//! The solver: each block of rows is an actor, and each step multiplies by the matrix once.
//!
//! The modes differ only in `Block::multiply`. Every decision follows from a reduction, so all
//! blocks take it alike.

use crate::exchange::{Boundaries, Boundary, GATHERED};
use crate::rows::{Cut, Rows, dot};
use crate::system::Part;
use clap::ValueEnum;
use imbrex::{Actor, Buf, Cx, Flow, Handle, Port, Reduce, Result, Site, Step, Sum};
use imbrex_kit::progress::Bar;
use serde::{Deserialize, Serialize};

/// The slot is the block that sent it.
const HALO: Port<Buf<f64>, usize> = Port::new("halo");
const DOT: Reduce<f64, Sum> = Reduce::new("dot");

#[derive(Clone, Copy, PartialEq, ValueEnum, Serialize, Deserialize)]
pub(crate) enum Mode {
    /// Wait for every neighbour, and then multiply
    Blocking,
    /// Multiply the interior rows while the values travel
    Overlapped,
    /// Likewise, but stream the values to an exchange group, which hands each block one input
    Decoupled,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Limits {
    pub(crate) tolerance: f64,
    pub(crate) max_iterations: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Ending {
    Solved,
    Indefinite,
    Overflow,
    Stalled,
    OutOfIterations,
}

pub(crate) struct Block {
    rows: Rows,
    mode: Mode,
    boundaries: Boundaries,
    limits: Limits,
    /// This block's part of the solution, of the residual, of the direction (with its halos), and
    /// of the matrix times the direction.
    x: Vec<f64>,
    r: Vec<f64>,
    p: Vec<f64>,
    q: Vec<f64>,
    /// The squared lengths of the whole right-hand side and of the whole of `r`.
    bb: f64,
    rr: f64,
    /// The true residual is checked when `r` has come down to this.
    aim: f64,
    /// The least relative residual that a check has found.
    best: f64,
    iterations: u64,
    ending: Option<Ending>,
    /// The first block shows how many of the digits that the tolerance asks for are there.
    bar: Option<Bar>,
}

impl Actor for Block {
    type Init = (Part, Cut, Limits, Mode, Boundaries);

    fn new((part, cut, limits, mode, boundaries): Self::Init, site: &Site) -> Result<Self> {
        let block = site.index().key();
        let (rows, len) = (Rows::new(&part.entries(), cut, block), cut.rows_of(block).len());
        Ok(Self {
            x: vec![0.0; len],
            r: vec![1.0; len],
            p: vec![1.0; rows.width],
            q: vec![0.0; len],
            bb: cut.rows.into(),
            rr: cut.rows.into(),
            aim: limits.tolerance.max(f64::EPSILON),
            best: f64::INFINITY,
            iterations: 0,
            ending: None,
            bar: (block == 0).then(|| Bar::new("cg", 100)),
            rows,
            mode,
            boundaries,
            limits,
        })
    }
}

impl Step for Block {
    async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
        let spent = self.iterations >= self.limits.max_iterations;
        self.ending = match spent || self.residual() <= self.aim {
            true => self.check(cx, spent).await?,
            false => self.iterate(cx).await?,
        };
        self.bar.take_if(|_| self.ending.is_some());
        if let Some(bar) = &self.bar {
            bar.set((100.0 * self.residual().log(self.aim)) as u64);
        }
        Ok(if self.ending.is_some() { Flow::Done } else { Flow::Continue })
    }
}

impl Block {
    /// Sets `q` to the matrix times `p`.
    async fn multiply(&mut self, cx: &Cx<Self>) -> Result<()> {
        let Self { ref rows, mode, boundaries, ref mut p, ref mut q, .. } = *self;
        let (me, neighbours) = (cx.index().key(), &rows.neighbours);
        if mode == Mode::Decoupled {
            let out = boundaries.producer(cx)?;
            for neighbour in neighbours {
                let values = neighbour.pick(p);
                out.send(Boundary { step: cx.step(), from: me, to: neighbour.block, values })
                    .await?;
            }
            out.flush();
        } else {
            for neighbour in neighbours {
                cx.send(cx.array().at(neighbour.block), HALO, me, neighbour.pick(p));
            }
        }

        if mode != Mode::Blocking {
            rows.multiply(&rows.interior, p, q, cx.team());
        }
        if mode == Mode::Decoupled && !neighbours.is_empty() {
            for (neighbour, values) in neighbours.iter().zip(cx.recv(GATHERED, ()).await?) {
                p[neighbour.halo.clone()].copy_from_slice(&values);
            }
        } else {
            for neighbour in neighbours {
                p[neighbour.halo.clone()].copy_from_slice(&cx.recv(HALO, neighbour.block).await?);
            }
        }
        if mode == Mode::Blocking {
            rows.multiply(&rows.interior, p, q, cx.team());
        }
        rows.multiply(&rows.boundary, p, q, cx.team());
        Ok(())
    }

    async fn iterate(&mut self, cx: &Cx<Self>) -> Result<Option<Ending>> {
        self.multiply(cx).await?;
        let Self { x, r, p, q, .. } = self;
        let curvature = whole_dot(cx, &p[..q.len()], q).await?;
        if !curvature.is_finite() {
            return Ok(Some(Ending::Overflow));
        } else if curvature <= 0.0 {
            return Ok(Some(Ending::Indefinite));
        }
        let alpha = self.rr / curvature;
        r.iter_mut().zip(&*q).for_each(|(r, q)| *r -= alpha * q);
        let rr = whole_dot(cx, r, r).await?;
        let beta = rr / self.rr;
        for ((x, p), r) in x.iter_mut().zip(p).zip(&*r) {
            *x += alpha * *p;
            *p = r + beta * *p;
        }
        (self.rr, self.iterations) = (rr, self.iterations + 1);
        Ok((!rr.is_finite()).then_some(Ending::Overflow))
    }

    /// Rounding makes `r` drift from the true residual, so this computes it afresh. If that misses
    /// the tolerance, the search starts again from `x`, for as long as doing so helps.
    async fn check(&mut self, cx: &Cx<Self>, spent: bool) -> Result<Option<Ending>> {
        let len = self.x.len();
        self.p[..len].copy_from_slice(&self.x);
        self.multiply(cx).await?;
        self.r.iter_mut().zip(&self.q).for_each(|(r, q)| *r = 1.0 - q);
        self.rr = whole_dot(cx, &self.r, &self.r).await?;
        Ok(match self.residual() {
            residual if !residual.is_finite() => Some(Ending::Overflow),
            residual if residual <= self.limits.tolerance => Some(Ending::Solved),
            _ if spent => Some(Ending::OutOfIterations),
            residual if residual >= self.best => Some(Ending::Stalled),
            residual => {
                self.p[..len].copy_from_slice(&self.r);
                (self.best, self.aim) = (residual, self.aim.min(residual) / 2.0);
                None
            }
        })
    }

    fn residual(&self) -> f64 {
        (self.rr / self.bb).sqrt()
    }
}

/// The dot product of two whole vectors, of which `a` and `b` are this block's parts.
async fn whole_dot(cx: &Cx<Block>, a: &[f64], b: &[f64]) -> Result<f64> {
    cx.contribute(DOT, dot(a, b));
    cx.reduced(DOT).await
}

/// Asks how many neighbours a block has.
#[derive(Serialize, Deserialize)]
pub(crate) struct Neighbours;

impl Handle<Neighbours> for Block {
    type Reply = usize;

    fn handle(&mut self, _: Neighbours, _: &Cx<Self>) -> Result<usize> {
        Ok(self.rows.neighbours.len())
    }
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Summarise;

/// The sum is over one block; the rest is the same in all.
#[derive(Serialize, Deserialize)]
pub(crate) struct Summary {
    pub(crate) ending: Option<Ending>,
    pub(crate) iterations: u64,
    pub(crate) residual: f64,
    pub(crate) solution_sum: f64,
}

impl Handle<Summarise> for Block {
    type Reply = Summary;

    fn handle(&mut self, _: Summarise, _: &Cx<Self>) -> Result<Summary> {
        let Self { ending, iterations, ref x, .. } = *self;
        Ok(Summary { ending, iterations, residual: self.residual(), solution_sum: x.iter().sum() })
    }
}
