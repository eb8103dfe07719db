//! `#[kernel]`: the roles of the parameters, the function that callers see, and the host's loop.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::{Pat, PatType, Result, ReturnType, Type};

use crate::function::{Bodies, Function, bare, host_lints, is_lint, probe_lints};
use crate::names::{hidden, ours, refuse, support};

const INDEX: &str =
    "a kernel's first parameter is its index: `i: usize` or `[row, col]: [usize; 2]`";

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Scalar,
    Input,
    Element,
    Run,
}

struct Param {
    name: Ident,
    role: Role,
    write_only: bool,
    /// The type of the scalar, or of one element.
    ty: Type,
}

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let fused = options.to_string() == "fused";
    if !fused && !options.is_empty() {
        return refuse(options, "the only option is `#[kernel(fused)]`");
    }
    let function = Function::parse(item)?;
    let sig = &function.item.sig;
    if let ReturnType::Type(_, result) = &sig.output
        && !matches!(bare(result), Type::Tuple(unit) if unit.elems.is_empty())
    {
        return refuse(
            result,
            "a kernel returns nothing; write its result to a `&mut T` parameter",
        );
    }
    if !sig.generics.params.is_empty() {
        return refuse(&sig.generics, "a kernel needs no lifetimes; remove them");
    }
    let Some((index, rest)) = function.params.split_first() else {
        return refuse(&sig.ident, INDEX);
    };
    let dims = dimensions(index)?;
    let params = rest.iter().enumerate().map(|(n, param)| Param::parse(n, param, dims));
    let params = params.collect::<Result<Vec<_>>>()?;
    let Bodies { host, define, .. } = function.bodies()?;

    let (rt, unit) = (support(Span::call_site()), hidden("unit"));
    let (name, vis) = (&sig.ident, &function.item.vis);
    let label = name.unraw().to_string();
    let caller = caller(&function, &params, dims);
    let strip = strip(&params, dims);
    let described = params.iter().map(Param::describe);
    let types = params.iter().map(|param| &param.ty);
    let inputs = function.params.iter().map(|PatType { attrs, pat, ty, .. }| {
        let lints = attrs.iter().filter(|attr| is_lint(attr));
        quote!(#(#lints)* #pat: #ty)
    });
    let fits = quote_spanned! {ours(name.span())=>
        ::core::assert!(
            #rt::record_size(__IMBREX_PARAMS) <= #rt::RECORD_LIMIT,
            "a kernel's parameters take at most 4096 bytes; pass large arrays as `&[T]`",
        );
    };
    let (host_lints, probe_lints, lints) = (host_lints(), probe_lints(), function.lints());
    Ok(quote! {
        #caller

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
        #vis struct #name {}

        #(#lints)*
        #host_lints
        const _: () = {
            #[inline(always)]
            fn __imbrex_item(#(#inputs),*) #host

            #strip

            #probe_lints
            fn __imbrex_source() -> #rt::Source {
                let mut #unit = <#rt::Unit as ::core::default::Default>::default();
                let __imbrex_body = #define;
                let __imbrex_types = [#(#unit.name::<#types>()),*];
                #unit.finish(&__IMBREX_DEFINITION, &__imbrex_body, &__imbrex_types)
            }

            const __IMBREX_PARAMS: &[#rt::Param] = &[#(#described),*];
            static __IMBREX_DEFINITION: #rt::Definition = #rt::Definition {
                name: #label,
                dims: #dims,
                fused: #fused,
                params: __IMBREX_PARAMS,
                strip: __imbrex_strip,
                source: __imbrex_source,
            };

            impl #rt::Kernel for #name {
                #[inline]
                fn definition() -> &'static #rt::Definition {
                    &__IMBREX_DEFINITION
                }
            }

            #fits
        };
    })
}

fn dimensions(index: &PatType) -> Result<u8> {
    let is_usize = |ty| matches!(bare(ty), Type::Path(path) if path.path.is_ident("usize"));
    if let Some(attr) = index.attrs.iter().find(|attr| !is_lint(attr)) {
        return refuse(attr, INDEX);
    }
    match bare(&index.ty) {
        Type::Array(pair)
            if is_usize(&pair.elem) && pair.len.to_token_stream().to_string() == "2" =>
        {
            Ok(2)
        }
        ty if is_usize(ty) => Ok(1),
        ty => refuse(ty, INDEX),
    }
}

impl Param {
    fn parse(n: usize, param: &PatType, dims: u8) -> Result<Self> {
        let (role, ty) = match bare(&param.ty) {
            Type::Reference(to) => match (to.mutability.is_some(), bare(&to.elem)) {
                (false, Type::Slice(slice)) => (Role::Input, &*slice.elem),
                (false, _) => {
                    return refuse(to, "pass one value as `T`, without `&`, or many as `&[T]`");
                }
                (true, Type::Slice(_)) if dims == 2 => {
                    return refuse(
                        to,
                        "only a kernel with one dimension can take `&mut [T]`; use `&mut T` or \
                         `&mut [T; N]` for the item's own element",
                    );
                }
                (true, Type::Slice(slice)) => (Role::Run, &*slice.elem),
                (true, element) => (Role::Element, element),
            },
            ty => (Role::Scalar, ty),
        };
        let mut write_only = false;
        for attr in param.attrs.iter().filter(|attr| !is_lint(attr)) {
            if !matches!(&attr.meta, syn::Meta::Path(path) if path.is_ident("write_only")) {
                return refuse(
                    attr,
                    "the only attribute of a kernel's parameter is `#[write_only]`",
                );
            }
            if matches!(role, Role::Scalar | Role::Input) {
                return refuse(
                    attr,
                    "`#[write_only]` belongs on an output: `&mut T` or `&mut [T]`",
                );
            }
            write_only = true;
        }
        let name = match &*param.pat {
            Pat::Ident(binding) => binding.ident.clone(),
            _ => format_ident!("argument{}", n + 1, span = Span::mixed_site()),
        };
        Ok(Self { name, role, write_only, ty: ty.clone() })
    }

    fn describe(&self) -> TokenStream {
        let Self { write_only, ty, .. } = self;
        let (rt, name) = (support(Span::call_site()), self.name.unraw().to_string());
        let role = match self.role {
            Role::Scalar => quote!(Scalar),
            Role::Input => quote!(Input),
            Role::Element => quote!(Element { write_only: #write_only }),
            Role::Run => quote!(Run { write_only: #write_only }),
        };
        quote!(#rt::Param { name: #name, role: #rt::Role::#role, size: ::core::mem::size_of::<#ty>() })
    }
}

/// The function of the kernel's name, which gathers the arguments into a `Call`.
fn caller(function: &Function, params: &[Param], dims: u8) -> TokenStream {
    let rt = support(Span::call_site());
    let (vis, name) = (&function.item.vis, &function.item.sig.ident);
    let attrs = function.item.attrs.iter().filter(|attr| !attr.path().is_ident("inline"));
    let extent = Ident::new("extent", Span::mixed_site());
    let (extent_type, shape) = match dims {
        1 => (quote!(usize), quote!(1, #extent)),
        _ => (quote!([usize; 2]), quote!(#extent[0], #extent[1])),
    };
    let declared = params.iter().map(|Param { name, role, ty, .. }| match role {
        Role::Scalar => quote!(#name: #ty),
        Role::Input => quote!(#name: impl ::core::convert::Into<#rt::Input<'a, #ty>>),
        _ => quote!(#name: impl ::core::convert::Into<#rt::Output<'a, #ty>>),
    });
    let pushed = params.iter().map(|Param { name, role, ty, .. }| match role {
        Role::Scalar => quote!(.push_scalar(<#ty as #rt::Scalar>::bytes(&#name))),
        Role::Input => quote!(.push_input::<#ty>(::core::convert::Into::into(#name))),
        _ => quote!(.push_output::<#ty>(::core::convert::Into::into(#name))),
    });
    quote! {
        #(#attrs)*
        #[inline]
        #[allow(clippy::too_many_arguments, clippy::used_underscore_binding)]
        #vis fn #name<'a>(#extent: #extent_type, #(#declared),*) -> #rt::Call<'a> {
            #rt::call::<#name>(#shape) #(#pushed)*
        }
    }
}

/// The host's loop over part of one row.
fn strip(params: &[Param], dims: u8) -> TokenStream {
    let rt = support(Span::call_site());
    let [strip, row, first, count, k] = ["strip", "row", "first", "count", "k"].map(hidden);
    let pieces: Vec<_> = (0..params.len()).map(|n| hidden(format_args!("piece{n}"))).collect();
    let (mut unpack, mut before, mut passed, mut after) = (vec![], vec![], vec![], vec![]);
    for (n, (Param { role, write_only, ty, .. }, piece)) in params.iter().zip(&pieces).enumerate() {
        let own = hidden(format_args!("own{n}"));
        let read = match role {
            Role::Scalar => quote!(scalar),
            Role::Input => quote!(input),
            _ => quote!(output),
        };
        unpack.push(quote!(let #piece = #rt::host::#read::<#ty>(#piece);));
        match role {
            Role::Scalar | Role::Input => passed.push(quote!(#piece)),
            Role::Element => {
                unpack.push(quote!(let #piece = &mut #piece[..#count];));
                before.push(quote!(let mut #own = #rt::host::element(#piece, #k, #write_only);));
                passed.push(quote!(&mut #own));
                after.push(quote!(#piece[#k] = #own;));
            }
            Role::Run => {
                unpack.push(quote!(let #own = #piece.len() / #count;));
                passed.push(quote!(#rt::host::run(#piece, #k, #own, #write_only)));
            }
        }
    }
    let index = if dims == 1 { quote!(#first + #k) } else { quote!([#row, #first + #k]) };
    quote! {
        fn __imbrex_strip(#strip: #rt::Strip<'_, '_>) {
            #rt::host::widest(#[inline(always)] move || {
                let (#row, #first) = (#strip.row, #strip.cols.start);
                let #count = #strip.cols.end - #first;
                let [#(#pieces),*] = #strip.pieces else {
                    ::core::panic!("a strip needs one piece for each parameter")
                };
                #(#unpack)*
                for #k in 0..#count {
                    #(#before)*
                    __imbrex_item(#index, #(#passed),*);
                    #(#after)*
                }
            });
        }
    }
}
