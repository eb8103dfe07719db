//! Actors that write to all their state in every step, saved and restored.

use crate::{RANKS, Size};
use imbrex::{
    Actor, Array, Builder, Cx, Error, Flow, Handle, Message, Result, Runtime, Shape, Site, Step,
    kind,
};
use imbrex_kit::bench::Samples;
use imbrex_kit::jacobi;
use serde::{Deserialize, Serialize};
use std::fs;
use std::ops::DerefMut;
use std::path::Path;
use std::time::Instant;

const PROBLEM: &str = "checkpoint bench";

/// In seconds.
pub(crate) struct Times {
    /// From the call of `save` to the commit, with the actors at rest.
    pub(crate) commit: f64,
    /// The same with steps going on, up to the end of the step in which it falls.
    pub(crate) commit_while_stepping: f64,
    /// In `save`.
    pub(crate) save: f64,
    /// How much longer than usual the step after `save` took.
    pub(crate) first_step: f64,
    /// The same for all steps up to the commit, together.
    pub(crate) all_steps: f64,
    /// `save` and `first_step` together, when the copies go to fresh memory: at the first checkpoint.
    pub(crate) cold: f64,
    pub(crate) restore: f64,
}

pub(crate) trait Cells: Message + FromIterator<f64> + DerefMut<Target = [f64]> {}

impl<C: Message + FromIterator<f64> + DerefMut<Target = [f64]>> Cells for C {}

#[derive(Serialize, Deserialize)]
struct Slab<C>(C);

impl<C: Cells> Actor for Slab<C> {
    type Init = Size;

    fn new(size: Size, site: &Site) -> Result<Self> {
        Ok(Self(size.slab(site.index().key()).collect()))
    }
}

impl<C: Cells> Step for Slab<C> {
    async fn step(&mut self, _: &Cx<Self>) -> Result<Flow> {
        self.0.iter_mut().for_each(|cell| *cell += 1.0);
        Ok(Flow::Sync)
    }
}

#[derive(Serialize, Deserialize)]
struct Checksum;

impl<C: Cells> Handle<Checksum> for Slab<C> {
    type Reply = u64;

    fn handle(&mut self, _: Checksum, _: &Cx<Self>) -> Result<u64> {
        Ok(jacobi::checksum(self.0.iter()))
    }
}

fn drive<C: Cells, T>(size: Size, driver: impl FnOnce(&Runtime) -> Result<T>) -> Result<T> {
    let slab = kind::<Slab<C>>("slab", 1).steps().portable().handles::<Checksum>();
    let builder = Builder::new().register(slab).ranks(RANKS).workers(size.threads / RANKS);
    let outcome = builder.balance("none").drive(driver)?;
    outcome.ok_or_else(|| Error::usage("run this bench without a launcher"))
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<f64> {
    let began = Instant::now();
    work().map(|_| began.elapsed().as_secs_f64())
}

fn committed(folder: &Path) -> Result<usize> {
    let paths = fs::read_dir(folder)?.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.is_dir() && path.extension().is_none()).count())
}

/// Saves at rest and then twice while stepping, and has another job restore the last.
pub(crate) fn measure<C: Cells>(size: Size, folder: &Path) -> Result<Times> {
    let (times, saved) = drive::<C, _>(size, |rt| {
        let slabs = rt.spawn::<Slab<C>>("slabs", Shape::line(size.slabs), size)?;
        let saves = rt.checkpoints(folder, PROBLEM)?.keep(usize::MAX);
        let step = || timed(|| rt.run());
        step()?;
        let commit = timed(|| saves.save(&slabs).and_then(|()| saves.wait()))?;

        let usual = (0..7).map(|_| step()).collect::<Result<Samples>>()?.median();
        let cold = timed(|| saves.save(&slabs))? + step()? - usual;
        saves.wait()?;
        let (saved, before) = (rt.gather(slabs, Checksum)?, committed(folder)?);
        let began = Instant::now();
        let save = timed(|| saves.save(&slabs))?;
        let first_step = step()? - usual;
        let mut all_steps = first_step;
        while committed(folder)? == before {
            all_steps += step()? - usual;
        }
        saves.wait()?;
        let commit_while_stepping = began.elapsed().as_secs_f64();
        let restore = f64::NAN;
        Ok((
            Times { commit, commit_while_stepping, save, first_step, all_steps, cold, restore },
            saved,
        ))
    })?;
    drive::<C, _>(size, |rt| {
        let began = Instant::now();
        let restored = rt.restore::<Array<Slab<C>>>(folder, PROBLEM)?;
        let restore = began.elapsed().as_secs_f64();
        let slabs = restored.ok_or_else(|| Error::new("no checkpoint was left"))?.state;
        if rt.gather(slabs, Checksum)? != saved {
            return Err(Error::new("what was restored is not what was saved"));
        }
        Ok(Times { restore, ..times })
    })
}
