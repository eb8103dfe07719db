//! Describing an output, and checking the description.

use crate::grid::{Grid, chunk_for, padded, volume};
use crate::setup::{Form, PARTICLES, Setup, Topic};
use crate::{Field, Mesh, Species, Writer};
use imbrex_codec::{Codec, Element, Type};
use imbrex_runtime::{Error, Result, Runtime};
use imbrex_store::{Dataset, Description, Existing, Format, Kind, Provenance, Unit};
use std::collections::BTreeMap;
use std::fmt;
use std::hash::BuildHasher;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const LEAST_BACKLOG: usize = 1 << 10;
const USUAL_CHUNK: usize = 1 << 20;
const LARGEST_CHUNK: usize = 1 << 30;
/// A file's index has 16 bytes for each of its chunks.
const MOST_CHUNKS: usize = 1 << 24;
const MOST_AGGREGATORS: usize = 1 << 16;
const MOST_THREADS: usize = 1024;

/// Which ranks gather chunks into files. A field has about one file for each aggregator.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregators {
    /// From one to all ranks. There are more while steps come faster than they are written.
    #[default]
    Auto,
    /// This many, spread evenly over the ranks, or over the topology if the job has one.
    Count(usize),
    /// The ranks of these workers, which then do all the compressing too. Give them no actors; a
    /// stream's group does that, and `Streams::members` gives its workers.
    Group(Range<usize>),
}

/// What happens when a rank's [backlog](Output::backlog) is full.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WhenFull {
    /// The writer waits.
    #[default]
    Wait,
    /// The whole step is dropped on all ranks, unless it fills the backlog by itself.
    Skip,
}

/// A store of steps, and how to write it. Mistakes are reported by [`open`](Self::open).
///
/// ```
/// # mod imbrex { pub use {imbrex_io as io, imbrex_runtime::*}; }
/// use imbrex::io::{self, Block, Codec, Field, Mesh, Output, Reader};
/// use imbrex::*;
///
/// const HEAT: Field<f64> = Field::new("heat");
///
/// # struct Row;
/// # impl Actor for Row {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// impl Step for Row {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         if HEAT.is_due(cx, cx.step()) {
///             let (row, cells) = (cx.index().key(), [cx.step() as f64; 4]);
///             HEAT.write(cx, cx.step(), Block::new([row, 0], [1, 4], &cells)).await?;
///         }
///         Ok(Flow::Continue)
///     }
/// }
///
/// # let scratch = tempfile::tempdir()?;
/// # let path = scratch.path().join("run.zarr");
/// io::register(Builder::new()).register(kind::<Row>("row", 1).steps()).drive(|rt| {
///     let mesh = Mesh::new([3, 4]).unit("K").spacing([0.1, 0.1], "mm");
///     let writer = Output::zarr(&path).field(HEAT, mesh).every(2).codec(Codec::LZ4).open(rt)?;
///     rt.spawn::<Row>("rows", Shape::line(3), ())?;
///     rt.run_to(3)?;
///     writer.finish(rt)
/// })?;
///
/// let reader = Reader::open(&path)?;
/// assert_eq!(reader.steps()?, [0, 2]);
/// assert_eq!(reader.read::<f64>(2, "heat", &[1..2, 0..3])?, [2.0; 3]);
/// # Ok::<(), imbrex::Error>(())
/// ```
#[must_use]
pub struct Output {
    path: PathBuf,
    format: Format,
    existing: Existing,
    topics: Vec<Topic>,
    drafts: Vec<Draft>,
    codec: Codec,
    every: u64,
    time_step: Option<(f64, String)>,
    attributes: BTreeMap<String, String>,
    aggregators: Aggregators,
    threads: Option<usize>,
    backlog: usize,
    when_full: WhenFull,
    is_multipath: bool,
    rate_limit: Option<f64>,
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Output")
            .field("path", &self.path)
            .field("codec", &self.codec)
            .field("every", &self.every)
            .finish_non_exhaustive()
    }
}

/// A dataset as the user gave it.
struct Draft {
    name: String,
    kind: Result<Kind, String>,
    element: Type,
    unit: String,
    codec: Option<Codec>,
    shape: Vec<usize>,
    chunks: Option<Vec<usize>>,
}

impl Output {
    fn new(path: &Path, format: Format) -> Self {
        let (existing, topics, drafts, codec, time_step, attributes) = Default::default();
        let (aggregators, threads, when_full, rate_limit) = Default::default();
        Self {
            path: path.into(),
            format,
            existing,
            topics,
            drafts,
            codec,
            every: 1,
            time_step,
            attributes,
            aggregators,
            threads,
            backlog: 1 << 30,
            is_multipath: false,
            when_full,
            rate_limit,
        }
    }

    /// A folder in Zarr v3, with the array `<step>/<name>` for each dataset. All ranks must see it.
    pub fn zarr(path: impl AsRef<Path>) -> Self {
        Self::new(path.as_ref(), Format::Zarr)
    }

    /// A folder in openPMD over HDF5, with `data_<step>.h5` for each step. It needs the feature
    /// `openpmd`, and takes the codecs `none`, `zlib` and `auto`.
    pub fn openpmd(path: impl AsRef<Path>) -> Self {
        Self::new(path.as_ref(), Format::OpenPmd)
    }

    fn topic(mut self, name: &str, form: Form, drafts: impl IntoIterator<Item = Draft>) -> Self {
        let first = self.drafts.len();
        self.drafts.extend(drafts);
        self.topics.push(Topic { name: name.into(), datasets: first..self.drafts.len(), form });
        self
    }

    /// Adds a field.
    pub fn field<T: Element, const N: usize>(self, field: Field<T>, mesh: Mesh<T, N>) -> Self {
        let Mesh { shape, unit, spacing: (spacing, length_unit), origin, chunks, codec, fill } =
            mesh;
        let kind = length_unit.parse().map(|length_unit| Kind::Field {
            name: field.name.into(),
            shape: shape.map(|side| side as u64).into(),
            spacing: spacing.into(),
            origin: origin.into(),
            length_unit,
            fill: fill.map(|fill| bytemuck::bytes_of(&fill).into()),
        });
        let (name, shape, chunks) = (field.name.into(), shape.into(), chunks.map(Vec::from));
        let draft = Draft { name, kind, element: T::TYPE, unit, codec, shape, chunks };
        self.topic(field.name, Form::Field { has_fill: fill.is_some() }, [draft])
    }

    /// Adds a species, which all the actors of one array write.
    pub fn species<P>(self, species: Species<P>) -> Self {
        self.add_species(species, None)
    }

    /// Adds a species that is written this many times for each step: say, by several arrays, or by
    /// the members of a stream's group.
    pub fn species_from<P>(self, species: Species<P>, writers: usize) -> Self {
        self.add_species(species, Some(writers))
    }

    fn add_species<P>(self, species: Species<P>, writers: Option<usize>) -> Self {
        let all = (species.records)();
        let drafts = all.records.iter().map(|record| Draft {
            name: format!("{}/{}", species.name, record.name),
            kind: Ok(Kind::Record { species: species.name.into(), name: record.name.into() }),
            element: record.element,
            unit: record.unit.into(),
            codec: all.codec,
            // As many as a file system could ever hold.
            shape: vec![PARTICLES << 40],
            chunks: Some(vec![PARTICLES]),
        });
        self.topic(species.name, Form::Species { writers }, drafts)
    }

    /// Makes only the multiples of `steps` [due](Field::is_due).
    pub fn every(self, steps: u64) -> Self {
        Self { every: steps, ..self }
    }

    /// The default is [`Codec::Auto`], which is lossless. With [`Codec::Zfp`], integers get `Auto`.
    pub fn codec(self, codec: Codec) -> Self {
        Self { codec, ..self }
    }

    /// What to do if the store has steps already. The default is to refuse.
    pub fn existing(self, existing: Existing) -> Self {
        Self { existing, ..self }
    }

    /// The time from one step to the next, in `unit`, such as `"fs"`.
    pub fn time_step(self, time: f64, unit: &str) -> Self {
        Self { time_step: Some((time, unit.into())), ..self }
    }

    /// Records a text of your own, beside the program's name, its arguments and its settings.
    pub fn attribute(mut self, key: &str, text: &str) -> Self {
        self.attributes.insert(key.into(), text.into());
        self
    }

    /// Which ranks write the files.
    pub fn aggregators(self, aggregators: Aggregators) -> Self {
        Self { aggregators, ..self }
    }

    /// Sends data to the aggregators over several paths, through other ranks, where that relieves the
    /// busiest link. It does nothing unless the job has a [topology](imbrex_runtime::Builder::topology).
    pub fn multipath(self) -> Self {
        Self { is_multipath: true, ..self }
    }

    /// The most threads that compress on a rank. The default is its number of cores. Only as many
    /// are used as it takes to keep the disk busy.
    pub fn threads(self, most: usize) -> Self {
        Self { threads: Some(most), ..self }
    }

    /// The most bytes that a rank keeps staged. The default is 1 GiB. An aggregator may hold as much
    /// again for other ranks.
    pub fn backlog(self, bytes: usize) -> Self {
        Self { backlog: bytes, ..self }
    }

    /// What a writer does when the backlog is full.
    pub fn when_full(self, when_full: WhenFull) -> Self {
        Self { when_full, ..self }
    }

    /// Keeps the whole job's writing below this rate, to spare a shared file system or to emulate a
    /// slow one.
    pub fn rate_limit(self, bytes_per_second: f64) -> Self {
        Self { rate_limit: Some(bytes_per_second), ..self }
    }

    /// Makes the store, and lets actors write to it. *Collective*, between runs, and after any
    /// [`restore`](Runtime::restore).
    pub fn open(self, rt: &Runtime) -> Result<Writer> {
        let path = self.path.display().to_string();
        let setup = self.set_up(rt).map_err(|why| Error::usage(format!("output {path}: {why}")))?;
        Writer::open(rt, setup)
    }

    fn check(&self) -> Result<(), String> {
        let refuse = |is_wrong: bool, why: String| if is_wrong { Err(why) } else { Ok(()) };
        refuse(
            self.path.to_str().is_none(),
            "its path is not valid Unicode; choose another".into(),
        )?;
        refuse(
            self.topics.is_empty(),
            "it has nothing to write; add a `field` or a `species`".into(),
        )?;
        refuse(self.every == 0, "`every` needs 1 or more steps".into())?;
        let least = format!("a backlog needs {LEAST_BACKLOG} bytes or more, not {}", self.backlog);
        refuse(self.backlog < LEAST_BACKLOG, least)?;
        let is_few_or_many = self.threads.is_some_and(|most| !(1..=MOST_THREADS).contains(&most));
        refuse(is_few_or_many, format!("give from 1 to {MOST_THREADS} threads"))?;
        let is_no_rate = self.rate_limit.is_some_and(|rate| rate.is_nan() || rate < 1.0);
        refuse(is_no_rate, "a rate limit needs 1 byte per second or more".into())?;
        for (position, Topic { name, datasets, form }) in self.topics.iter().enumerate() {
            let is_twice = self.topics[..position].iter().any(|other| other.name == *name);
            refuse(is_twice, format!("\"{name}\" is added twice; rename one"))?;
            refuse(datasets.is_empty(), format!("\"{name}\" has no records; `add` one"))?;
            let has_none = *form == Form::Species { writers: Some(0) };
            refuse(has_none, format!("\"{name}\" needs 1 or more writers"))?;
        }
        self.codec.check()
    }

    /// The ranks that may aggregate, and the number of aggregators if it is fixed.
    fn hosts(&self, rt: &Runtime) -> Result<(Range<usize>, Option<usize>), String> {
        match self.aggregators {
            Aggregators::Auto => Ok((0..rt.ranks(), None)),
            Aggregators::Count(count @ 1..=MOST_AGGREGATORS) => Ok((0..rt.ranks(), Some(count))),
            Aggregators::Count(count) => {
                Err(format!("give from 1 to {MOST_AGGREGATORS} aggregators, not {count}"))
            }
            Aggregators::Group(Range { start, end }) if start < end && end <= rt.workers() => {
                let ranks = rt.rank_of(start)..rt.rank_of(end - 1) + 1;
                Ok((ranks.clone(), Some(ranks.len())))
            }
            Aggregators::Group(ref group) => Err(format!(
                "the group of aggregators {group:?} must be some of the job's workers, 0..{}",
                rt.workers()
            )),
        }
    }

    fn resolve(&self, draft: &Draft) -> Result<(Grid, Dataset), String> {
        let Draft { element, shape, .. } = draft;
        let bytes =
            |sides: &[usize]| sides.iter().try_fold(element.size(), |n, &side| n.checked_mul(side));
        if bytes(shape).is_none_or(|bytes| bytes == 0 || bytes > isize::MAX as usize) {
            return Err(format!("the mesh {shape:?} needs from 1 cell to 2⁶³ bytes"));
        }
        let (axes, shape) = (shape.len(), padded(shape, 1));
        let chunk = match &draft.chunks {
            None => chunk_for(shape, (self.backlog / 4).min(USUAL_CHUNK) / element.size()),
            Some(sides) => std::array::from_fn(|axis| padded(sides, 1)[axis].min(shape[axis])),
        };
        if !(1..=LARGEST_CHUNK).contains(&(volume(chunk) * element.size())) {
            return Err("a chunk needs from 1 cell to 1 GiB".into());
        }
        let (grid, kind) = (Grid { shape, chunk, axes }, draft.kind.clone()?);
        if matches!(kind, Kind::Field { .. }) && volume(grid.counts()) > MOST_CHUNKS {
            return Err(format!(
                "it would have more than {MOST_CHUNKS} chunks; give larger `chunks`"
            ));
        }
        let is_float = matches!(element, Type::F32 | Type::F64);
        let codec = match (draft.codec.unwrap_or(self.codec), &kind) {
            (Codec::Zfp { .. }, Kind::Field { .. }) if !is_float && draft.codec.is_some() => {
                return Err("zfp is for floats; give integers a lossless codec".into());
            }
            (lossy @ Codec::Zfp { .. }, _) if !is_float => lossy.check().map(|()| Codec::Auto)?,
            (codec, _) => codec.check().map(|()| codec)?,
        };
        let (unit, framing) = (draft.unit.parse()?, self.format.framing(codec)?);
        Ok((
            grid,
            Dataset { kind, element: *element, unit, codec, framing, chunk: grid.trimmed(chunk) },
        ))
    }

    fn provenance(&self, rt: &Runtime) -> Provenance {
        let text = |text: std::ffi::OsString| text.to_string_lossy().into_owned();
        let variables = std::env::vars_os().map(|(name, value)| (text(name), text(value)));
        let mut settings: BTreeMap<_, _> =
            variables.filter(|(name, _)| name.starts_with("IMBREX_")).collect();
        let own = [
            ("codec", self.codec.to_string()),
            ("every", self.every.to_string()),
            ("aggregators", format!("{:?}", self.aggregators).to_lowercase()),
            ("backlog", self.backlog.to_string()),
            ("when_full", format!("{:?}", self.when_full).to_lowercase()),
        ];
        settings.extend(own.map(|(name, value)| (name.into(), value)));
        let program = std::env::current_exe().unwrap_or_default();
        Provenance {
            program: text(program.file_name().unwrap_or_default().into()),
            arguments: std::env::args_os().skip(1).map(text).collect(),
            version: env!("CARGO_PKG_VERSION").into(),
            ranks: rt.ranks(),
            workers: rt.workers(),
            settings,
            attributes: self.attributes.clone(),
        }
    }

    fn set_up(self, rt: &Runtime) -> Result<Setup, String> {
        self.check()?;
        let (hosts, aggregators) = self.hosts(rt)?;
        let resolve =
            |draft| self.resolve(draft).map_err(|why| format!("\"{}\": {why}", draft.name));
        let (grids, datasets) = self.drafts.iter().map(resolve).collect::<Result<_, _>>()?;
        let time_step = self
            .time_step
            .as_ref()
            .map(|(time, unit)| Ok::<_, String>((*time, unit.parse::<Unit>()?)));
        let description = Description {
            provenance: self.provenance(rt),
            time_step: time_step.transpose()?,
            datasets,
        };
        imbrex_store::check(self.format, &description)?;
        Ok(Setup {
            // No two open outputs share a name.
            id: rustc_hash::FxBuildHasher.hash_one(&self.topics[0].name),
            path: self.path,
            format: self.format,
            existing: self.existing,
            description: Arc::new(description),
            grids,
            topics: self.topics,
            every: self.every,
            kept: Vec::new(),
            hosts,
            is_group: matches!(self.aggregators, Aggregators::Group(_)),
            aggregators,
            threads: self.threads,
            backlog: self.backlog,
            is_multipath: self.is_multipath && rt.network().is_some(),
            skips: self.when_full == WhenFull::Skip,
            rate_limit: self.rate_limit.filter(|rate| rate.is_finite()),
            ranks: rt.ranks(),
        })
    }
}
