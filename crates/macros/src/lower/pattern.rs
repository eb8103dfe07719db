//! Patterns.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Expr, Lit, Pat, PatIdent, RangeLimits, Result, Token, UnOp};

use super::value::check_literal;
use super::{Lower, bare};
use crate::names::{capitalised, field, ours, refuse};

const UNSUPPORTED: &str = "a kernel cannot use this pattern; match integers, `bool`, ranges and \
                           constants, and bind names outside `|`";

/// Whether a lone name in a `match` arm is a constant. The host's code is written so that rustc
/// refuses a wrong guess.
fn is_constant(binding: &PatIdent) -> bool {
    capitalised(&binding.ident) && binding.subpat.is_none() && binding.mutability.is_none()
}

impl Lower {
    /// Declares the names in `pat` as parts of `source`. In a `match` arm, `miss` is the label to
    /// go to if it does not match, and the result is the pattern for the host.
    pub(super) fn bind(
        &mut self,
        pat: &Pat,
        source: &str,
        miss: Option<&str>,
    ) -> Result<TokenStream> {
        let at = ours(pat.span());
        match pat {
            Pat::Wild(_) => Ok(quote!(#pat)),
            Pat::Paren(inner) => {
                let inner = self.bind(&inner.pat, source, miss)?;
                Ok(quote_spanned!(at=> (#inner)))
            }
            Pat::Ident(PatIdent { by_ref: Some(word), .. }) => {
                refuse(word, "a kernel cannot use `ref`; borrow the value with `&`")
            }
            Pat::Ident(binding) if miss.is_none() || !is_constant(binding) => {
                let PatIdent { mutability, ident, subpat, .. } = binding;
                let inner = match subpat {
                    Some((_, inner)) => self.bind(inner, source, miss)?,
                    None => quote!(_),
                };
                self.variable(ident, "auto", source);
                Ok(quote_spanned!(at=> #mutability #ident @ #inner))
            }
            Pat::Reference(reference) => {
                let behind = self.declare("auto&", format!("deref({source})"));
                let (inner, mutable) =
                    (self.bind(&reference.pat, &behind, miss)?, reference.mutability);
                Ok(quote_spanned!(at=> &#mutable #inner))
            }
            Pat::Tuple(tuple) => {
                let parts = self.parts(&tuple.elems, source, miss, |n| format!("m_{n}"))?;
                Ok(quote_spanned!(at=> (#(#parts,)*)))
            }
            Pat::TupleStruct(tuple) => {
                self.check_struct(&tuple.path);
                let parts = self.parts(&tuple.elems, source, miss, |n| format!("m_{n}"))?;
                let path = &tuple.path;
                Ok(quote_spanned!(at=> #path(#(#parts),*)))
            }
            Pat::Slice(_) if miss.is_some() => refuse(
                pat,
                "a kernel cannot `match` an array or slice; match a tuple of its elements",
            ),
            Pat::Slice(array) => {
                let parts = self.parts(&array.elems, source, miss, |n| format!("at[{n}]"))?;
                Ok(quote_spanned!(at=> [#(#parts),*]))
            }
            Pat::Struct(structure) => {
                self.check_struct(&structure.path);
                let mut parts = Vec::new();
                for part in &structure.fields {
                    let member = &part.member;
                    let inner = self.part(&part.pat, source, miss, &field(member))?;
                    parts.push(quote!(#member: #inner));
                }
                let (path, rest) = (&structure.path, &structure.rest);
                Ok(quote_spanned!(at=> #path { #(#parts,)* #rest }))
            }
            _ => {
                let Some(miss) = miss else { return refuse(pat, UNSUPPORTED) };
                let test = self.test(pat, &format!("peel({source})"))?;
                self.unless(&test, miss);
                Ok(quote!(#pat))
            }
        }
    }

    /// Has rustc check that `path` names a `Plain` struct.
    fn check_struct(&mut self, path: &syn::Path) {
        self.hole(path.span(), quote_spanned!(ours(path.span())=> name::<#path>()));
    }

    fn part(
        &mut self,
        pat: &Pat,
        source: &str,
        miss: Option<&str>,
        member: &str,
    ) -> Result<TokenStream> {
        let part = self.temporary(format!("project({source}, peel({source}).{member})"));
        self.bind(pat, &part, miss)
    }

    fn parts(
        &mut self,
        parts: &Punctuated<Pat, Token![,]>,
        source: &str,
        miss: Option<&str>,
        member: impl Fn(usize) -> String,
    ) -> Result<Vec<TokenStream>> {
        let each = parts.iter().enumerate().map(|(n, pat)| match pat {
            Pat::Rest(_) if n + 1 == parts.len() => Ok(quote!(#pat)),
            Pat::Rest(_) => refuse(pat, "in a kernel, `..` comes last; skip other parts with `_`"),
            _ => self.part(pat, source, miss, &member(n)),
        });
        each.collect()
    }

    /// The C condition under which `subject` matches a pattern that binds nothing.
    fn test(&mut self, pat: &Pat, subject: &str) -> Result<String> {
        Ok(match pat {
            Pat::Wild(_) => "true".into(),
            Pat::Paren(inner) => self.test(&inner.pat, subject)?,
            Pat::Lit(literal) => format!("{subject} == {}", integer(&literal.lit, "", subject)?),
            Pat::Path(path) => format!("{subject} == {}", self.named(path)),
            Pat::Ident(name) if is_constant(name) => format!("{subject} == {}", self.named(name)),
            Pat::Or(any) => {
                let cases =
                    any.cases.iter().map(|case| Ok(format!("({})", self.test(case, subject)?)));
                cases.collect::<Result<Vec<_>>>()?.join(" || ")
            }
            Pat::Tuple(tuple) if !tuple.elems.is_empty() => {
                let parts = tuple.elems.iter().enumerate().map(|(n, part)| {
                    Ok(format!("({})", self.test(part, &format!("peel({subject}.m_{n})"))?))
                });
                parts.collect::<Result<Vec<_>>>()?.join(" && ")
            }
            Pat::Range(range) => {
                let below = if matches!(range.limits, RangeLimits::Closed(_)) { "<=" } else { "<" };
                let mut tests = Vec::new();
                for (end, relation) in [(&range.start, ">="), (&range.end, below)] {
                    if let Some(end) = end {
                        tests.push(format!("{subject} {relation} {}", self.limit(end, subject)?));
                    }
                }
                tests.join(" && ")
            }
            _ => return refuse(pat, UNSUPPORTED),
        })
    }

    fn named(&mut self, constant: &impl ToTokens) -> String {
        self.hole(constant.span(), quote_spanned!(ours(constant.span())=> literal(#constant)))
    }

    /// One end of a range pattern.
    fn limit(&mut self, end: &Expr, subject: &str) -> Result<String> {
        match bare(end) {
            Expr::Path(path) => Ok(self.named(path)),
            Expr::Lit(literal) => integer(&literal.lit, "", subject),
            Expr::Unary(minus) if matches!(minus.op, UnOp::Neg(_)) => match bare(&minus.expr) {
                Expr::Lit(literal) => integer(&literal.lit, "-", subject),
                _ => refuse(end, UNSUPPORTED),
            },
            _ => refuse(end, UNSUPPORTED),
        }
    }
}

/// A literal of a pattern, in the type of `subject`.
fn integer(literal: &Lit, sign: &str, subject: &str) -> Result<String> {
    check_literal(literal)?;
    let value: i128 = match literal {
        Lit::Int(number) if !number.suffix().starts_with('f') => number.base10_parse()?,
        Lit::Byte(byte) => byte.value().into(),
        Lit::Bool(truth) => truth.value.into(),
        _ => return refuse(literal, "a kernel cannot `match` a float; compare it with `if`"),
    };
    Ok(format!("like({subject}, {sign}{:#x}ull)", value as u64))
}
