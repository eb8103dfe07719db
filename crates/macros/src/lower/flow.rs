//! Blocks, `let`, branches and jumps.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, ExprIf, ExprMatch, Item, Label, Lifetime, Local, Pat, Result, Stmt};

use super::value::{MACRO, operator};
use super::{Both, Frame, Lower, Target, bare};
use crate::function::{check_type, is_lint, soften};
use crate::names::{ours, refuse, resolve};

impl Lower {
    /// Translates `expr`, and sends its value to `target`.
    pub(super) fn flow(&mut self, expr: &Expr, target: &Target) -> Result<TokenStream> {
        let expr = bare(expr);
        let at = ours(expr.span());
        if let Expr::Binary(binary) = expr
            && let Some((name, true)) = operator(&binary.op)
        {
            return self.update(name, binary.op.span(), &binary.left, &binary.right);
        }
        match expr {
            Expr::Assign(assign) => self.assign(assign),
            Expr::If(branch) => self.branch(branch, target),
            Expr::Match(choice) => self.choose(choice, target),
            Expr::Loop(endless) => self.endless(endless, target),
            Expr::While(repeat) => self.repeat(repeat),
            Expr::ForLoop(each) => self.each(each),
            Expr::Block(block) => {
                let label = &block.label;
                let body = self.frame(label, false, target, |this, _| {
                    this.scope("", |this| this.block(&block.block, target))
                })?;
                Ok(quote!(#label #body))
            }
            Expr::Return(leave) => {
                let value = leave.expr.as_ref().map(|value| self.flow(value, &Target::Result));
                let value = value.transpose()?.map(|value| quote!((#value)));
                self.line("return Result{};");
                Ok(quote_spanned!(at=> return #value))
            }
            Expr::Break(leave) => {
                let (label, frame) = self.enclosing(&leave.label, expr)?;
                let (id, target) = (frame.id, frame.target.clone());
                let value = leave.expr.as_ref().map(|value| self.flow(value, &target));
                let value = value.transpose()?.map(|value| quote!((#value)));
                let jump = self.goto(&format!("done{id}"));
                self.line(jump);
                Ok(quote_spanned!(at=> break #label #value))
            }
            Expr::Continue(next) => {
                let (label, &Frame { id, .. }) = self.enclosing(&next.label, expr)?;
                let jump = self.goto(&format!("next{id}"));
                self.line(jump);
                Ok(quote_spanned!(at=> continue #label))
            }
            _ => {
                let Both { rust, c } = self.value(expr)?;
                match target {
                    Target::Nowhere => {}
                    Target::Result => self.line(format!("return coerce<Result>({c});")),
                    Target::Variable(name) => self.line(format!("assign({name}, {c});")),
                }
                Ok(rust)
            }
        }
    }

    /// Translates the statements of `block` into the current scope.
    pub(super) fn block(&mut self, block: &Block, target: &Target) -> Result<TokenStream> {
        let mut all = Vec::new();
        for (n, stmt) in block.stmts.iter().enumerate() {
            all.push(match stmt {
                Stmt::Local(local) => self.local(local)?,
                Stmt::Expr(Expr::Verbatim(empty), Some(_)) if empty.is_empty() => continue,
                Stmt::Expr(tail, None) if n + 1 == block.stmts.len() => self.flow(tail, target)?,
                Stmt::Expr(expr, _) => {
                    let rust = self.flow(expr, &Target::Nowhere)?;
                    quote!(#rust;)
                }
                Stmt::Macro(call) => return refuse(&call.mac.path, MACRO),
                Stmt::Item(item @ (Item::Const(_) | Item::Use(_))) => {
                    return refuse(item, "move this to the function's outermost block");
                }
                Stmt::Item(item) => return refuse(item, "move this item out of the function"),
            });
        }
        Ok(quote_spanned!(ours(block.span())=> { #(#all)* }))
    }

    fn local(&mut self, local: &Local) -> Result<TokenStream> {
        let (pat, ty) = match &local.pat {
            Pat::Type(typed) => (&*typed.pat, Some(&*typed.ty)),
            pat => (pat, None),
        };
        ty.map(check_type).transpose()?;
        let mut lints: Vec<_> = local.attrs.iter().filter(|attr| is_lint(attr)).cloned().collect();
        lints.iter_mut().for_each(soften);
        let (at, declared) = (ours(local.span()), &local.pat);

        let Some(init) = &local.init else {
            let Pat::Ident(binding) = pat else {
                return refuse(pat, "give this a value, or declare one name for each `let`");
            };
            let (name, (probe, kind)) = (&binding.ident, self.typed_probe(at));
            self.variable(name, &kind, "{}");
            // The endless loop hides this assignment from the check that there is only one.
            let pin = self.probing.then(|| quote!(if false { #name = #probe.never(); loop {} }));
            return Ok(quote_spanned!(at=> #(#lints)* let #declared; #pin));
        };
        if let Some((word, _)) = &init.diverge {
            return refuse(word, "a kernel cannot use `let … else`; use `if` or `match`");
        }
        let Both { mut rust, mut c } = self.value(&init.expr)?;
        if let Some(ty) = ty {
            let kind = if has_gap(ty.to_token_stream()) {
                let (probe, kind) = self.typed_probe(at);
                let typed = super::op("value", at);
                rust = self.pin(&probe, at, quote_spanned!(at=> #typed::<#ty>(#rust)));
                kind
            } else {
                self.type_name(ty)
            };
            c = self.temporary(format!("coerce<{kind}>({c})"));
        }
        self.bind(pat, &c, None)?;
        Ok(quote_spanned!(at=> #(#lints)* let #declared = #rust;))
    }

    fn branch(&mut self, branch: &ExprIf, target: &Target) -> Result<TokenStream> {
        let Both { rust: test, c } = self.value(&branch.cond)?;
        let then =
            self.scope(&format!("if ({c})"), |this| this.block(&branch.then_branch, target))?;
        let at = ours(branch.span());
        let Some((_, other)) = &branch.else_branch else {
            return Ok(quote_spanned!(at=> if #test #then));
        };
        let other = self.scope("else", |this| match &**other {
            Expr::Block(other) => this.block(&other.block, target),
            other => this.flow(other, target),
        })?;
        Ok(quote_spanned!(at=> if #test #then else #other))
    }

    fn choose(&mut self, choice: &ExprMatch, target: &Target) -> Result<TokenStream> {
        let Both { rust: subject, c } = self.value(&choice.expr)?;
        let done = format!("matched{}", self.next());
        let mut arms = Vec::new();
        for arm in &choice.arms {
            let miss = format!("missed{}", self.next());
            arms.push(self.scope("", |this| {
                let (pat, guard) = match &arm.pat {
                    Pat::Guard(guarded) => (&*guarded.pat, Some(&*guarded.guard)),
                    pat => (pat, None),
                };
                let mut head = this.bind(pat, &c, Some(&miss))?;
                if let Some(guard) = guard {
                    let Both { rust, c } = this.value(guard)?;
                    this.unless(&c, &miss);
                    head.extend(quote!(if #rust));
                }
                let body = this.flow(&arm.body, target)?;
                let jump = this.goto(&done);
                this.line(jump);
                Ok(quote!(#head => #body,))
            })?);
            self.land(&miss);
        }
        self.land(&done);
        Ok(quote_spanned!(ours(choice.span())=> match #subject { #(#arms)* }))
    }

    /// Jumps to `label` unless `test` holds.
    pub(super) fn unless(&mut self, test: &str, label: &str) {
        let jump = self.goto(label);
        self.line(format!("if (!({test})) {jump}"));
    }

    /// Runs `inside`, which gets the frame's number, as something that `break` can leave.
    pub(super) fn frame<T>(
        &mut self,
        label: &Option<Label>,
        is_loop: bool,
        target: &Target,
        inside: impl FnOnce(&mut Self, usize) -> Result<T>,
    ) -> Result<T> {
        let (id, label) = (self.next(), label.as_ref().map(|label| label.name.ident.clone()));
        self.frames.push(Frame { label, is_loop, id, target: target.clone() });
        let result = inside(self, id)?;
        self.frames.pop();
        self.land(&format!("done{id}"));
        Ok(result)
    }

    /// The frame that a `break` or `continue` means, and the label that means it on the host.
    fn enclosing(
        &self,
        label: &Option<Lifetime>,
        jump: &Expr,
    ) -> Result<(Option<Lifetime>, &Frame)> {
        let found = match label {
            Some(label) => {
                let known = self.frames.iter().filter_map(|f| Some((f.label.as_ref()?, f)));
                resolve(&label.ident, known).map(|(ident, frame)| {
                    (Some(Lifetime { apostrophe: ident.span(), ident }), frame)
                })
            }
            None => self.frames.iter().rfind(|frame| frame.is_loop).map(|frame| (None, frame)),
        };
        let advice = "there is no such loop around this; to end the item, use `return`";
        found.map_or_else(|| refuse(jump, advice), Ok)
    }
}

/// Whether a type leaves a part to inference with `_`.
fn has_gap(ty: TokenStream) -> bool {
    ty.into_iter().any(|token| match token {
        proc_macro2::TokenTree::Group(group) => has_gap(group.stream()),
        other => other.to_string() == "_",
    })
}
