//! Stores written and read through the public interface, as Zarr.

mod damage;
mod folders;
mod values;

use crate::*;
use imbrex_codec::{Codec, Element, encode};
use imbrex_core::Bytes;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::path::Path;
use std::sync::Arc;

fn dataset<T: Element>(kind: Kind, chunk: &[u64], codec: &str) -> Dataset {
    let codec = codec.parse().unwrap();
    let (unit, framing) = ("V/m".parse().unwrap(), Format::Zarr.framing(codec).unwrap());
    Dataset { kind, element: T::TYPE, unit, codec, framing, chunk: chunk.into() }
}

fn mesh<T: Element>(name: &str, shape: &[u64], fill: Option<T>) -> Kind {
    Kind::Field {
        name: name.into(),
        shape: shape.into(),
        spacing: vec![0.5; shape.len()],
        origin: vec![-1.0; shape.len()],
        length_unit: "µm".parse().unwrap(),
        fill: fill.map(|fill| bytemuck::bytes_of(&fill).into()),
    }
}

fn field<T: Element>(name: &str, shape: &[u64], chunk: &[u64], codec: &str) -> Dataset {
    dataset::<T>(mesh::<T>(name, shape, None), chunk, codec)
}

fn record<T: Element>(species: &str, name: &str) -> Dataset {
    dataset::<T>(Kind::Record { species: species.into(), name: name.into() }, &[4], "auto")
}

fn describe(datasets: Vec<Dataset>) -> Arc<Description> {
    Arc::new(Description { datasets, ..Description::default() })
}

/// The places in a box, in order.
fn places(ranges: impl IntoIterator<Item = std::ops::Range<u64>>) -> Vec<Vec<u64>> {
    ranges.into_iter().fold(vec![vec![]], |heads, range| {
        heads.iter().flat_map(|head| range.clone().map(|at| [head, &[at][..]].concat())).collect()
    })
}

/// A number for each cell: `[1, 2]` has 102.
fn label(cell: &[u64]) -> u32 {
    cell.iter().fold(0, |label, at| label * 100 + *at as u32)
}

/// Writes a dataset's chunks, last first. A chunk is left out if `value` has none for a cell of it.
fn write<T: Element>(
    (store, description): (&Store, &Description),
    (step, index): (u64, usize),
    (shape, chunks): (&[u64], &[u64]),
    value: impl Fn(&[u64]) -> Option<T>,
) -> Written {
    let Dataset { chunk, framing, codec, .. } = &description.datasets[index];
    let lengths: Vec<usize> = chunk.iter().map(|&n| n as usize).collect();
    let (mut shards, mut codecs, mut stored) = (BTreeMap::new(), BTreeMap::new(), 0);
    let all = places(shape.iter().zip(chunk).map(|(cells, n)| 0..cells.div_ceil(*n)));
    for (i, place) in all.iter().rev().enumerate() {
        let cells = places(place.iter().zip(chunk).map(|(at, n)| at * n..(at + 1) * n));
        let Some(values) = cells.iter().map(|cell| value(cell)).collect::<Option<Vec<T>>>() else {
            continue;
        };
        let codec = if *codec == Codec::Auto { [Codec::None, Codec::ZSTD][i % 2] } else { *codec };
        let raw = Bytes::copy_of(bytemuck::cast_slice(&values));
        let encoded = encode(codec, *framing, T::TYPE, &lengths, raw).unwrap();
        let (shard, within): (Vec<_>, Vec<_>) =
            place.iter().zip(chunks).map(|(at, n)| (at / n, at % n)).unzip();
        let part = Part { dataset: index, shard: shard.clone(), chunks: chunks.into() };
        let open = shards.entry(shard).or_insert_with(|| store.open(step, &part).unwrap());
        open.put(&within, &encoded).unwrap();
        *codecs.entry(encoded.codec.to_string()).or_default() += 1;
        stored += encoded.len() as u64;
    }
    let shards =
        shards.into_iter().map(|(at, shard)| shard.close().map(|()| at).unwrap()).collect();
    Written { dataset: index, shape: shape.into(), chunks: chunks.into(), shards, codecs, stored }
}

/// A job with one field, `u`: 4 by 6 labels, in two shards of two chunks.
struct Job(Store, Arc<Description>);

impl Job {
    fn start(path: &Path, existing: Existing) -> Result<(Self, Vec<u64>)> {
        let description = describe(vec![field::<u32>("u", &[4, 6], &[2, 3], "none")]);
        let (store, steps) = Store::create(path, Format::Zarr, existing, description.clone())?;
        Ok((Self(store, description), steps))
    }

    fn draft(&self, step: u64) -> Written {
        self.0.begin(step).unwrap();
        write((&self.0, &self.1), (step, 0), (&[4, 6], &[1, 2]), |cell| Some(label(cell)))
    }

    /// Makes a store with these steps.
    fn run(path: &Path, steps: &[u64]) {
        let (job, _) = Self::start(path, Existing::Refuse).unwrap();
        steps.iter().for_each(|&step| job.0.commit(step, &[job.draft(step)]).unwrap());
        job.0.close().unwrap();
    }
}

#[track_caller]
fn fails<T>(result: Result<T, impl Debug>, words: &str) {
    let error = format!("{:?}", result.err().expect("it should have failed"));
    assert!(error.contains(words), "{error}");
}
