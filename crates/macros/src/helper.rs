//! `#[helper]`.

use proc_macro2::{Span, TokenStream};
use quote::quote;
use syn::Result;

use crate::function::{Bodies, Function, host_lints, probe_lints};
use crate::names::{hidden, refuse, support};

pub(crate) fn expand(options: TokenStream, item: TokenStream) -> Result<TokenStream> {
    if !options.is_empty() {
        return refuse(options, "`#[helper]` takes no options");
    }
    let function = Function::parse(item)?;
    let Bodies { host, define, acyclic } = function.bodies()?;
    let (rt, unit) = (support(Span::call_site()), hidden("unit"));
    let (attrs, vis, sig) = (&function.item.attrs, &function.item.vis, &function.item.sig);
    let (name, generics, output) = (&sig.ident, &sig.generics, &sig.output);
    let lifetimes = generics.lifetimes().map(|param| &param.lifetime);
    let types = function.params.iter().map(|param| &param.ty);
    // Only code inlined into a kernel's loop is vectorised with it.
    let chosen = attrs.iter().any(|attr| attr.path().is_ident("inline"));
    let inline = (!chosen).then(|| quote!(#[inline(always)]));
    let (host_lints, probe_lints, lints) = (host_lints(), probe_lints(), function.lints());
    Ok(quote! {
        #(#attrs)*
        #inline
        #host_lints
        #vis #sig #host

        #[doc(hidden)]
        #[allow(non_camel_case_types, dead_code, missing_debug_implementations)]
        #vis struct #name {}

        #(#lints)*
        #probe_lints
        const _: () = {
            impl #rt::Helper for #name {
                type Pointer = for<#(#lifetimes),*> fn(#(#types),*) #output;
                const RUN: Self::Pointer = #name;
                const HELPERS_CANNOT_BE_RECURSIVE: () = #acyclic;

                fn define(#unit: &mut #rt::Unit) -> ::std::string::String {
                    fn __imbrex_define #generics(#unit: &mut #rt::Unit) -> ::std::string::String
                    #define
                    __imbrex_define(#unit)
                }
            }
            <#name as #rt::Helper>::HELPERS_CANNOT_BE_RECURSIVE
        };
    })
}
