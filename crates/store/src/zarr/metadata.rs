//! An array's `zarr.json`.

use crate::layout::VERSION;
use crate::{Dataset, Error, Result, Written, grid, json};
use bytemuck::pod_read_unaligned as from_bytes;
use imbrex_codec::{Codec, Compressor, Framing, Shuffle, Type};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::BTreeSet;
use std::path::Path;
use zarrs_metadata::v3::{ArrayMetadataV3, FillValueMetadataV3 as Fill, MetadataV3};

#[cfg(target_endian = "big")]
compile_error!("output is written and read as little-endian");

const TYPES: [Type; 10] = {
    use Type::*;
    [F32, F64, I8, I16, I32, I64, U8, U16, U32, U64]
};

fn type_name(element: Type) -> &'static str {
    match element {
        Type::F32 => "float32",
        Type::F64 => "float64",
        Type::I8 => "int8",
        Type::I16 => "int16",
        Type::I32 => "int32",
        Type::I64 => "int64",
        Type::U8 => "uint8",
        Type::U16 => "uint16",
        Type::U32 => "uint32",
        Type::U64 => "uint64",
    }
}

/// All that it takes to find an array's values. Its numbers are within the limits in [`grid`].
pub(super) struct Geometry {
    pub(super) element: Type,
    pub(super) shape: Vec<u64>,
    pub(super) chunk: Vec<u64>,
    /// The chunks in a shard along each axis.
    pub(super) chunks: Vec<u64>,
    pub(super) framing: Framing,
    /// The bytes of the value that a missing chunk is full of.
    pub(super) fill: Vec<u8>,
    /// The shards that exist, if any chunk may be missing.
    pub(super) sparse: Option<BTreeSet<Vec<u64>>>,
}

/// The configuration of the codec `sharding_indexed`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Sharding {
    chunk_shape: Vec<u64>,
    codecs: Vec<MetadataV3>,
    index_codecs: Vec<MetadataV3>,
    index_location: Option<String>,
}

/// Our own attribute.
#[derive(Deserialize)]
struct Ours {
    shards: Option<BTreeSet<Vec<u64>>>,
    checksum: u32,
}

enum Flaw {
    Damage(String),
    Feature(String),
}

pub(super) fn not_ours(path: &Path) -> Error {
    Error::at(path, "was not written by imbrex; read it with a Zarr library")
}

impl Geometry {
    pub(super) fn new(dataset: &Dataset, written: &Written) -> Self {
        Self {
            element: dataset.element,
            shape: written.shape.clone(),
            chunk: dataset.chunk.clone(),
            chunks: written.chunks.clone(),
            framing: dataset.framing,
            fill: dataset.fill().map_or_else(|| vec![0; dataset.element.size()], <[u8]>::to_vec),
            sparse: dataset.fill().map(|_| written.shards.iter().cloned().collect()),
        }
    }

    /// The cells in a shard along each axis.
    pub(super) fn shard(&self) -> Vec<u64> {
        self.chunk.iter().zip(&self.chunks).map(|(cells, chunks)| cells * chunks).collect()
    }

    /// Covers what would change the values that are read, however the JSON is spaced or ordered.
    fn checksum(&self) -> u32 {
        let Self { element, shape, chunk, chunks, framing, fill, sparse } = self;
        let framing = [Framing::Plain, Framing::Blosc, Framing::Zfp].map(|f| f == *framing);
        let all = json!([type_name(*element), shape, chunk, chunks, framing, fill, sparse]);
        crc32c::crc32c(all.to_string().as_bytes())
    }

    pub(super) fn to_json(
        &self,
        codec: Codec,
        dimensions: Vec<String>,
        mut attributes: Map<String, Value>,
    ) -> Value {
        let mut ours = json!({ "layout": VERSION, "checksum": self.checksum() });
        if let Some(shards) = &self.sparse {
            ours["shards"] = json!(shards);
        }
        attributes.insert("imbrex".into(), ours);
        let bytes = json!({ "name": "bytes", "configuration": { "endian": "little" } });
        let crc = json!({ "name": "crc32c" });
        let inner = match codec {
            Codec::None => json!([bytes, crc]),
            // Mode 4 is zfp's fixed accuracy.
            Codec::Zfp { bound } => json!([
                { "name": "numcodecs.zfpy", "configuration": { "mode": 4, "tolerance": bound } },
                crc,
            ]),
            _ => json!([bytes, blosc(codec, self.element), crc]),
        };
        let sharding = json!({
            "chunk_shape": self.chunk,
            "codecs": inner,
            "index_codecs": [bytes, crc],
            "index_location": "end",
        });
        json!(
            ArrayMetadataV3::new(
                self.shape.clone(),
                configured("regular", json!({ "chunk_shape": self.shard() })),
                MetadataV3::new(type_name(self.element)),
                fill_to_json(self.element, &self.fill),
                vec![configured("sharding_indexed", sharding)],
            )
            .with_chunk_key_encoding(configured("default", json!({ "separator": "." })))
            .with_dimension_names(Some(dimensions))
            .with_attributes(attributes)
        )
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        let value = json::read(path)?;
        if !json::is_ours(path, &value["attributes"])? {
            return Err(not_ours(path));
        }
        Self::parse(&value).map_err(|flaw| match flaw {
            Flaw::Damage(why) => Error::damaged(path, why),
            Flaw::Feature(what) => Error::at(
                path,
                format_args!("uses {what}, which imbrex does not read; use a Zarr library"),
            ),
        })
    }

    fn parse(value: &Value) -> Result<Self, Flaw> {
        let damage = |why: &str| Flaw::Damage(why.into());
        let invalid = |error: serde_json::Error| Flaw::Damage(error.to_string());
        let array = ArrayMetadataV3::deserialize(value).map_err(invalid)?;
        let ours = Ours::deserialize(&value["attributes"]["imbrex"]).map_err(invalid)?;
        check_features(&array)?;
        let element = TYPES.into_iter().find(|&t| type_name(t) == array.data_type.name());
        let element =
            element.ok_or_else(|| Flaw::Feature(format!("the type {}", array.data_type)))?;
        let sharding =
            Sharding::deserialize(&value["codecs"][0]["configuration"]).map_err(invalid)?;
        let framing = framing(&sharding)?;
        let shard =
            Vec::<u64>::deserialize(setting(&array.chunk_grid, "chunk_shape")).map_err(invalid)?;

        let (shape, chunk) = (array.shape, sharding.chunk_shape);
        if !(1..=3).contains(&shape.len()) || [chunk.len(), shard.len()] != [shape.len(); 2] {
            return Err(damage("its shapes do not all have the same 1 to 3 axes"));
        }
        if grid::bytes(&shape, element).is_none() || grid::chunk_bytes(&chunk, element).is_none() {
            return Err(damage(
                "an array may hold 2^62 bytes, and a chunk from one value to 1 GiB",
            ));
        }
        let chunks: Vec<u64> = shard.iter().zip(&chunk).map(|(cells, n)| cells / n).collect();
        let fill = fill_from_json(element, &array.fill_value)
            .ok_or_else(|| damage("its fill value is not of its type"))?;
        let geometry = Self { element, shape, chunk, chunks, framing, fill, sparse: ours.shards };
        if grid::slots(&geometry.chunks).is_none() || geometry.shard() != shard {
            return Err(damage("a shard must be 1 to 2^24 whole chunks"));
        }
        if geometry.checksum() != ours.checksum {
            return Err(damage("its type, shapes, codecs or fill value have been changed"));
        }
        Ok(geometry)
    }
}

fn configured(name: &str, configuration: Value) -> MetadataV3 {
    match configuration {
        Value::Object(map) => MetadataV3::new_with_configuration(name, map),
        _ => MetadataV3::new(name),
    }
}

fn setting<'a>(of: &'a MetadataV3, key: &str) -> &'a Value {
    of.configuration().and_then(|all| all.get(key)).unwrap_or(&Value::Null)
}

fn names(codecs: &[MetadataV3]) -> Vec<&str> {
    codecs.iter().map(MetadataV3::name).collect()
}

/// Each frame says how it was made, so under `auto` these settings matter only to other writers.
fn blosc(codec: Codec, element: Type) -> Value {
    let (compressor, shuffle, level) = match codec {
        Codec::Blosc { compressor, shuffle, level } => (compressor, shuffle, level),
        _ => (Compressor::Lz4, Shuffle::Byte, 5),
    };
    let cname = match compressor {
        Compressor::Zstd => "zstd",
        Compressor::Zlib => "zlib",
        _ => "lz4",
    };
    let shuffle = match shuffle {
        Shuffle::Byte => "shuffle",
        Shuffle::Bit => "bitshuffle",
        _ => "noshuffle",
    };
    json!({ "name": "blosc", "configuration": {
        "cname": cname, "clevel": level, "shuffle": shuffle, "typesize": element.size(),
        "blocksize": 0,
    }})
}

/// Refuses what Zarr allows in an array but we do not write.
fn check_features(array: &ArrayMetadataV3) -> Result<(), Flaw> {
    let keys = &array.chunk_key_encoding;
    let extension = array.additional_fields.iter().find(|(_, field)| field.must_understand());
    Err(Flaw::Feature(if let Some((name, _)) = extension {
        format!("the extension {name:?}")
    } else if !array.storage_transformers.is_empty() {
        "storage transformers".into()
    } else if array.chunk_grid.name() != "regular" {
        format!("the chunk grid {:?}", array.chunk_grid.name())
    } else if keys.name() != "default" || setting(keys, "separator") != "." {
        format!("the chunk keys {keys}")
    } else if names(&array.codecs) != ["sharding_indexed"] {
        format!("the codecs {:?}", names(&array.codecs))
    } else {
        return Ok(());
    }))
}

fn framing(sharding: &Sharding) -> Result<Framing, Flaw> {
    let refuse = |what: String| Err(Flaw::Feature(what));
    let mut all = sharding.codecs.iter().chain(&sharding.index_codecs);
    if all.any(|codec| setting(codec, "endian").as_str().is_some_and(|end| end != "little")) {
        return refuse("bytes that are not little-endian".into());
    }
    if sharding.index_location.as_ref().is_some_and(|place| place != "end") {
        return refuse("an index that is not at the end of its shard".into());
    }
    match (&*names(&sharding.codecs), &*names(&sharding.index_codecs)) {
        (["bytes", "crc32c"], ["bytes", "crc32c"]) => Ok(Framing::Plain),
        (["bytes", "blosc", "crc32c"], ["bytes", "crc32c"]) => Ok(Framing::Blosc),
        (["numcodecs.zfpy", "crc32c"], ["bytes", "crc32c"]) => Ok(Framing::Zfp),
        (codecs, index) => refuse(format!("the codecs {codecs:?} with an index of {index:?}")),
    }
}

fn fill_to_json(element: Type, bytes: &[u8]) -> Fill {
    match element {
        Type::F32 => from_bytes::<f32>(bytes).into(),
        Type::F64 => from_bytes::<f64>(bytes).into(),
        Type::I8 => from_bytes::<i8>(bytes).into(),
        Type::I16 => from_bytes::<i16>(bytes).into(),
        Type::I32 => from_bytes::<i32>(bytes).into(),
        Type::I64 => from_bytes::<i64>(bytes).into(),
        Type::U8 => from_bytes::<u8>(bytes).into(),
        Type::U16 => from_bytes::<u16>(bytes).into(),
        Type::U32 => from_bytes::<u32>(bytes).into(),
        Type::U64 => from_bytes::<u64>(bytes).into(),
    }
}

fn fill_from_json(element: Type, fill: &Fill) -> Option<Vec<u8>> {
    // The library slices a hexadecimal value by bytes, and would panic within a character.
    if fill.as_str().is_some_and(|text| !text.is_ascii()) {
        return None;
    }
    match element {
        Type::F32 => Some(fill.as_f32()?.to_le_bytes().into()),
        Type::F64 => Some(fill.as_f64()?.to_le_bytes().into()),
        _ => {
            let wide = fill.as_u64().or(fill.as_i64().map(i64::cast_unsigned))?.to_le_bytes();
            let bytes = &wide[..element.size()];
            (fill_to_json(element, bytes) == *fill).then(|| bytes.into())
        }
    }
}
