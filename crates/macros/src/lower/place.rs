//! Variables, constants, fields, elements and sub-slices, and assignments to them.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, ExprAssign, ExprIndex, ExprRange, RangeLimits, Result, UnOp};

use super::{Both, Lower, bare, op};
use crate::names::{field, hidden, ours};

/// The method `name` of arrays and slices on the host.
pub(super) fn sequence(name: &str, mutable: bool, at: Span) -> Ident {
    Ident::new(&format!("__imbrex_{name}{}", if mutable { "_mut" } else { "" }), ours(at))
}

impl Lower {
    /// Translates `expr` without copying it. `mutable` says whether it will be written.
    pub(super) fn place(&mut self, expr: &Expr, mutable: bool) -> Result<Both> {
        let at = ours(expr.span());
        match bare(expr) {
            Expr::Path(path) => {
                if let Some(variable) = self.find(&path.path) {
                    return Ok(variable);
                }
                let value = self.hole(at, quote_spanned!(at=> constant(&#path)));
                let constant = op("constant", at);
                let rust = quote_spanned!(at=> (*#constant(&#path)));
                Ok(Both { rust, c: self.declare("auto&", value) })
            }
            Expr::Field(access) => {
                let Both { rust, c } = self.place(&access.base, mutable)?;
                let member = &access.member;
                let c = self.declare("auto&", format!("peel({c}).{}", field(member)));
                Ok(Both { rust: quote_spanned!(at=> #rust.#member), c })
            }
            Expr::Unary(unary) if matches!(unary.op, UnOp::Deref(_)) => {
                let Both { rust, c } = self.place(&unary.expr, mutable)?;
                let c = self.declare("auto&", format!("deref({c})"));
                Ok(Both { rust: quote_spanned!(at=> (*#rust)), c })
            }
            Expr::Index(index) => self.index(index, mutable),
            other => self.value(other),
        }
    }

    /// Translates an array or slice. The C is a `Run`.
    pub(super) fn run(&mut self, expr: &Expr, mutable: bool) -> Result<Both> {
        let Both { rust, c } = self.place(expr, mutable)?;
        Ok(Both { rust, c: self.temporary(format!("whole(peel({c}))")) })
    }

    fn index(&mut self, index: &ExprIndex, mutable: bool) -> Result<Both> {
        let Both { rust: base, c: run } = self.run(&index.expr, mutable)?;
        let bracket = index.bracket_token.span.open();
        let Both { rust: site, c: c_site } = self.site(bracket);
        let (name, kind, Both { rust: args, c }) = match bare(&index.index) {
            Expr::Range(range) => ("part", "auto", self.bounds(range, &run)?),
            other => ("at", "auto&", self.indices.pop().map_or_else(|| self.value(other), Ok)?),
        };
        let method = sequence(name, mutable, bracket);
        Ok(Both {
            rust: quote_spanned!(ours(index.span())=> (*#base.#method(#args, #site))),
            c: self.declare(kind, format!("op_{name}({run}, {c}, {c_site})")),
        })
    }

    /// The start and the end of a sub-slice of `run`, as two arguments.
    fn bounds(&mut self, range: &ExprRange, run: &str) -> Result<Both> {
        let Both { rust: start, c: c_start } = match &range.start {
            Some(start) => self.value(start)?,
            None => Both { rust: quote!(0), c: "0".into() },
        };
        let Some(end) = &range.end else {
            let rust = quote!(#start, ::core::option::Option::None);
            return Ok(Both { rust, c: format!("{c_start}, {run}.len") });
        };
        let Both { rust: mut end, mut c } = self.value(end)?;
        if let RangeLimits::Closed(_) = range.limits {
            end = quote!(::core::primitive::usize::saturating_add(#end, 1));
            c = format!("op_saturating_add({c}, u64(1))");
        }
        let rust = quote!(#start, ::core::option::Option::Some(#end));
        Ok(Both { rust, c: format!("{c_start}, {c}") })
    }

    pub(super) fn assign(&mut self, assign: &ExprAssign) -> Result<TokenStream> {
        let Both { rust: value, c } = self.value(&assign.right)?;
        let (at, ahead) = (ours(assign.eq_token.span), self.indices_ahead(&assign.left)?);
        let place = self.store(&assign.left, &c)?;
        if ahead.is_empty() {
            return Ok(quote_spanned!(at=> #place = #value));
        }
        let operand = hidden("operand");
        Ok(quote_spanned!(at=> { let #operand = #value; #ahead #place = #operand; }))
    }

    /// Evaluates the indices of a place such as `a[i].b[a[i].n]` before any of it is borrowed, so
    /// that they may read it. Returns the host's statements.
    fn indices_ahead(&mut self, place: &Expr) -> Result<TokenStream> {
        let (mut rest, mut indices) = (place, Vec::new());
        loop {
            rest = match bare(rest) {
                Expr::Field(access) => &access.base,
                Expr::Index(index) if !matches!(bare(&index.index), Expr::Range(_)) => {
                    indices.push(&*index.index);
                    &index.expr
                }
                Expr::Path(_) if indices.len() > 1 => break,
                _ => return Ok(quote!()),
            };
        }
        let (mut statements, mut ready) = (quote!(), Vec::new());
        for index in indices.into_iter().rev() {
            let Both { rust, c } = self.value(index)?;
            let name = hidden(&c);
            statements.extend(quote!(let #name: ::core::primitive::usize = #rust;));
            ready.insert(0, Both { rust: quote!(#name), c });
        }
        self.indices = ready;
        Ok(statements)
    }

    /// Stores `value` in `left`, which may be a tuple or array of places.
    fn store(&mut self, left: &Expr, value: &str) -> Result<TokenStream> {
        match bare(left) {
            Expr::Infer(ignored) => Ok(quote!(#ignored)),
            Expr::Tuple(tuple) => {
                let parts = tuple.elems.iter().enumerate();
                let parts = parts.map(|(n, part)| self.store(part, &format!("{value}.m_{n}")));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                Ok(quote!((#(#parts,)*)))
            }
            Expr::Array(array) => {
                let parts = array.elems.iter().enumerate();
                let parts = parts.map(|(n, part)| self.store(part, &format!("{value}.at[{n}]")));
                let parts = parts.collect::<Result<Vec<_>>>()?;
                Ok(quote!([#(#parts),*]))
            }
            other => {
                let Both { rust, c } = self.place(other, true)?;
                self.line(format!("assign({c}, {value});"));
                Ok(rust)
            }
        }
    }

    /// `left op= right`. For numbers, Rust evaluates `right` first.
    pub(super) fn update(
        &mut self,
        name: &str,
        at: Span,
        left: &Expr,
        right: &Expr,
    ) -> Result<TokenStream> {
        let Both { rust: right, c: c_right } = self.operand(right)?;
        let ahead = self.indices_ahead(left)?;
        let Both { rust: left, c } = self.place(left, true)?;
        let [mut place, mut operand] = ["place", "operand"].map(hidden);
        place.set_span(ours(left.span()));
        operand.set_span(ours(right.span()));
        let old = Both { rust: quote_spanned!(place.span()=> *#place), c: c.clone() };
        let new = self.apply(name, at, vec![old, Both { rust: quote!(#operand), c: c_right }]);
        self.line(format!("{c} = {};", new.c));
        let new = new.rust;
        Ok(quote_spanned!(ours(at)=> {
            let #operand = #right;
            #ahead
            let #place = &mut #left;
            *#place = #new;
        }))
    }
}
