mod chooser;
mod chunks;
mod model;
mod names;
mod python;

use imbrex_core::Bytes;

fn bytes<T: bytemuck::Pod>(values: &[T]) -> Bytes {
    Bytes::copy_of(bytemuck::cast_slice(values))
}

/// Bytes that nothing compresses.
fn noise(len: usize) -> Bytes {
    Bytes::copy_of(&(0..len as u64).map(|at| imbrex_kit::bench::mix(at) as u8).collect::<Vec<_>>())
}

/// A chunk as it would be stored.
fn joined(encoded: &crate::Encoded) -> Vec<u8> {
    [&encoded.head[..], &encoded.body[..]].concat()
}

/// Every compressor with every shuffle.
fn lossless() -> impl Iterator<Item = crate::Codec> {
    let with = |name| ["noshuffle", "shuffle", "bitshuffle"].map(|it| format!("{name}:{it}"));
    ["lz4", "zstd", "zlib"].into_iter().flat_map(with).map(|name| name.parse().unwrap())
}
