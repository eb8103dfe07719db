//! Fields on a mesh, and the blocks of them that actors hand over.

use crate::desk::{Counter, at_once};
use crate::grid::{Cut, Grid, Triple, padded, volume};
use crate::post::Staged;
use crate::setup::Form;
use imbrex_codec::{Codec, Element};
use imbrex_core::Bytes;
use imbrex_runtime::{Error, Result, Site};
use std::array::from_fn;
use std::fmt;
use std::marker::PhantomData;

/// Names a field whose cells are `T`, as in `const U: Field<f64> = Field::new("u");`. A component of
/// a vector is a field of its own, such as `"E/x"`.
pub struct Field<T> {
    pub(crate) name: &'static str,
    cell: PhantomData<fn(T)>,
}

impl<T> fmt::Debug for Field<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Field").field("name", &self.name).finish_non_exhaustive()
    }
}

impl<T> Clone for Field<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Field<T> {}

/// The shape and meaning of a [`Field`], with `N` axes, from 1 to 3. The last runs fastest.
#[derive(Clone, Debug)]
#[must_use]
pub struct Mesh<T, const N: usize> {
    pub(crate) shape: [usize; N],
    pub(crate) unit: String,
    pub(crate) spacing: ([f64; N], String),
    pub(crate) origin: [f64; N],
    pub(crate) chunks: Option<[usize; N]>,
    pub(crate) codec: Option<Codec>,
    pub(crate) fill: Option<T>,
}

impl<T: Element, const N: usize> Mesh<T, N> {
    /// A mesh with this many cells along each axis.
    pub fn new(shape: [usize; N]) -> Self {
        const { assert!(N >= 1 && N <= 3, "a mesh has from one to three axes") };
        let (unit, spacing) = ("1".into(), ([1.0; N], "m".into()));
        Self { shape, unit, spacing, origin: [0.0; N], chunks: None, codec: None, fill: None }
    }

    /// The unit of its values, such as `"V/m"` or `"2.5e3 K"`. By default they have none.
    pub fn unit(self, unit: &str) -> Self {
        Self { unit: unit.into(), ..self }
    }

    /// The distance between cells along each axis, in `unit`. The default is 1 m.
    pub fn spacing(self, spacing: [f64; N], unit: &str) -> Self {
        Self { spacing: (spacing, unit.into()), ..self }
    }

    /// Where the first cell is, in the spacing's unit.
    pub fn origin(self, origin: [f64; N]) -> Self {
        Self { origin, ..self }
    }

    /// The shape of a chunk, which is what is compressed and read as one. The default is about
    /// 1 MiB. Chunks that line up with the blocks save a copy.
    pub fn chunks(self, chunks: [usize; N]) -> Self {
        Self { chunks: Some(chunks), ..self }
    }

    /// Its codec, in place of the [output's](crate::Output::codec).
    pub fn codec(self, codec: Codec) -> Self {
        Self { codec: Some(codec), ..self }
    }

    /// Lets cells go unwritten, and gives them this value. A step that has some is finished only by
    /// [`flush`](crate::Writer::flush) or [`finish`](crate::Writer::finish).
    pub fn fill(self, value: T) -> Self {
        Self { fill: Some(value), ..self }
    }
}

/// A box of a field's cells.
///
/// ```
/// # mod imbrex { pub use {imbrex_io as io, imbrex_runtime::*}; }
/// use imbrex::io::Block;
///
/// // Two rows of three cells inside a halo of one, which lie at row 10 and column 30 of the mesh.
/// let (cells, width) = (vec![0.0f64; 4 * 5], 5);
/// let inner = Block::new([10, 30], [2, 3], &cells[width + 1..]).strides([width, 1]);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Block<'a, T, const N: usize> {
    origin: [usize; N],
    shape: [usize; N],
    strides: Option<[usize; N]>,
    cells: &'a [T],
}

impl<'a, T: Element, const N: usize> Block<'a, T, N> {
    /// The box of `shape` that begins at the mesh's cell `origin`. `cells` holds it, with the last
    /// axis running fastest.
    pub fn new(origin: [usize; N], shape: [usize; N], cells: &'a [T]) -> Self {
        Self { origin, shape, strides: None, cells }
    }

    /// How far apart in `cells` neighbours are along each axis, for a block inside a halo or in
    /// another order. `cells` then begins at the block's first cell, and may go on after its last.
    #[must_use]
    pub fn strides(self, strides: [usize; N]) -> Self {
        Self { strides: Some(strides), ..self }
    }

    /// Checks it against its mesh and its slice, and gives its strides.
    fn check(&self, grid: &Grid) -> Result<Triple, String> {
        let (Self { origin, shape, .. }, mesh, len) =
            (self, grid.trimmed(grid.shape), self.cells.len());
        if N != grid.axes {
            return Err(format!("the block has {N} axes, and the mesh {}", grid.axes));
        }
        let fits = |axis: usize| {
            origin[axis].checked_add(shape[axis]).is_some_and(|end| end as u64 <= mesh[axis])
        };
        if shape.contains(&0) {
            return Ok([0; 3]);
        } else if !(0..N).all(fits) {
            return Err(format!("the block {shape:?} at {origin:?} is outside the mesh {mesh:?}"));
        }
        let full = padded(shape, 1);
        let Some(strides) = self.strides else {
            return match volume(full) {
                cells if cells == len => Ok([full[1] * full[2], full[2], 1]),
                cells => Err(format!(
                    "the block {shape:?} has {cells} cells, but its slice has {len}; give its \
                     `strides` if it has a halo"
                )),
            };
        };
        let reach = |sum: usize, axis: usize| {
            sum.checked_add((shape[axis] - 1).checked_mul(strides[axis])?)
        };
        match (0..N).try_fold(0, reach).is_some_and(|last| last < len) {
            true => Ok(padded(&strides, 0)),
            false => Err(format!(
                "the block {shape:?} with strides {strides:?} ends beyond its slice of {len} cells"
            )),
        }
    }

    /// Copies the cells of a cut, which begins at the mesh's cell `corner`.
    fn copy(&self, strides: Triple, corner: Triple, cut: &Cut) -> Bytes {
        let origin = padded(&self.origin, 0);
        let first: Triple = from_fn(|axis| (corner[axis] - origin[axis]) * strides[axis]);
        let mut bytes = Bytes::scratch(volume(cut.shape) * size_of::<T>());
        let rows =
            bytemuck::cast_slice_mut::<_, T>(bytes.make_mut()).chunks_exact_mut(cut.shape[2]);
        for (row, to) in rows.enumerate() {
            let (i, j) = (row / cut.shape[1], row % cut.shape[1]);
            let from = &self.cells[first.iter().sum::<usize>() + i * strides[0] + j * strides[1]..];
            match strides[2] {
                1 => to.copy_from_slice(&from[..to.len()]),
                stride => to.iter_mut().enumerate().for_each(|(k, cell)| *cell = from[k * stride]),
            }
        }
        bytes
    }
}

impl<T: Element> Field<T> {
    /// The field called `name`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, cell: PhantomData }
    }

    /// Whether an open output has this field and wants `step`: a multiple of its
    /// [`every`](crate::Output::every) that it does not hold from an earlier run.
    pub fn is_due(self, site: &Site, step: u64) -> bool {
        Counter::is_due(site, self.name, step)
    }

    /// The shape of its mesh in the open output, for an actor that finds its block from that.
    pub fn shape<const N: usize>(self, site: &Site) -> Result<[usize; N]> {
        let counter = Counter::find(site, self.name, 0, false)?;
        let Grid { shape, axes, .. } = counter.setup.grids[counter.topic().datasets.start];
        let misfit = |_| Error::new(format!("field \"{}\" has {axes} axes, not {N}", self.name));
        shape[3 - axes..].try_into().map_err(misfit)
    }

    /// Hands over a block for `step`, and returns once it is copied. It waits only while the
    /// [backlog](crate::Output::backlog) is full, and the worker then runs other actors.
    pub async fn write<const N: usize>(
        self,
        site: &Site,
        step: u64,
        block: Block<'_, T, N>,
    ) -> Result<()> {
        self.hand_over(site, step, block, true).await
    }

    /// [`write`](Self::write) for a handler, which cannot wait. It may pass the backlog's limit.
    pub fn write_now<const N: usize>(
        self,
        site: &Site,
        step: u64,
        block: Block<'_, T, N>,
    ) -> Result<()> {
        at_once(self.hand_over(site, step, block, false))
    }

    async fn hand_over<const N: usize>(
        self,
        site: &Site,
        step: u64,
        block: Block<'_, T, N>,
        may_wait: bool,
    ) -> Result<()> {
        let counter = Counter::find(site, self.name, step, may_wait)?;
        let (setup, topic) = (&counter.setup, counter.topic());
        let (grid, dataset) = (setup.grids[topic.datasets.start], topic.datasets.start);
        let element = setup.description.datasets[dataset].element;
        let checked = match topic.form {
            Form::Field { .. } if element == T::TYPE => block.check(&grid),
            Form::Field { .. } => Err(format!("it was opened as {element:?}, not {:?}", T::TYPE)),
            Form::Species { .. } => Err("it was opened as a species".into()),
        };
        let strides =
            checked.map_err(|why| Error::new(format!("field \"{}\": {why}", self.name)))?;

        let mut cuts = grid.cut(padded(&block.origin, 0), padded(&block.shape, 1)).peekable();
        while cuts.peek().is_some() {
            let (mut handful, mut bytes) = (Vec::new(), 0);
            let size = |cut: &Cut| volume(cut.shape) * size_of::<T>();
            while let Some(cut) =
                cuts.next_if(|cut| bytes == 0 || bytes + size(cut) <= setup.handful())
            {
                bytes += size(&cut);
                handful.push(cut);
            }
            let stage = || {
                let copy = |cut| (cut, block.copy(strides, grid.corner(&cut), &cut));
                Staged::Cells(handful.into_iter().map(copy).collect())
            };
            if !counter.hand_in(bytes, stage).await? {
                break;
            }
        }
        Ok(())
    }
}
