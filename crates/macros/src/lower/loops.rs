//! Loops, and the iterators that `for` can run over.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{
    Block, Expr, ExprForLoop, ExprLoop, ExprMethodCall, ExprRange, ExprWhile, RangeLimits, Result,
};

use super::call::check_arity;
use super::place::sequence;
use super::{Both, Lower, Target, bare, op};
use crate::names::{ours, refuse};

impl Lower {
    /// One turn of loop `id`: what `first` adds, then `body`, then the place `continue` goes to.
    fn turn<T>(
        &mut self,
        id: usize,
        body: &Block,
        first: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, TokenStream)> {
        let both =
            self.scope("", |this| Ok((first(this)?, this.block(body, &Target::Nowhere)?)))?;
        self.land(&format!("next{id}"));
        Ok(both)
    }

    pub(super) fn endless(&mut self, endless: &ExprLoop, target: &Target) -> Result<TokenStream> {
        let label = &endless.label;
        let ((), body) = self.frame(label, true, target, |this, id| {
            this.scope("for (;;)", |this| this.turn(id, &endless.body, |_| Ok(())))
        })?;
        Ok(quote_spanned!(ours(endless.span())=> #label loop #body))
    }

    pub(super) fn repeat(&mut self, repeat: &ExprWhile) -> Result<TokenStream> {
        let label = &repeat.label;
        let (test, body) = self.frame(label, true, &Target::Nowhere, |this, id| {
            this.scope("for (;;)", |this| {
                this.turn(id, &repeat.body, |this| {
                    let Both { rust, c } = this.value(&repeat.cond)?;
                    this.line(format!("if (!{c}) break;"));
                    Ok(rust)
                })
            })
        })?;
        Ok(quote_spanned!(ours(repeat.span())=> #label while #test #body))
    }

    pub(super) fn each(&mut self, each: &ExprForLoop) -> Result<TokenStream> {
        let k = format!("k{}", self.next());
        let (items, head, item, tail) = match bare(&each.expr) {
            // The commonest loop counts in its own type, as it would if written by hand.
            Expr::Range(range) if matches!(range.limits, RangeLimits::HalfOpen(_)) => {
                let (rust, [start, end]) = self.range(range, "range")?;
                (rust, format!("for (auto {k} = {start}; {k} < {end}; ++{k})"), k, None)
            }
            other => {
                let Both { rust, c } = self.iterator(other)?;
                let head = format!("if ({c}.any) for (u64 {k} = 0;; ++{k})");
                (rust, head, format!("{c}.get({k})"), Some(format!("if ({k} == {c}.last) break;")))
            }
        };
        let (label, pat) = (&each.label, &each.pat);
        let body = self.frame(label, true, &Target::Nowhere, |this, id| {
            this.scope(&head, |this| {
                let (_, body) = this.turn(id, &each.body, |this| {
                    let item = this.temporary(item);
                    this.bind(pat, &item, None)
                })?;
                tail.into_iter().for_each(|tail| this.line(tail));
                Ok(body)
            })
        })?;
        Ok(quote_spanned!(ours(each.span())=> #label for #pat in #items #body))
    }

    /// The host's range, and the two ends in C.
    fn range(&mut self, range: &ExprRange, name: &str) -> Result<(TokenStream, [String; 2])> {
        let (Some(start), Some(end)) = (&range.start, &range.end) else {
            return refuse(range, "give this range both ends, or use `loop`");
        };
        let Both { rust: start, c: c_start } = self.value(start)?;
        let Both { rust: end, c: c_end } = self.value(end)?;
        let (at, function) = (ours(range.span()), op(name, range.span()));
        Ok((quote_spanned!(at=> #function(#start, #end)), [c_start, c_end]))
    }

    fn iterator(&mut self, expr: &Expr) -> Result<Both> {
        match bare(expr) {
            Expr::Range(range) => {
                let closed = matches!(range.limits, RangeLimits::Closed(_));
                let name = if closed { "range_inclusive" } else { "range" };
                let (rust, [start, end]) = self.range(range, name)?;
                Ok(Both { rust, c: self.temporary(format!("it_{name}({start}, {end})")) })
            }
            Expr::MethodCall(call) => self.adapter(call),
            other => {
                let Both { rust, c } = self.value(other)?;
                let (at, each) = (ours(other.span()), op("each", other.span()));
                let c = self.temporary(format!("it_each({c})"));
                Ok(Both { rust: quote_spanned!(at=> #each(#rust)), c })
            }
        }
    }

    fn adapter(&mut self, call: &ExprMethodCall) -> Result<Both> {
        let (method, name, at) = (&call.method, call.method.to_string(), ours(call.method.span()));
        let wanted = match name.as_str() {
            "iter" | "iter_mut" | "into_iter" | "rev" | "enumerate" | "copied" | "cloned" => 0,
            "step_by" | "skip" | "take" | "zip" => 1,
            _ => {
                return refuse(
                    method,
                    format!(
                        "a kernel cannot loop over `{name}`; use `iter`, `iter_mut`, `rev`, \
                         `step_by`, `enumerate`, `zip`, `skip`, `take` or `copied`"
                    ),
                );
            }
        };
        check_arity(method, wanted, call.args.len())?;
        if name == "into_iter" {
            return self.iterator(&call.receiver);
        }
        if name == "iter" || name == "iter_mut" {
            let mutable = name == "iter_mut";
            let Both { rust, c } = self.run(&call.receiver, mutable)?;
            let (all, c) = (sequence("all", mutable, at), self.temporary(format!("it_each({c})")));
            return Ok(Both { rust: quote_spanned!(at=> #rust.#all().#method()), c });
        }

        let Both { rust: inner, c } = self.iterator(&call.receiver)?;
        let (arg, c_arg) = match call.args.first() {
            None => (quote!(), String::new()),
            Some(arg) if name == "step_by" => {
                let Both { rust, c } = self.value(arg)?;
                let (Both { rust: site, c: c_site }, step) =
                    (self.site(method.span()), op("step", at));
                (quote_spanned!(at=> #step(#rust, #site)), format!(", {c}, {c_site}"))
            }
            Some(arg) => {
                let Both { rust, c } =
                    if name == "zip" { self.iterator(arg) } else { self.value(arg) }?;
                (rust, format!(", {c}"))
            }
        };
        // A `Clone` of the user's own could do anything, and would not run on the device.
        let name = if name == "cloned" { "copied" } else { &name };
        let method = syn::Ident::new(name, at);
        Ok(Both {
            rust: quote_spanned!(at=> ::core::iter::Iterator::#method(#inner, #arg)),
            c: self.temporary(format!("it_{name}({c}{c_arg})")),
        })
    }
}
