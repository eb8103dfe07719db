//! The types that exist on both sides, and how CUDA C spells them.

use bytemuck::Pod;

use crate::Unit;

/// A type that a kernel can hold in a variable.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot use the type `{Self}`",
    label = "not available on a device",
    note = "use integers of up to 64 bits, `f32`, `f64`, `bool`, arrays, tuples of up to four, \
            slices, or a struct with `#[derive(Plain)]`"
)]
pub trait Value {
    /// The same type without lifetimes.
    #[doc(hidden)]
    type Shape: Value + 'static;

    /// Its name in CUDA C.
    #[doc(hidden)]
    fn name(unit: &mut Unit) -> String;

    /// This value as a C initialiser that is a constant expression.
    #[doc(hidden)]
    fn spell(&self, unit: &mut Unit) -> String;
}

/// A type whose bytes mean the same on the host and on a device: a number, an array of such
/// types, or a struct with `#[derive(Plain)]`.
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be copied to a device",
    label = "not plain data",
    note = "use integers of up to 64 bits, `f32`, `f64`, arrays of them, or a struct with \
            `#[derive(Plain)]`; store a `bool` as a `u8`"
)]
pub trait Plain: Pod + Value {}

/// A type that a kernel can take by value.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot take `{Self}` by value",
    note = "pass a number, a `bool`, an array of numbers or a struct with `#[derive(Plain)]`; \
            pass many values as `&[T]`"
)]
pub trait Scalar: Value + Copy {
    /// The bytes that travel.
    fn bytes(&self) -> &[u8];

    /// The inverse of [`Scalar::bytes`], at any alignment.
    fn read(bytes: &[u8]) -> Self;
}

#[diagnostic::do_not_recommend]
impl<T: Plain> Scalar for T {
    #[inline]
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    #[inline]
    fn read(bytes: &[u8]) -> Self {
        bytemuck::pod_read_unaligned(bytes)
    }
}

impl Scalar for bool {
    #[inline]
    fn bytes(&self) -> &[u8] {
        bytemuck::bytes_of(self)
    }

    #[inline]
    fn read(bytes: &[u8]) -> Self {
        bytes != [0]
    }
}

macro_rules! integers {
    ($($rust:ident $c:literal)*) => {$(
        impl Plain for $rust {}

        impl Value for $rust {
            type Shape = Self;

            fn name(_: &mut Unit) -> String {
                $c.into()
            }

            fn spell(&self, _: &mut Unit) -> String {
                format!("{}({self:#x}ull)", $c)
            }
        }
    )*};
}
integers!(u8 "u8" u16 "u16" u32 "u32" u64 "u64" usize "u64");
integers!(i8 "i8" i16 "i16" i32 "i32" i64 "i64" isize "i64");

macro_rules! floats {
    ($($rust:ident $suffix:literal)*) => {$(
        impl Plain for $rust {}

        impl Value for $rust {
            type Shape = Self;

            fn name(_: &mut Unit) -> String {
                stringify!($rust).into()
            }

            fn spell(&self, unit: &mut Unit) -> String {
                if !self.is_finite() {
                    let (float, bits) = (stringify!($rust), self.to_bits().spell(unit));
                    return format!("__builtin_bit_cast({float}, {bits})");
                }
                let sign = if self.is_sign_negative() { "-" } else { "" };
                let digits = Self::MANTISSA_DIGITS as i32 - 1;
                let bits = self.abs().to_bits();
                let (exponent, fraction) = ((bits >> digits) as i32, bits & ((1 << digits) - 1));
                let whole = if exponent == 0 { fraction } else { fraction | 1 << digits };
                let power = exponent.max(1) - (Self::MAX_EXP - 1) - digits;
                // Hexadecimal, so that no compiler has to round.
                format!("{sign}{whole:#x}p{power}{} /* {self:?} */", $suffix)
            }
        }
    )*};
}
floats!(f32 "f" f64 "");

impl Value for bool {
    type Shape = Self;

    fn name(_: &mut Unit) -> String {
        "bool".into()
    }

    fn spell(&self, _: &mut Unit) -> String {
        self.to_string()
    }
}

impl<T: Plain, const N: usize> Plain for [T; N] {}

impl<T: Value, const N: usize> Value for [T; N] {
    type Shape = [T::Shape; N];

    fn name(unit: &mut Unit) -> String {
        const { assert!(N > 0, "an array in a kernel needs at least one element") };
        format!("Array<{}, {N}>", T::name(unit))
    }

    fn spell(&self, unit: &mut Unit) -> String {
        format!("{{{{{}}}}}", spell_all(self, unit))
    }
}

fn spell_all<T: Value>(values: &[T], unit: &mut Unit) -> String {
    values.iter().map(|value| value.spell(unit)).collect::<Vec<_>>().join(", ")
}

// CUDA C does without `const`: rustc has already checked every write.
macro_rules! references {
    ($($mutable:tt)?) => {
        impl<T: Value> Value for &$($mutable)? T {
            type Shape = &'static T::Shape;

            fn name(unit: &mut Unit) -> String {
                format!("{}*", T::name(unit))
            }

            fn spell(&self, unit: &mut Unit) -> String {
                let (name, value) = (T::name(unit), T::spell(self, unit));
                format!("const_cast<{name}*>({})", unit.table(&name, &value))
            }
        }

        impl<T: Value> Value for &$($mutable)? [T] {
            type Shape = &'static [T::Shape];

            fn name(unit: &mut Unit) -> String {
                format!("Slice<{}>", T::name(unit))
            }

            fn spell(&self, unit: &mut Unit) -> String {
                if self.is_empty() {
                    return "{}".into();
                }
                let (name, values) = (T::name(unit), spell_all(self, unit));
                let table = unit.table(&name, &values);
                format!("{{{{const_cast<{name}*>({table}), {}}}}}", self.len())
            }
        }
    };
}
references!();
references!(mut);

impl Value for () {
    type Shape = Self;

    fn name(_: &mut Unit) -> String {
        "Unit".into()
    }

    fn spell(&self, _: &mut Unit) -> String {
        "{}".into()
    }
}

macro_rules! tuple {
    ($($part:ident $at:tt)*) => {
        impl<$($part: Value),*> Value for ($($part,)*) {
            type Shape = ($($part::Shape,)*);

            fn name(unit: &mut Unit) -> String {
                let parts = [$($part::name(unit)),*];
                format!("Tuple{}<{}>", parts.len(), parts.join(", "))
            }

            fn spell(&self, unit: &mut Unit) -> String {
                format!("{{{}}}", [$(self.$at.spell(unit)),*].join(", "))
            }
        }
    };
}
tuple!(A 0);
tuple!(A 0 B 1);
tuple!(A 0 B 1 C 2);
tuple!(A 0 B 1 C 2 D 3);
