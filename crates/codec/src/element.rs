//! The types of number that an array may hold.

use bytemuck::Pod;
use serde::{Deserialize, Serialize};
use std::fmt;

mod sealed {
    pub trait Sealed {}
}

/// A number that an array may hold: `f32`, `f64`, or an integer of 8 to 64 bits.
pub trait Element: Pod + Send + Sync + sealed::Sealed {
    /// Which one it is.
    #[doc(hidden)]
    const TYPE: Type;
}

macro_rules! types {
    ($($variant:ident $number:ident),*) => {
        /// The type of an array's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        pub enum Type {
            $(#[doc = concat!("`", stringify!($number), "`")] $variant),*
        }

        impl Type {
            /// The bytes in one element.
            pub const fn size(self) -> usize {
                match self {
                    $(Self::$variant => size_of::<$number>()),*
                }
            }
        }

        impl fmt::Display for Type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self {
                    $(Self::$variant => stringify!($number)),*
                })
            }
        }

        $(
            impl sealed::Sealed for $number {}
            impl Element for $number {
                const TYPE: Type = Type::$variant;
            }
        )*
    };
}

types!(F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64);

impl Type {
    /// Whether it is `f32` or `f64`.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F64)
    }
}
