//! Particles, and the records that are taken from them.

use crate::desk::{Counter, at_once};
use crate::post::{End, Staged};
use crate::setup::{Form, PARTICLES};
use imbrex_codec::{Codec, Element, Type};
use imbrex_core::Bytes;
use imbrex_runtime::{Error, Result, Site};
use std::fmt;

/// Names a kind of particle, and says what to write of each.
///
/// Its particles are stored in no set order, but in the same order in every record.
///
/// ```
/// # mod imbrex { pub use {imbrex_io as io, imbrex_runtime::*}; }
/// use imbrex::io::{self, Output, Reader, Records, Species};
/// use imbrex::*;
///
/// struct Ion {
///     id: u64,
///     x: f32,
/// }
///
/// const IONS: Species<Ion> = Species::new("ions", || {
///     Records::new().add("id", "1", |ion: &Ion| ion.id).add("position/x", "um", |ion| ion.x)
/// });
///
/// # struct Cloud;
/// # impl Actor for Cloud {
/// #     type Init = ();
/// #     fn new((): (), _: &Site) -> Result<Self> { Ok(Self) }
/// # }
/// impl Step for Cloud {
///     async fn step(&mut self, cx: &Cx<Self>) -> Result<Flow> {
///         IONS.write(cx, 0, &[Ion { id: cx.index().key() as u64, x: 0.5 }]).await?;
///         Ok(Flow::Done)
///     }
/// }
///
/// # let scratch = tempfile::tempdir()?;
/// # let path = scratch.path().join("run.zarr");
/// io::register(Builder::new()).register(kind::<Cloud>("cloud", 1).steps()).drive(|rt| {
///     let writer = Output::zarr(&path).species(IONS).open(rt)?;
///     rt.spawn::<Cloud>("clouds", Shape::line(2), ())?;
///     rt.run()?;
///     writer.finish(rt)
/// })?;
/// assert_eq!(Reader::open(&path)?.read_all::<f32>(0, "ions/position/x")?, [0.5; 2]);
/// # Ok::<(), imbrex::Error>(())
/// ```
pub struct Species<P> {
    pub(crate) name: &'static str,
    pub(crate) records: fn() -> Records<P>,
}

impl<P> fmt::Debug for Species<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Species").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<P> Clone for Species<P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Species<P> {}

/// The numbers that are written for each particle of a [`Species`].
#[must_use]
pub struct Records<P> {
    pub(crate) records: Vec<Record<P>>,
    pub(crate) codec: Option<Codec>,
}

impl<P> fmt::Debug for Records<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = Vec::from_iter(self.records.iter().map(|record| record.name));
        f.debug_struct("Records")
            .field("names", &names)
            .field("codec", &self.codec)
            .finish_non_exhaustive()
    }
}

type Column<P> = Box<dyn Fn(&[P]) -> Bytes>;

pub(crate) struct Record<P> {
    pub(crate) name: &'static str,
    pub(crate) unit: &'static str,
    pub(crate) element: Type,
    column: Column<P>,
}

impl<P> Default for Records<P> {
    fn default() -> Self {
        Self { records: Vec::new(), codec: None }
    }
}

impl<P> Records<P> {
    /// None so far.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a record such as `"id"`, or a component such as `"position/x"`, with its unit: `"m"`,
    /// or `"1"` for none.
    pub fn add<T: Element>(
        mut self,
        name: &'static str,
        unit: &'static str,
        value: impl Fn(&P) -> T + 'static,
    ) -> Self {
        let column = move |particles: &[P]| {
            let mut bytes = Bytes::scratch(particles.len() * size_of::<T>());
            let values = bytemuck::cast_slice_mut::<_, T>(bytes.make_mut());
            values.iter_mut().zip(particles).for_each(|(to, particle)| *to = value(particle));
            bytes
        };
        self.records.push(Record { name, unit, element: T::TYPE, column: Box::new(column) });
        self
    }

    /// Their codec, in place of the [output's](crate::Output::codec).
    pub fn codec(self, codec: Codec) -> Self {
        Self { codec: Some(codec), ..self }
    }
}

impl<P> Species<P> {
    /// The species called `name`. It is a constant, and not a part of the output's settings, because
    /// every rank needs the code of its `records`.
    pub const fn new(name: &'static str, records: fn() -> Records<P>) -> Self {
        Self { name, records }
    }

    /// As [`Field::is_due`](crate::Field::is_due).
    pub fn is_due(self, site: &Site, step: u64) -> bool {
        Counter::is_due(site, self.name, step)
    }

    /// Hands over all of this actor's particles for `step`, as [`Field::write`](crate::Field::write)
    /// does a block.
    ///
    /// The step is finished once every actor of the array has called this, even with no particles.
    /// Otherwise it is finished by [`flush`](crate::Writer::flush) or [`finish`](crate::Writer::finish).
    pub async fn write(self, site: &Site, step: u64, particles: &[P]) -> Result<()> {
        self.hand_over(site, step, particles, true).await
    }

    /// [`write`](Self::write) for a handler, which cannot wait. It may pass the backlog's limit.
    pub fn write_now(self, site: &Site, step: u64, particles: &[P]) -> Result<()> {
        at_once(self.hand_over(site, step, particles, false))
    }

    async fn hand_over(self, site: &Site, step: u64, mut rest: &[P], may_wait: bool) -> Result<()> {
        let (counter, records) =
            (Counter::find(site, self.name, step, may_wait)?, (self.records)());
        let (setup, topic, records) = (&counter.setup, counter.topic(), records.records);
        let opened = setup.description.datasets[topic.datasets.clone()].iter();
        let is_alike = opened.map(|dataset| dataset.element).eq(records.iter().map(|r| r.element));
        let (Form::Species { writers }, true) = (topic.form, is_alike) else {
            let name = self.name;
            return Err(Error::new(format!(
                "species \"{name}\" was opened as a field, or with other records; use one constant \
                 for both"
            )));
        };
        let size: usize = records.iter().map(|record| record.element.size()).sum();
        let most = (setup.handful() / size).clamp(1, PARTICLES);
        loop {
            let some;
            (some, rest) = rest.split_at(rest.len().min(most));
            let stage = || Staged::Particles {
                count: some.len(),
                columns: records.iter().map(|record| (record.column)(some)).collect(),
                end: rest.is_empty().then(|| End {
                    writers: writers.unwrap_or(site.shape().len()),
                    actor: writers.is_none().then(|| site.serial()),
                }),
            };
            if !counter.hand_in(some.len() * size, stage).await? || rest.is_empty() {
                return Ok(());
            }
        }
    }
}
