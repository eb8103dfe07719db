//! Rank 0's account of each step: its layout, what has been offered, and its commit.

use super::paths::Traffic;
use super::{Amount, Lane, Post, Tally, Tools, Word, failed};
use crate::Summary;
use crate::grid::volume;
use crate::setup::{Form, Layout, PARTICLES, PartId, Setup};
use imbrex_runtime::{Error, Result};
use imbrex_store::Written;
use std::collections::{BTreeMap, BTreeSet};

/// The number of aggregators starts at one for each this many bytes of fields.
const BYTES_FOR_AN_AGGREGATOR: usize = 64 << 20;
/// It doubles when a step begins before the last is on disk, and halves after this many that do not.
const CALM: usize = 8;
/// A file of a record has room for at least this many particles.
const LEAST_SHARD: usize = 1 << 24;

pub(super) struct Head {
    steps: BTreeMap<u64, Step>,
    /// The steps that take no more data, and whether each was skipped.
    ended: BTreeMap<u64, bool>,
    /// How many of those are yet to be committed.
    unfinished: usize,
    aggregators: usize,
    fewest: usize,
    calm: usize,
    /// Of the last step that ended: the most particles in a species, and the ranks that had data.
    particles: usize,
    sources: usize,
    summary: Summary,
}

struct Step {
    layout: Layout,
    /// Until its draft exists: the grants that wait for that.
    grants: Option<Vec<(usize, Word)>>,
    topics: Vec<Progress>,
    /// The cells of each file that is not sealed.
    unsealed: BTreeMap<PartId, usize>,
    unclosed: usize,
    closed: Vec<(PartId, Tally)>,
    sources: BTreeSet<usize>,
    /// Kept only for multipath.
    traffic: Traffic,
}

#[derive(Clone, Default)]
struct Progress {
    /// Cells or particles.
    amount: usize,
    writers: usize,
    /// Their serials, where those are told.
    actors: BTreeSet<u64>,
    is_sealed: bool,
}

impl Head {
    pub(super) fn new(setup: &Setup) -> Self {
        let fields = (0..setup.grids.len()).filter(|&dataset| !setup.is_record(dataset));
        let bytes = fields.map(|dataset| volume(setup.grids[dataset].shape) * setup.size(dataset));
        let enough = bytes.fold(0, usize::saturating_add).div_ceil(BYTES_FOR_AN_AGGREGATOR);
        let fewest = setup.aggregators.unwrap_or(enough.clamp(1, setup.hosts.len()));
        let (steps, ended, unfinished, calm, particles, summary) = Default::default();
        let (aggregators, sources) = (fewest, setup.ranks);
        Self { steps, ended, unfinished, aggregators, fewest, calm, particles, sources, summary }
    }

    pub(super) fn summary(&self) -> &Summary {
        &self.summary
    }

    fn lay_out(&mut self, setup: &Setup, step: u64) -> Layout {
        self.calm = if self.unfinished > 0 { 0 } else { self.calm + 1 };
        let record_files = self.particles.div_ceil(LEAST_SHARD).max(1);
        let writers = |aggregators| setup.writers(aggregators, record_files);
        if setup.aggregators.is_none() {
            let wanted = match self.calm {
                0 if writers(self.aggregators * 2) > writers(self.aggregators) => {
                    self.aggregators * 2
                }
                0 => self.aggregators,
                calm if calm.is_multiple_of(CALM) => self.aggregators / 2,
                _ => self.aggregators,
            };
            self.aggregators = wanted.clamp(self.fewest, setup.hosts.len());
        }
        let Self { aggregators, sources, .. } = *self;
        self.summary.most_aggregators = self.summary.most_aggregators.max(aggregators);
        let record_chunks = (self.particles / aggregators).max(LEAST_SHARD).div_ceil(PARTICLES);
        Layout { step, aggregators, record_chunks, writers: writers(aggregators), sources }
    }
}

impl Post {
    /// Answers the offer with this `ticket` from the rank `from`.
    pub(super) fn consider(
        &mut self,
        (from, ticket): (usize, u64),
        number: u64,
        topic: usize,
        amount: Amount,
    ) -> Result<()> {
        let setup = self.setup.clone();
        let about = &setup.topics[topic];
        match self.head.ended.get(&number) {
            Some(true) => {
                self.words.push((from, Word::Grant { ticket, terms: None }));
                return Ok(());
            }
            Some(false) => return Err(self.too_late(number, topic)),
            None if self.head.steps.contains_key(&number) => {}
            None => self.begin(number),
        }
        let step = self.head.steps.get_mut(&number).expect("it has begun");
        let (layout, progress) = (step.layout, &mut step.topics[topic]);
        let (first, whole) = (progress.amount, volume(setup.grids[about.datasets.start].shape));
        if progress.is_sealed {
            return Err(self.too_late(number, topic));
        }
        let mut add = |dataset, chunk, cells| {
            let part = setup.part_of(layout, dataset, chunk);
            *step.unsealed.entry(part).or_default() += cells;
            if setup.is_multipath {
                let pair = (from, self.paths.aggregator(&setup, layout, part));
                *step.traffic.entry(pair).or_default() += (cells * setup.size(dataset)) as u64;
            }
        };
        let is_complete = match amount {
            Amount::Cells(chunks) => {
                for (chunk, cells) in chunks {
                    add(about.datasets.start, chunk, cells);
                    progress.amount += cells;
                }
                // With more than that, blocks overlap, and the aggregator will say where.
                progress.amount >= whole
            }
            Amount::Particles { count, end } => {
                if let Some(actor) = end.and_then(|end| end.actor)
                    && (progress.actors.first().is_some_and(|other| other >> 32 != actor >> 32)
                        || !progress.actors.insert(actor))
                {
                    return Err(Error::new(format!(
                        "\"{}\" is written for step {number} twice by one actor, or by two arrays; \
                         each writer must hand over all its particles in one `write`, unless \
                         `species_from` gives the number of writes",
                        about.name
                    )));
                }
                for dataset in about.datasets.clone() {
                    let cuts = setup.grids[dataset].cut([0, 0, first], [1, 1, count]);
                    cuts.for_each(|cut| add(dataset, cut.chunk, cut.shape[2]));
                }
                progress.amount += count;
                progress.writers += usize::from(end.is_some());
                end.is_some_and(|end| progress.writers >= end.writers)
            }
        };
        step.sources.insert(from);
        let grant = (from, Word::Grant { ticket, terms: Some((layout, first)) });
        step.grants.as_mut().unwrap_or(&mut self.words).push(grant);
        if is_complete {
            self.seal(number, topic..topic + 1, false);
        }
        Ok(())
    }

    fn too_late(&self, step: u64, topic: usize) -> Error {
        let (about, path) = (&self.setup.topics[topic], self.setup.path.display());
        let why = match about.form {
            Form::Field { .. } => "do blocks overlap, or is one written twice?",
            Form::Species { .. } => "each writer must hand over all its particles in one `write`",
        };
        Error::new(format!(
            "\"{}\" is already finished for step {step} of {path}; {why}",
            about.name
        ))
    }

    fn begin(&mut self, number: u64) {
        let (layout, grants) = (self.head.lay_out(&self.setup, number), Some(Vec::new()));
        let topics = vec![Progress::default(); self.setup.topics.len()];
        let (unsealed, unclosed, closed, sources, traffic) = Default::default();
        let step = Step { layout, grants, topics, unsealed, unclosed, closed, sources, traffic };
        self.head.steps.insert(number, step);
        let begin = move |tools: &Tools| tools.store.begin(number).map_err(failed);
        self.spawn(Lane::Begin, begin, move |post, ()| {
            let step = post.head.steps.get_mut(&number).expect("it waits for its draft");
            post.words.extend(step.grants.take().into_iter().flatten());
            post.conclude(number);
            Ok(())
        });
    }

    /// Ends some topics of a step. With the last of them, the step ends.
    fn seal(&mut self, number: u64, topics: std::ops::Range<usize>, discards: bool) {
        let (setup, head) = (&self.setup, &mut self.head);
        let step = head.steps.get_mut(&number).expect("it is open");
        let datasets =
            setup.topics[topics.start].datasets.start..setup.topics[topics.end - 1].datasets.end;
        step.topics[topics].iter_mut().for_each(|progress| progress.is_sealed = true);
        step.unsealed.retain(|&part, &mut cells| {
            let is_sealed = datasets.contains(&part.dataset);
            if is_sealed {
                let (layout, to) = (step.layout, self.paths.aggregator(setup, step.layout, part));
                self.words.push((to, Word::Seal { layout, part, cells, discards }));
                step.unclosed += 1;
            }
            !is_sealed
        });
        if step.topics.iter().all(|progress| progress.is_sealed) {
            head.ended.insert(number, discards);
            head.unfinished += 1;
            if !discards {
                let species = setup.topics.iter().zip(&step.topics);
                let species =
                    species.filter(|(topic, _)| matches!(topic.form, Form::Species { .. }));
                head.particles = species.map(|(_, progress)| progress.amount).max().unwrap_or(0);
                head.sources = step.sources.len();
                let traffic = std::mem::take(&mut step.traffic);
                self.plan_for(traffic);
            }
            self.conclude(number);
        }
    }

    pub(super) fn skip(&mut self, number: u64) -> Result<()> {
        match self.head.ended.get(&number) {
            Some(true) => return Ok(()),
            Some(false) => return Err(self.too_late(number, 0)),
            None if self.head.steps.contains_key(&number) => {
                self.seal(number, 0..self.setup.topics.len(), true);
            }
            None => _ = self.head.ended.insert(number, true),
        }
        self.head.summary.skipped.push(number);
        Ok(())
    }

    /// The last step that is begun and still takes data.
    pub(crate) fn newest_open(&self) -> Option<u64> {
        self.head.steps.keys().rev().copied().find(|number| !self.head.ended.contains_key(number))
    }

    /// Ends every open step, while no offer is on its way. One with holes is dropped, and the first
    /// of those is described.
    pub(crate) fn flush(&mut self) -> Option<String> {
        let open = self.head.steps.keys().filter(|number| !self.head.ended.contains_key(number));
        let (setup, mut complaint) = (self.setup.clone(), None);
        for number in open.copied().collect::<Vec<_>>() {
            let mut topics = setup.topics.iter().zip(&self.head.steps[&number].topics);
            let holes = topics.find_map(|(topic, Progress { amount, .. })| {
                let (name, whole) = (&topic.name, volume(setup.grids[topic.datasets.start].shape));
                (topic.form == Form::Field { has_fill: false } && (1..whole).contains(amount)).then(|| {
                    format!(
                        "step {number} of {} was not written, since \"{name}\" got only {amount} of \
                         its {whole} cells; write every cell, or give its mesh a `fill`",
                        setup.path.display()
                    )
                })
            });
            self.seal(number, 0..setup.topics.len(), holes.is_some());
            complaint = complaint.or(holes);
        }
        complaint
    }

    pub(super) fn take_closed(&mut self, part: PartId, tally: Tally) {
        let step = self.head.steps.get_mut(&part.step).expect("it waits for its files");
        step.unclosed -= 1;
        step.closed.push((part, tally));
        self.conclude(part.step);
    }

    /// Commits or removes a step's draft, if it has ended and its files are closed.
    fn conclude(&mut self, number: u64) {
        let step = &self.head.steps[&number];
        let Some(&is_skipped) = self.head.ended.get(&number) else { return };
        if step.unclosed > 0 || step.grants.is_some() {
            return;
        }
        let step = self.head.steps.remove(&number).expect("it was just found");
        let written = (!is_skipped).then(|| step.written(&self.setup));
        let commit = move |tools: &Tools| {
            match &written {
                Some(written) => tools.store.commit(number, written).map_err(failed)?,
                None => tools.store.abandon(number).map_err(failed)?,
            }
            Ok(written)
        };
        self.spawn(Lane::Commit, commit, move |post, written| {
            post.head.unfinished -= 1;
            let summary = &mut post.head.summary;
            summary.steps.extend(written.is_some().then_some(number));
            for Written { dataset, shape, shards, codecs, stored, .. } in
                written.into_iter().flatten()
            {
                summary.raw_bytes +=
                    shape.iter().product::<u64>() * post.setup.size(dataset) as u64;
                summary.stored_bytes += stored;
                summary.files += shards.len() as u64;
                codecs
                    .into_iter()
                    .for_each(|(codec, n)| *summary.codecs.entry(codec).or_default() += n);
            }
            Ok(())
        });
    }
}

impl Step {
    /// What it holds: every species, and the fields that were written or have a fill.
    fn written(mut self, setup: &Setup) -> Vec<Written> {
        let mut all = BTreeMap::new();
        for (topic, progress) in setup.topics.iter().zip(&self.topics) {
            let is_absent = topic.form == Form::Field { has_fill: false } && progress.amount == 0;
            for dataset in topic.datasets.clone().filter(|_| !is_absent) {
                let grid = &setup.grids[dataset];
                let shape =
                    if setup.is_record(dataset) { [1, 1, progress.amount] } else { grid.shape };
                let (shape, chunks) =
                    (grid.trimmed(shape), grid.trimmed(setup.shard(self.layout, dataset)));
                let (shards, codecs, stored) = Default::default();
                all.insert(dataset, Written { dataset, shape, chunks, shards, codecs, stored });
            }
        }
        self.closed.sort_by_key(|(part, _)| *part);
        for (part, Tally { stored, codecs }) in self.closed {
            let written = all.get_mut(&part.dataset).expect("it was written");
            written.shards.push(setup.grids[part.dataset].trimmed(part.shard));
            written.stored += stored;
            codecs
                .into_iter()
                .for_each(|(codec, n)| *written.codecs.entry(codec).or_default() += n);
        }
        all.into_values().collect()
    }
}
