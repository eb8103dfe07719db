//! The codecs and their names.

use serde::{Deserialize, Serialize};
use std::fmt;
use std::str::FromStr;

/// The lossless compressor inside blosc.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Compressor {
    /// The fastest.
    Lz4,
    /// Slower than lz4, with smaller output.
    Zstd,
    /// The slowest, and the only one that every HDF5 reader has.
    Zlib,
}

/// How elements are rearranged before compression, so that like bytes lie together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Shuffle {
    /// Left as they are. This suits scattered values among zeros.
    None,
    /// The first byte of every element, then the second, and so on.
    Byte,
    /// The same, bit by bit.
    Bit,
}

/// How data is reduced.
///
/// As text it is `auto`, `none`, `zfp:BOUND`, or `lz4`, `zstd` or `zlib`. The last three may be
/// followed by `:noshuffle`, `:shuffle` (the default) or `:bitshuffle`, and by a level from `:1`
/// (the default) to `:9`.
///
/// ```
/// # mod imbrex { pub use imbrex_codec as io; }
/// use imbrex::io::{Codec, Compressor, Shuffle};
///
/// let small = Codec::Blosc { compressor: Compressor::Zstd, shuffle: Shuffle::Bit, level: 3 };
/// assert_eq!("zstd:bitshuffle:3".parse(), Ok(small));
/// assert_eq!(Codec::Zfp { bound: 1e-6 }.to_string(), "zfp:1e-6");
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Codec {
    /// Stored as it is.
    None,
    /// Lossless compression.
    Blosc {
        /// What compresses.
        compressor: Compressor,
        /// What is done first.
        shuffle: Shuffle,
        /// From 1, the fastest, to 9, the smallest.
        level: u8,
    },
    /// Lossy compression of floats. A chunk that holds a NaN or an infinity, or in which zfp
    /// would break the bound, is stored exactly.
    Zfp {
        /// The largest absolute error in any value. It must be positive and finite.
        bound: f64,
    },
    /// Whichever lossless codec writes fastest, which may be none.
    #[default]
    Auto,
}

const FORMS: &str = "use auto, none, zfp:BOUND, or lz4, zstd or zlib with an optional \
                     :noshuffle, :shuffle or :bitshuffle and :LEVEL, as in zstd:bitshuffle:3";

impl Codec {
    /// lz4 at level 1, after a byte shuffle.
    pub const LZ4: Self = Self::fast(Compressor::Lz4, Shuffle::Byte);
    /// zstd at level 1, after a byte shuffle.
    pub const ZSTD: Self = Self::fast(Compressor::Zstd, Shuffle::Byte);
    /// zlib at level 1, after a byte shuffle.
    pub const ZLIB: Self = Self::fast(Compressor::Zlib, Shuffle::Byte);

    pub(crate) const fn fast(compressor: Compressor, shuffle: Shuffle) -> Self {
        Self::Blosc { compressor, shuffle, level: 1 }
    }

    /// Refuses a level or a bound that is out of range.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), String> {
        match *self {
            Self::Blosc { level, .. } if !(1..=9).contains(&level) => Err(bad_level(level)),
            Self::Zfp { bound } if !(bound > 0.0 && bound.is_finite()) => Err(bad_bound(bound)),
            _ => Ok(()),
        }
    }
}

fn bad_level(level: impl fmt::Display) -> String {
    format!("the compression level is {level}; give one from 1 to 9, or use the codec `none`")
}

fn bad_bound(bound: impl fmt::Display) -> String {
    format!(
        "zfp's error bound is `{bound}`; give a positive, finite number, as in zfp:1e-6, or use \
         a lossless codec"
    )
}

/// Why a text names no [`Codec`], and which do. With `?` it becomes a usage error of the job.
#[derive(Clone, PartialEq, Eq)]
pub struct ParseCodecError(String);

impl fmt::Display for ParseCodecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// The same as `Display`, since this is what `unwrap` prints.
impl fmt::Debug for ParseCodecError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for ParseCodecError {}

impl FromStr for Codec {
    type Err = ParseCodecError;

    fn from_str(text: &str) -> Result<Self, ParseCodecError> {
        Self::named(text).map_err(ParseCodecError)
    }
}

impl Codec {
    fn named(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let words: Vec<&str> = lower.split(':').map(str::trim).collect();
        let unknown = || format!("`{text}` is not a codec; {FORMS}");
        let (compressor, options) = match words[..] {
            ["auto"] => return Ok(Self::Auto),
            ["none"] => return Ok(Self::None),
            ["zfp"] => return Err("zfp needs a bound on the absolute error, as in zfp:1e-6".into()),
            ["zfp", bound] => {
                let codec = Self::Zfp { bound: bound.parse().map_err(|_| bad_bound(bound))? };
                return codec.check().map(|()| codec).map_err(|_| bad_bound(bound));
            }
            ["lz4", ..] => (Compressor::Lz4, &words[1..]),
            ["zstd", ..] => (Compressor::Zstd, &words[1..]),
            ["zlib", ..] => (Compressor::Zlib, &words[1..]),
            _ => return Err(unknown()),
        };
        let (shuffle, rest) = match options {
            ["noshuffle", rest @ ..] => (Shuffle::None, rest),
            ["bitshuffle", rest @ ..] => (Shuffle::Bit, rest),
            ["shuffle", rest @ ..] | rest => (Shuffle::Byte, rest),
        };
        let level = match rest {
            [] => 1,
            [level] if level.parse::<f64>().is_ok() => {
                level.parse().map_err(|_| bad_level(level))?
            }
            _ => return Err(unknown()),
        };
        let codec = Self::Blosc { compressor, shuffle, level };
        codec.check().map(|()| codec)
    }
}

/// The shortest text that parses to this codec.
impl fmt::Display for Codec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::None => f.pad("none"),
            Self::Auto => f.pad("auto"),
            Self::Zfp { bound } => f.pad(&format!("zfp:{bound:e}")),
            Self::Blosc { compressor, shuffle, level } => {
                let name = match compressor {
                    Compressor::Lz4 => "lz4",
                    Compressor::Zstd => "zstd",
                    Compressor::Zlib => "zlib",
                };
                let shuffle = match shuffle {
                    Shuffle::None => ":noshuffle",
                    Shuffle::Byte => "",
                    Shuffle::Bit => ":bitshuffle",
                };
                let level = if level == 1 { String::new() } else { format!(":{level}") };
                f.pad(&format!("{name}{shuffle}{level}"))
            }
        }
    }
}
