//! Operators for reductions.

/// A way to combine two values into one. It must be associative, up to rounding.
///
/// It need not commute: `left` always comes from lower indices than `right`. Each built-in
/// operator also works element by element on a `Vec` or an array.
///
/// ```
/// # use imbrex_runtime as imbrex;
/// use imbrex::{Op, Reduce};
///
/// /// Joins texts, in the order of their actors.
/// struct Join;
///
/// impl Op<String> for Join {
///     fn identity() -> String {
///         String::new()
///     }
///     fn combine(left: String, right: String) -> String {
///         left + &right
///     }
/// }
///
/// const REPORT: Reduce<String, Join> = Reduce::to_driver("report");
/// assert_eq!(Join::combine("a".into(), "b".into()), "ab");
/// ```
pub trait Op<T>: 'static {
    /// Set this only if neither order nor grouping changes a single bit of the result. Shares
    /// are then merged as they come, which keeps messages small under any placement.
    const ANY_ORDER: bool = false;

    /// The result over no actors.
    fn identity() -> T;

    /// Combines two values.
    fn combine(left: T, right: T) -> T;
}

/// Adds numbers. Integers wrap on overflow.
#[derive(Clone, Copy, Debug)]
pub struct Sum;
/// Multiplies numbers. Integers wrap on overflow.
#[derive(Clone, Copy, Debug)]
pub struct Product;
/// The smallest number, or NaN if any is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Min;
/// The largest number, or NaN if any is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Max;
/// Whether every value is `true`.
#[derive(Clone, Copy, Debug)]
pub struct All;
/// Whether some value is `true`.
#[derive(Clone, Copy, Debug)]
pub struct Any;

macro_rules! op {
    ($op:ty, $value:ty, $any_order:expr, $identity:expr, $combine:expr) => {
        impl Op<$value> for $op {
            const ANY_ORDER: bool = $any_order;

            fn identity() -> $value {
                $identity
            }

            #[inline]
            fn combine(left: $value, right: $value) -> $value {
                $combine(left, right)
            }
        }
    };
}

macro_rules! integer_ops {
    ($($int:ty),*) => {$(
        op!(Sum, $int, true, 0, <$int>::wrapping_add);
        op!(Product, $int, true, 1, <$int>::wrapping_mul);
        op!(Min, $int, true, <$int>::MAX, <$int>::min);
        op!(Max, $int, true, <$int>::MIN, <$int>::max);
    )*};
}

macro_rules! float_ops {
    ($($float:ty),*) => {$(
        op!(Sum, $float, false, 0.0, std::ops::Add::add);
        op!(Product, $float, false, 1.0, std::ops::Mul::mul);
        float_ops!(@pick Min, $float, <$float>::INFINITY, min_by);
        float_ops!(@pick Max, $float, <$float>::NEG_INFINITY, max_by);
    )*};
    // The total order tells -0 from 0, and one NaN stands for all, so order cannot show.
    (@pick $op:ty, $float:ty, $identity:expr, $pick:ident) => {
        op!($op, $float, true, $identity, |left: $float, right: $float| {
            if left.is_nan() || right.is_nan() {
                <$float>::NAN
            } else {
                std::cmp::$pick(left, right, <$float>::total_cmp)
            }
        });
    };
}

macro_rules! elementwise {
    ($($op:ty),*) => {$(
        /// Element by element. A shorter share counts as padded with the identity.
        impl<T> Op<Vec<T>> for $op where $op: Op<T> {
            const ANY_ORDER: bool = <$op as Op<T>>::ANY_ORDER;

            fn identity() -> Vec<T> {
                Vec::new()
            }

            fn combine(left: Vec<T>, right: Vec<T>) -> Vec<T> {
                zip_longest(left, right, <$op as Op<T>>::combine)
            }
        }

        /// Element by element.
        impl<T: Copy, const N: usize> Op<[T; N]> for $op where $op: Op<T> {
            const ANY_ORDER: bool = <$op as Op<T>>::ANY_ORDER;

            fn identity() -> [T; N] {
                [<$op as Op<T>>::identity(); N]
            }

            fn combine(left: [T; N], right: [T; N]) -> [T; N] {
                std::array::from_fn(|i| <$op as Op<T>>::combine(left[i], right[i]))
            }
        }
    )*};
}

fn zip_longest<T>(mut left: Vec<T>, mut right: Vec<T>, combine: impl Fn(T, T) -> T) -> Vec<T> {
    let both = left.len().min(right.len());
    let rest = if left.len() > both { left.split_off(both) } else { right.split_off(both) };
    let mut all: Vec<T> = left.into_iter().zip(right).map(|(a, b)| combine(a, b)).collect();
    all.extend(rest);
    all
}

integer_ops!(u8, u16, u32, u64, u128, usize, i8, i16, i32, i64, i128, isize);
float_ops!(f32, f64);
op!(All, bool, true, true, std::ops::BitAnd::bitand);
op!(Any, bool, true, false, std::ops::BitOr::bitor);
elementwise!(Sum, Product, Min, Max, All, Any);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn float_extremes_do_not_depend_on_order() {
        let values = [0.0, -0.0, 1.5, f64::NAN, -f64::NAN, f64::NEG_INFINITY];
        for (a, b) in values.iter().flat_map(|&a| values.map(|b| (a, b))) {
            assert_eq!(Max::combine(a, b).to_bits(), Max::combine(b, a).to_bits());
            assert_eq!(Min::combine(a, b).is_nan(), a.is_nan() || b.is_nan());
        }
    }

    #[test]
    fn vectors_of_unequal_length_keep_their_tails() {
        assert_eq!(<Sum as Op<Vec<u8>>>::combine(vec![1], vec![2, 3]), [3, 3]);
        assert_eq!(<Sum as Op<Vec<u8>>>::combine(vec![2, 3], vec![]), [2, 3]);
    }
}
