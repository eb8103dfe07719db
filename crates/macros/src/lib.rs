//! `#[kernel]`, `#[helper]` and `#[derive(Plain)]`. Use them through `imbrex::gpu`.

use proc_macro::TokenStream;

mod function;
mod helper;
mod kernel;
mod lower;
mod names;
mod plain;
#[cfg(test)]
mod tests;

/// Turns the body for one item into a loop for the cores and a CUDA kernel for the device.
///
/// The first parameter is the item's index: `i: usize`, or `[row, col]: [usize; 2]`. Callers pass
/// the number of items in its place, and get a `Call` to offload. Each other parameter is one of:
///
/// | Type | Meaning |
/// |---|---|
/// | `T` | a scalar: a number, `bool`, array or `Plain` struct |
/// | `&[T]` | an input, which every item may read all of |
/// | `&mut T` | the item's own element of an output |
/// | `&mut [T]` | the item's own equal run of an output, in one dimension only |
///
/// An output marked `#[write_only]` is not copied in, and starts as zero. Scalars take at most
/// 4 KiB, less 24 bytes and 16 for each input and output. `#[kernel(fused)]` lets the device fuse
/// multiplications with additions, so its results may differ from the host's in the last bits.
///
/// The body is a subset of Rust, which `docs/kernels.md` describes. Integers wrap in every
/// profile. An index out of bounds or a division by zero comes back to the caller as an error.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    kernel::expand(options.into(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Makes a function callable from kernels and from other helpers, in any module or crate.
///
/// The body is in the same subset as a kernel's, and may not be recursive. Ordinary Rust can call
/// the function too: its integers still wrap, and what would be a kernel's error is a panic.
#[proc_macro_attribute]
pub fn helper(options: TokenStream, item: TokenStream) -> TokenStream {
    helper::expand(options.into(), item.into())
        .unwrap_or_else(syn::Error::into_compile_error)
        .into()
}

/// Lets kernels use a `#[repr(C)]` struct of numbers, arrays and other such structs.
///
/// It also implements `bytemuck::Pod` and `Zeroable`. The struct must be `Copy`, and padding is a
/// compile error.
#[proc_macro_derive(Plain)]
pub fn plain(item: TokenStream) -> TokenStream {
    plain::expand(item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}
