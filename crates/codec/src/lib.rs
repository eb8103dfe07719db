//! Compression for imbrex's output, and the model of when it pays.
//!
//! [`encode`] and [`decode`] handle one chunk of an array, in a form that Zarr's and HDF5's
//! readers know. [`compress`] and [`decompress`] handle bytes of any length, on several threads.
//! [`model`] predicts whether a codec saves time, and a [`Chooser`] acts on that as data arrives.

mod blosc;
mod chooser;
mod chunk;
mod codec;
mod element;
mod ffi;
mod hdf5;
#[doc(hidden)]
pub mod model;
#[cfg(test)]
mod tests;
mod zfp;

#[doc(hidden)]
pub use blosc::{compress, decompress};
#[doc(hidden)]
pub use chooser::{Chooser, Conditions};
#[doc(hidden)]
pub use chunk::{Encoded, Framing, MAX_CHUNK, decode, encode};
pub use codec::{Codec, Compressor, ParseCodecError, Shuffle};
pub use element::Element;
#[doc(hidden)]
pub use element::Type;
#[doc(hidden)]
pub use model::{Rates, Trial, survey};
