//! Expressions that give a value.

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{BinOp, Expr, ExprBinary, ExprCast, Lit, Member, Path, Result, Type, UnOp};

use super::{Both, Lower, Target, bare, op};
use crate::function::check_type;
use crate::names::{field, ours, refuse};

pub(super) const MACRO: &str =
    "a kernel cannot use macros; write the code out, or move it to a `#[helper]` function";

/// The function for an operator other than `&&` and `||`, and whether it also assigns.
pub(super) fn operator(op: &BinOp) -> Option<(&'static str, bool)> {
    Some(match op {
        BinOp::Add(_) => ("add", false),
        BinOp::Sub(_) => ("sub", false),
        BinOp::Mul(_) => ("mul", false),
        BinOp::Div(_) => ("div", false),
        BinOp::Rem(_) => ("rem", false),
        BinOp::BitXor(_) => ("bitxor", false),
        BinOp::BitAnd(_) => ("bitand", false),
        BinOp::BitOr(_) => ("bitor", false),
        BinOp::Shl(_) => ("shl", false),
        BinOp::Shr(_) => ("shr", false),
        BinOp::Eq(_) => ("eq", false),
        BinOp::Ne(_) => ("ne", false),
        BinOp::Lt(_) => ("lt", false),
        BinOp::Le(_) => ("le", false),
        BinOp::Gt(_) => ("gt", false),
        BinOp::Ge(_) => ("ge", false),
        BinOp::AddAssign(_) => ("add", true),
        BinOp::SubAssign(_) => ("sub", true),
        BinOp::MulAssign(_) => ("mul", true),
        BinOp::DivAssign(_) => ("div", true),
        BinOp::RemAssign(_) => ("rem", true),
        BinOp::BitXorAssign(_) => ("bitxor", true),
        BinOp::BitAndAssign(_) => ("bitand", true),
        BinOp::BitOrAssign(_) => ("bitor", true),
        BinOp::ShlAssign(_) => ("shl", true),
        BinOp::ShrAssign(_) => ("shr", true),
        _ => return None,
    })
}

/// Whether `expr` is a literal, perhaps negated. `-128i8` only fits its type as a whole.
fn is_literal(expr: &Expr) -> Result<bool> {
    match bare(expr) {
        Expr::Lit(literal) => check_literal(&literal.lit).map(|()| true),
        Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => match bare(&unary.expr) {
            inner @ Expr::Lit(_) => is_literal(inner),
            _ => Ok(false),
        },
        _ => Ok(false),
    }
}

pub(super) fn check_literal(literal: &Lit) -> Result<()> {
    match literal {
        Lit::Int(number) if number.suffix().ends_with("128") => {
            refuse(literal, "integers in a kernel have at most 64 bits; use `u64` or `i64`")
        }
        Lit::Int(_) | Lit::Float(_) | Lit::Bool(_) | Lit::Byte(_) => Ok(()),
        _ => refuse(literal, "a kernel has no strings or `char`; use bytes such as `b'a'`"),
    }
}

impl Lower {
    /// Translates `expr`. The C is a fresh variable, which later side effects cannot change.
    pub(super) fn value(&mut self, expr: &Expr) -> Result<Both> {
        let expr = bare(expr);
        let at = ours(expr.span());
        if is_literal(expr)? {
            return Ok(self.literal(expr));
        }
        match expr {
            Expr::Unary(unary) if !matches!(unary.op, UnOp::Deref(_)) => {
                let name = if matches!(unary.op, UnOp::Not(_)) { "not" } else { "neg" };
                let operand = self.operand(&unary.expr)?;
                Ok(self.apply(name, unary.op.span(), vec![operand]))
            }
            Expr::Path(_) | Expr::Field(_) | Expr::Index(_) | Expr::Unary(_) => {
                let Both { rust, c } = self.place(expr, false)?;
                Ok(Both { rust, c: self.temporary(c) })
            }
            Expr::Binary(binary) => match operator(&binary.op) {
                Some((_, true)) => self.effect(expr),
                Some((name, false)) => {
                    let operands = vec![self.operand(&binary.left)?, self.operand(&binary.right)?];
                    Ok(self.apply(name, binary.op.span(), operands))
                }
                None => self.short_circuit(binary),
            },
            Expr::Reference(reference) => {
                let mutable = &reference.mutability;
                let Both { rust, c } = self.place(&reference.expr, mutable.is_some())?;
                let c = self.temporary(format!("borrow({c})"));
                Ok(Both { rust: quote_spanned!(at=> (&#mutable #rust)), c })
            }
            Expr::Cast(cast) => self.cast(cast),
            Expr::Call(call) => self.call(call),
            Expr::MethodCall(call) => self.method(call),
            Expr::Array(array) if array.elems.is_empty() => {
                refuse(array, "an array in a kernel needs at least one element")
            }
            Expr::Array(array) => {
                let parts = array.elems.iter().enumerate().map(|(n, e)| (format!("at[{n}]"), e));
                self.aggregate(at, parts, |parts| quote_spanned!(at=> [#(#parts),*]))
            }
            Expr::Tuple(tuple) if tuple.elems.len() > 4 => {
                refuse(tuple, "a tuple in a kernel has at most four parts; use a `Plain` struct")
            }
            Expr::Tuple(tuple) => {
                let parts = tuple.elems.iter().enumerate().map(|(n, e)| (format!("m_{n}"), e));
                self.aggregate(at, parts, |parts| quote_spanned!(at=> (#(#parts,)*)))
            }
            Expr::Repeat(repeat) => {
                let (Both { rust, c: element }, len) = (self.value(&repeat.expr)?, &repeat.len);
                let (probe, kind) = self.typed_probe(at);
                let c = self.declare(&kind, "{}");
                self.line(format!("op_fill(whole({c}), {element});"));
                Ok(Both { rust: self.pin(&probe, at, quote_spanned!(at=> [#rust; #len])), c })
            }
            Expr::Struct(literal) if literal.qself.is_none() => {
                let fields = literal.fields.iter().map(|f| (f.member.clone(), &f.expr)).collect();
                self.structure(at, &literal.path, fields, literal.rest.as_deref())
            }
            Expr::If(_) | Expr::Match(_) | Expr::Block(_) | Expr::Loop(_) => {
                let (probe, kind) = self.typed_probe(at);
                let c = self.declare(&kind, "{}");
                let rust = self.flow(expr, &Target::Variable(c.clone()))?;
                Ok(Both { rust: self.pin(&probe, at, rust), c })
            }
            Expr::Assign(_)
            | Expr::While(_)
            | Expr::ForLoop(_)
            | Expr::Break(_)
            | Expr::Continue(_)
            | Expr::Return(_) => self.effect(expr),
            other => unsupported(other),
        }
    }

    /// Translates a number that may be behind references.
    pub(super) fn operand(&mut self, expr: &Expr) -> Result<Both> {
        if is_literal(expr)? {
            return self.value(expr);
        }
        let Both { rust, c } = self.place(expr, false)?;
        let rust = quote_spanned!(ours(expr.span())=> #rust.__imbrex_value());
        Ok(Both { rust, c: self.temporary(format!("peel({c})")) })
    }

    /// Translates an expression that has no value to give.
    fn effect(&mut self, expr: &Expr) -> Result<Both> {
        let rust = self.flow(expr, &Target::Nowhere)?;
        Ok(Both { rust: quote!((#rust)), c: self.temporary("Unit{}") })
    }

    fn literal(&mut self, literal: &impl ToTokens) -> Both {
        let (at, probe) = (ours(literal.span()), self.probe());
        let pinned = quote_spanned!(at=> #probe.same(#literal));
        let value = self.hole(at, quote_spanned!(at=> literal(#pinned)));
        let plain = op("value", at);
        let rust = if self.probing { pinned } else { quote_spanned!(at=> #plain(#literal)) };
        Both { rust, c: self.temporary(value) }
    }

    fn short_circuit(&mut self, binary: &ExprBinary) -> Result<Both> {
        let Both { rust: left, c } = self.value(&binary.left)?;
        let not = if matches!(binary.op, BinOp::Or(_)) { "!" } else { "" };
        let target = Target::Variable(c.clone());
        let right =
            self.scope(&format!("if ({not}{c})"), |this| this.flow(&binary.right, &target))?;
        let operator = &binary.op;
        Ok(Both { rust: quote_spanned!(ours(binary.span())=> (#left #operator (#right))), c })
    }

    fn cast(&mut self, cast: &ExprCast) -> Result<Both> {
        let (at, ty) = (ours(cast.span()), &*cast.ty);
        check_type(ty)?;
        if let Type::Infer(_) = ty {
            return refuse(ty, "name the type of this cast");
        }
        // A literal takes its type from the cast, as in `5_000_000_000 as u64`.
        if is_literal(&cast.expr)? {
            return Ok(self.literal(cast));
        }
        let Both { rust, c } = self.value(&cast.expr)?;
        let primitive = op("primitive", cast.expr.span());
        Ok(Both { rust: quote_spanned!(at=> (#primitive(#rust) as #ty)), c: self.convert(ty, &c) })
    }

    /// The C for `value as ty`.
    pub(super) fn convert(&mut self, ty: &impl ToTokens, value: &str) -> String {
        let kind = self.hole(ty.span(), quote_spanned!(ours(ty.span())=> primitive::<#ty>()));
        self.temporary(format!("cast<{kind}>({value})"))
    }

    /// An array or tuple of `parts`, each with the C member that it goes to.
    fn aggregate<'e>(
        &mut self,
        at: Span,
        parts: impl Iterator<Item = (String, &'e Expr)>,
        join: impl FnOnce(Vec<TokenStream>) -> TokenStream,
    ) -> Result<Both> {
        let (probe, kind) = self.typed_probe(at);
        let whole = self.declare(&kind, "{}");
        let mut all = Vec::new();
        for (member, part) in parts {
            let Both { rust, c } = self.value(part)?;
            self.line(format!("assign({whole}.{member}, {c});"));
            all.push(rust);
        }
        Ok(Both { rust: self.pin(&probe, at, join(all)), c: whole })
    }

    pub(super) fn structure(
        &mut self,
        at: Span,
        path: &Path,
        fields: Vec<(Member, &Expr)>,
        rest: Option<&Expr>,
    ) -> Result<Both> {
        let values = fields.iter().map(|(_, value)| self.value(value));
        let values = values.collect::<Result<Vec<_>>>()?;
        let (probe, kind) = self.typed_probe(at);
        let (rest, start) = match rest.map(|rest| self.value(rest)).transpose()? {
            Some(Both { rust, c }) => (quote!(..#rust), c),
            None => (quote!(), "{}".into()),
        };
        let c = self.declare(&kind, start);
        let mut all = Vec::new();
        for ((member, _), Both { rust, c: value }) in fields.iter().zip(values) {
            self.line(format!("{c}.{} = {value};", field(member)));
            all.push(quote!(#member: #rust));
        }
        Ok(Both { rust: self.pin(&probe, at, quote_spanned!(at=> #path { #(#all,)* #rest })), c })
    }
}

fn unsupported<T>(expr: &Expr) -> Result<T> {
    match expr {
        Expr::Macro(call) => refuse(&call.mac.path, MACRO),
        Expr::Closure(_) => {
            refuse(expr, "a kernel cannot use closures; write a `#[helper]` function")
        }
        Expr::Unsafe(block) => {
            refuse(block.unsafe_token, "a kernel cannot use `unsafe`; for raw CUDA C, use `Launch`")
        }
        Expr::Let(test) => refuse(test.let_token, "a kernel cannot test with `let`; use `match`"),
        Expr::Try(attempt) => {
            refuse(attempt.question_token, "a kernel cannot use `?`; test with `if` and `return`")
        }
        Expr::Range(_) => {
            refuse(expr, "in a kernel, a range belongs in a `for` loop or between `[` and `]`")
        }
        Expr::Const(block) => refuse(block.const_token, "give this constant a name with `const`"),
        Expr::Async(_) | Expr::Await(_) => {
            refuse(expr, "a kernel cannot wait; await in the actor that offloads it")
        }
        Expr::RawAddr(_) => refuse(expr, "a kernel cannot use raw pointers; use a reference"),
        _ => refuse(expr, "a kernel cannot use this expression; docs/kernels.md lists what it can"),
    }
}
