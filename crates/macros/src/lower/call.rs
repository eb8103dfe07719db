//! Calls of helpers, and of the methods of numbers and slices.

use proc_macro2::{Ident, Span};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprCall, ExprMethodCall, Member, Path, Result};

use super::place::sequence;
use super::{Both, Lower, alias, bare, op};
use crate::names::{capitalised, ours, refuse, support};

/// The methods of numbers, by how many arguments follow the receiver.
const METHODS: [&str; 3] = [
    "abs signum sqrt cbrt floor ceil round round_ties_even trunc fract recip exp exp2 exp_m1 ln \
     ln_1p log2 log10 sin cos tan sin_cos asin acos atan sinh cosh tanh asinh acosh atanh \
     to_degrees to_radians is_nan is_finite is_infinite is_sign_negative is_sign_positive to_bits \
     wrapping_neg wrapping_abs unsigned_abs swap_bytes reverse_bits count_ones count_zeros \
     leading_zeros trailing_zeros is_power_of_two",
    "min max powi powf log atan2 hypot copysign div_euclid rem_euclid pow div_ceil abs_diff \
     is_multiple_of wrapping_add wrapping_sub wrapping_mul wrapping_div wrapping_rem wrapping_pow \
     wrapping_shl wrapping_shr saturating_add saturating_sub saturating_mul rotate_left \
     rotate_right",
    "clamp mul_add",
];

/// The operations that take their site as a last argument.
const FALLIBLE: &str =
    "div rem div_euclid rem_euclid div_ceil wrapping_div wrapping_rem clamp swap copy_from_slice";

const NUMBERS: &str = "u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64";

const ITERATORS: &str = "iter iter_mut into_iter rev step_by enumerate zip skip take copied cloned \
     map filter fold sum product for_each any all collect count chunks windows";

fn listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|known| known == name)
}

pub(super) fn check_arity(name: &Ident, wanted: usize, given: usize) -> Result<()> {
    if given == wanted {
        return Ok(());
    }
    let plural = if wanted == 1 { "" } else { "s" };
    refuse(name, format!("`{name}` takes {wanted} argument{plural}, not {given}"))
}

/// How many arguments follow the receiver of the method `name` of a number.
fn arity(name: &Ident) -> Result<usize> {
    let text = name.to_string();
    if let Some(arity) = METHODS.iter().position(|list| listed(list, &text)) {
        return Ok(arity);
    }
    let advice = match text.as_str() {
        _ if listed(ITERATORS, &text) => "write a `for` loop over a range, an array or a slice",
        "into" | "try_into" | "try_from" => "convert with `as`",
        "clone" => "every value is `Copy`, so leave it out",
        "get" | "get_mut" | "get_unchecked" | "first" | "last" => "index with `[i]`",
        _ if text.starts_with("checked_") || text.starts_with("overflowing_") => {
            "use the `wrapping_` or `saturating_` form"
        }
        _ => "write a `#[helper]` function, or see docs/kernels.md for the methods it can",
    };
    refuse(name, format!("a kernel cannot call `{name}` here; {advice}"))
}

impl Lower {
    /// Calls the operation `name`, which both sides define.
    pub(super) fn apply(&mut self, name: &str, at: Span, mut args: Vec<Both>) -> Both {
        if listed(FALLIBLE, name) {
            args.push(self.site(at));
        }
        let (rust, c): (Vec<_>, Vec<_>) = args.into_iter().map(|arg| (arg.rust, arg.c)).unzip();
        let function = op(name, at);
        Both {
            rust: quote_spanned!(ours(at)=> #function(#(#rust),*)),
            c: self.temporary(format!("op_{name}({})", c.join(", "))),
        }
    }

    fn values<'e>(&mut self, args: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Both>> {
        args.into_iter().map(|arg| self.value(arg)).collect()
    }

    pub(super) fn method(&mut self, call: &ExprMethodCall) -> Result<Both> {
        let (name, at) = (call.method.to_string(), ours(call.method.span()));
        let wanted = match name.as_str() {
            "len" | "is_empty" => 0,
            "fill" | "copy_from_slice" => 1,
            "swap" => 2,
            _ => arity(&call.method)?,
        };
        check_arity(&call.method, wanted, call.args.len())?;
        if let Some(types) = &call.turbofish {
            return refuse(types, format!("`{name}` takes no types"));
        }
        match name.as_str() {
            "len" | "is_empty" => {
                let Both { rust, c } = self.run(&call.receiver, false)?;
                let (all, method) = (sequence("all", false, at), &call.method);
                let c =
                    self.temporary(format!("{c}.len{}", if name == "len" { "" } else { " == 0" }));
                Ok(Both { rust: quote_spanned!(at=> #rust.#all().#method()), c })
            }
            "fill" | "copy_from_slice" | "swap" => {
                let Both { rust: base, c: run } = self.run(&call.receiver, true)?;
                let mut args = self.values(&call.args)?;
                if listed(FALLIBLE, &name) {
                    args.push(self.site(call.method.span()));
                }
                let (rust, c): (Vec<_>, Vec<_>) = args.into_iter().map(|a| (a.rust, a.c)).unzip();
                let method = sequence(&name, false, at);
                Ok(Both {
                    rust: quote_spanned!(at=> #base.#method(#(#rust),*)),
                    c: self.outcome(format!("op_{name}({run}, {})", c.join(", "))),
                })
            }
            _ => {
                let mut args = vec![self.operand(&call.receiver)?];
                args.extend(self.values(&call.args)?);
                Ok(self.apply(&name, call.method.span(), args))
            }
        }
    }

    pub(super) fn call(&mut self, call: &ExprCall) -> Result<Both> {
        let path = match bare(&call.func) {
            Expr::Path(path) if path.qself.is_none() && self.find(&path.path).is_none() => {
                &path.path
            }
            other => {
                return refuse(other, "a kernel can only call a `#[helper]` function by its name");
            }
        };
        if let Some(generic) = path.segments.iter().find(|part| !part.arguments.is_none()) {
            return refuse(generic, "a kernel cannot call generic functions; write a `#[helper]`");
        }
        let names: Vec<_> = path.segments.iter().map(|part| &part.ident).collect();
        let is_type = |name: &Ident| capitalised(name) || listed(NUMBERS, &name.to_string());
        match names[..] {
            [name] if ["Some", "Ok", "Err"].iter().any(|variant| name == variant) => {
                refuse(name, "a kernel has no `Option` or `Result`; use a tuple with a `bool`")
            }
            [.., name] if capitalised(name) => {
                let fields = call.args.iter().enumerate().map(|(n, arg)| (Member::from(n), arg));
                self.structure(ours(call.span()), path, fields.collect(), None)
            }
            [.., owner, name] if is_type(owner) => self.associated(call, path, name),
            [root, _, ..] if root == "std" || root == "core" => refuse(
                path,
                "a kernel cannot call into `std`; use a method such as `a.min(b)`, or write a \
                 `#[helper]` function",
            ),
            [name] if *name == self.function => {
                refuse(name, "a kernel or helper cannot call itself; write a loop")
            }
            _ => self.helper(call, path),
        }
    }

    /// `f32::sqrt(x)`, `f64::from(x)` and the like.
    fn associated(&mut self, call: &ExprCall, path: &Path, name: &Ident) -> Result<Both> {
        let (at, text) = (ours(call.span()), name.to_string());
        let owner = path.segments.iter().take(path.segments.len() - 1);
        let root = &path.leading_colon;
        let owner = quote!(#root #(#owner)::*);
        let converts = text == "from" || text == "from_bits";
        check_arity(name, if converts { 1 } else { arity(name)? + 1 }, call.args.len())?;
        let mut args = self.values(&call.args)?;
        let Both { rust: first, c } = &args[0];
        match text.as_str() {
            "from" => {
                let primitive = op("primitive", at);
                let from = quote_spanned!(at=> <#owner as ::core::convert::From<_>>::from);
                let rust = quote_spanned!(at=> #from(#primitive(#first)));
                Ok(Both { rust, c: self.convert(&owner, c) })
            }
            "from_bits" => {
                let from_bits = op("from_bits", at);
                let rust = quote_spanned!(at=> #from_bits::<#owner>(#first));
                Ok(Both { rust, c: self.temporary(format!("op_from_bits({c})")) })
            }
            _ => {
                let primitive = op("primitive", at);
                args[0].rust = quote_spanned!(at=> #primitive::<#owner>(#first));
                Ok(self.apply(&text, name.span(), args))
            }
        }
    }

    fn helper(&mut self, call: &ExprCall, path: &Path) -> Result<Both> {
        let at = ours(path.span());
        let (rt, alias) = (support(at), alias(self.helpers.len(), at));
        self.helpers.push(path.clone());
        let name = self.hole(at, quote_spanned!(at=> helper::<#alias>()));
        let args = self.values(&call.args)?;
        let passed =
            args.iter().enumerate().map(|(n, arg)| format!(", coerce<{name}_{n}>({})", arg.c));
        let c = self.outcome(format!("{name}(status{})", passed.collect::<String>()));
        let args = args.iter().map(|arg| arg.rust.to_token_stream());
        Ok(Both { rust: quote_spanned!(at=> <#alias as #rt::Helper>::RUN(#(#args),*)), c })
    }
}
