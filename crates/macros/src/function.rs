//! What kernels and helpers share: a checked signature, and the two copies of the body.

use proc_macro2::{Delimiter, Span, TokenStream, TokenTree};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Attribute, FnArg, Item, ItemFn, Meta, PatType, Result, ReturnType, Safety, Stmt, Type};

use crate::lower::{Lower, alias};
use crate::names::{ascii, hidden, ours, refuse, support};

const LINTS: [&str; 4] = ["allow", "expect", "warn", "deny"];

/// A function in the subset.
pub(crate) struct Function {
    pub(crate) item: ItemFn,
    pub(crate) params: Vec<PatType>,
    /// The `const` and `use` items of the body, which the code around each copy also has to see.
    items: Vec<Item>,
}

/// A function's body, rewritten.
pub(crate) struct Bodies {
    /// The block that runs on the host.
    pub(crate) host: TokenStream,
    /// A block that adds the function to the `Unit` in `hidden("unit")`, and gives its name.
    pub(crate) define: TokenStream,
    /// A constant block that depends on the same constant of every helper called.
    pub(crate) acyclic: TokenStream,
}

impl Function {
    pub(crate) fn parse(tokens: TokenStream) -> Result<Self> {
        let mut item = match syn::parse2(tokens)? {
            Item::Fn(item) => item,
            other => return refuse(other, "this attribute belongs on a function with a body"),
        };
        let sig = &item.sig;
        let qualifiers = [
            sig.constness.to_token_stream(),
            sig.asyncness.to_token_stream(),
            if let Safety::Unsafe(word) = sig.safety { quote!(#word) } else { quote!() },
            sig.abi.to_token_stream(),
        ];
        if let Some(word) = qualifiers.iter().find(|word| !word.is_empty()) {
            return refuse(word, format!("a kernel or helper is a plain `fn`; remove `{word}`"));
        }
        let generic = "a kernel or helper cannot be generic; name the types, or use a type alias";
        if let Some(param) = sig.generics.type_params().next() {
            return refuse(param, generic);
        }
        if let Some(param) = sig.generics.const_params().next() {
            return refuse(param, generic);
        }
        if let Some(clause) = &sig.generics.where_clause {
            return refuse(clause, generic);
        }
        let mut params = Vec::new();
        for input in &sig.inputs {
            let FnArg::Typed(param) = input else {
                return refuse(
                    input,
                    "a kernel or helper cannot be a method; move it out of the `impl`",
                );
            };
            check_type(&param.ty)?;
            params.push(param.clone());
        }
        if let ReturnType::Type(_, result) = &sig.output {
            check_type(result)?;
        }
        check_attributes(item.block.to_token_stream())?;

        let mut items = Vec::new();
        item.block.stmts.retain(|stmt| match stmt {
            Stmt::Item(item @ (Item::Const(_) | Item::Use(_))) => {
                items.push(item.clone());
                false
            }
            _ => true,
        });
        for attr in &mut item.attrs {
            attr.style = syn::AttrStyle::Outer;
            soften(attr);
        }
        Ok(Self { item, params, items })
    }

    /// The attributes that set lint levels.
    pub(crate) fn lints(&self) -> impl Iterator<Item = &Attribute> {
        self.item.attrs.iter().filter(|attr| is_lint(attr))
    }

    pub(crate) fn result(&self) -> TokenStream {
        match &self.item.sig.output {
            ReturnType::Default => quote!(()),
            ReturnType::Type(_, result) => quote!(#result),
        }
    }

    pub(crate) fn bodies(&self) -> Result<Bodies> {
        let (rt, unit) = (support(Span::call_site()), hidden("unit"));
        let (name, items, result) = (&self.item.sig.ident, &self.items, self.result());
        let host = Lower::new(name, false).function(&self.params, &self.item.block)?;
        let mut lower = Lower::new(name, true);
        let probed = lower.function(&self.params, &self.item.block)?;

        // An import takes whatever has the name. A helper is a type too, which hides the stand-in;
        // any other function leaves it, and rustc then says that it is no helper.
        let aliases: Vec<_> =
            lower.helpers.iter().enumerate().map(|(n, path)| alias(n, path.span())).collect();
        let paths = &lower.helpers;
        let scope = |inner: TokenStream| {
            quote!({
                #(#items)*
                #(#[allow(dead_code)] struct #aliases {})*
                {
                    #[allow(unused_imports)]
                    use #rt::ops::{Operand as _, Sequence as _};
                    #(use #paths as #aliases;)*
                    #inner
                }
            })
        };

        let probes = (0..lower.probes).map(|n| hidden(format_args!("probe{n}")));
        let patterns = self.params.iter().map(|param| &param.pat);
        let types: Vec<_> = self.params.iter().map(|param| &param.ty).collect();
        let named = |ty: &dyn ToTokens| quote_spanned!(ours(ty.span())=> #unit.name::<#ty>());
        let (c_types, c_result) = (types.iter().map(|ty| named(ty)), named(&result));
        let (c_name, c_body, holes) = (ascii(name), &lower.c, &lower.holes);
        let define = quote! {
            #(let #probes = #rt::Probe::NEW;)*
            let _ = || -> #result {
                #(let #patterns: #types = #rt::Probe::NEW.never();)*
                #probed
            };
            let __imbrex_parts = ([#(#c_types),*], #c_result, [#(#holes),*]);
            #unit.function(#c_name, &__imbrex_parts.0, &__imbrex_parts.1, #c_body, &__imbrex_parts.2)
        };
        let acyclic = aliases.iter().map(|alias| {
            let rt = support(alias.span());
            quote_spanned!(alias.span()=> <#alias as #rt::Helper>::HELPERS_CANNOT_BE_RECURSIVE;)
        });
        Ok(Bodies {
            host: scope(host),
            define: scope(define),
            acyclic: scope(quote!(#(#acyclic)*)),
        })
    }
}

/// Lint levels for the copy that runs. Clippy would judge the rewriting, not the user's code.
pub(crate) fn host_lints() -> TokenStream {
    quote!(#[allow(unused_parens, unused_braces, clippy::all, clippy::pedantic, clippy::nursery)])
}

/// Lint levels for the copy that never runs, so that no warning appears twice.
pub(crate) fn probe_lints() -> TokenStream {
    quote!(#[allow(warnings, unused, clippy::all, clippy::pedantic, clippy::nursery)])
}

pub(crate) fn is_lint(attr: &Attribute) -> bool {
    LINTS.iter().any(|level| attr.path().is_ident(level))
}

/// Turns `expect` into `allow`, since the rewritten code need not raise the lint.
pub(crate) fn soften(attr: &mut Attribute) {
    if let Meta::List(list) = &mut attr.meta
        && list.path.is_ident("expect")
    {
        list.path = syn::Ident::new("allow", list.path.span()).into();
    }
}

/// `ty` without the parentheses, visible or not, around it.
pub(crate) fn bare(ty: &Type) -> &Type {
    match ty {
        Type::Group(inner) => bare(&inner.elem),
        Type::Paren(inner) => bare(&inner.elem),
        _ => ty,
    }
}

/// Refuses the types whose spelling shows that they are outside the subset. rustc finds the rest.
pub(crate) fn check_type(ty: &Type) -> Result<()> {
    match bare(ty) {
        Type::Array(array) => check_type(&array.elem),
        Type::Slice(slice) => check_type(&slice.elem),
        Type::Reference(reference) => check_type(&reference.elem),
        Type::Tuple(tuple) => tuple.elems.iter().try_for_each(check_type),
        Type::Path(path) if path.path.is_ident("u128") || path.path.is_ident("i128") => {
            refuse(ty, "integers in a kernel have at most 64 bits; use `u64` or `i64`")
        }
        Type::Path(_) | Type::Infer(_) | Type::Macro(_) => Ok(()),
        _ => refuse(
            ty,
            "a kernel cannot use this type; use numbers, `bool`, arrays, tuples, slices or a \
             `Plain` struct",
        ),
    }
}

/// Refuses attributes, such as `cfg`, that would change what the body means after it is translated.
fn check_attributes(tokens: TokenStream) -> Result<()> {
    let mut after_pound = false;
    for token in tokens {
        if let TokenTree::Group(group) = &token {
            if !(after_pound && group.delimiter() == Delimiter::Bracket) {
                check_attributes(group.stream())?;
            } else if let Some(name) = group.stream().into_iter().next()
                && !LINTS.iter().chain(&["doc", "rustfmt"]).any(|known| name.to_string() == *known)
            {
                return refuse(
                    name,
                    "only lint attributes work inside a kernel; put `cfg` on a whole function or \
                     on a constant outside it",
                );
            }
        }
        after_pound = matches!(&token, TokenTree::Punct(mark) if mark.as_char() == '#');
    }
    Ok(())
}
