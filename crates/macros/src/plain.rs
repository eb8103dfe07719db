//! `#[derive(Plain)]`.

use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::punctuated::Punctuated;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Meta, Result, Token};

use crate::names::{ascii, field, hidden, ours, refuse, support};

pub(crate) fn expand(item: TokenStream) -> Result<TokenStream> {
    let item: DeriveInput = syn::parse2(item)?;
    let name = &item.ident;
    let Data::Struct(data) = &item.data else {
        return refuse(name, "only a struct can be `Plain`; use integer constants for an enum");
    };
    if !item.generics.params.is_empty() {
        return refuse(&item.generics, "a `Plain` struct cannot be generic; name its field types");
    }
    if data.fields.is_empty() {
        return refuse(name, "a `Plain` struct needs at least one field");
    }
    check_layout(&item)?;

    let (rt, unit) = (support(Span::call_site()), hidden("unit"));
    let types: Vec<_> = data.fields.iter().map(|field| &field.ty).collect();
    let members: Vec<_> = data.fields.members().collect();
    let (c_name, c_fields) = (ascii(name), members.iter().map(field));
    let padding = format!(
        "`{name}` has padding; put its largest fields first, and fill any gap with a spare field"
    );
    let unpadded = quote_spanned! {ours(name.span())=>
        ::core::assert!(
            ::core::mem::size_of::<#name>() == 0 #(+ ::core::mem::size_of::<#types>())*,
            #padding,
        );
    };
    let plain = types.iter().map(|ty| quote_spanned!(ours(ty.span())=> #rt::host::plain::<#ty>();));
    // The two unsafe impls hold because the layout is C's, every field is `Pod`, and the fields
    // fill the struct.
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #rt::Zeroable for #name {}
        #[automatically_derived]
        unsafe impl #rt::Pod for #name {}
        #[automatically_derived]
        impl #rt::Plain for #name {}
        #[automatically_derived]
        impl #rt::Value for #name {
            type Shape = Self;

            fn name(#unit: &mut #rt::Unit) -> ::std::string::String {
                match [#((#unit.name::<#types>(), #c_fields)),*] {
                    __imbrex_fields => #unit.structure::<Self>(#c_name, &__imbrex_fields),
                }
            }

            fn spell(&self, #unit: &mut #rt::Unit) -> ::std::string::String {
                ::std::format!("{{{}}}", [#(#rt::Value::spell(&self.#members, #unit)),*].join(", "))
            }
        }
        const _: () = {
            #(#plain)*
            #unpadded
        };
    })
}

fn check_layout(item: &DeriveInput) -> Result<()> {
    let mut fixed = false;
    for attr in item.attrs.iter().filter(|attr| attr.path().is_ident("repr")) {
        for repr in attr.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated)? {
            if repr.path().is_ident("packed") {
                return refuse(
                    repr,
                    "a `Plain` struct cannot be packed; fill gaps with spare fields",
                );
            }
            fixed |= repr.path().is_ident("C") || repr.path().is_ident("transparent");
        }
    }
    if !fixed {
        return refuse(
            &item.ident,
            "add `#[repr(C)]`, so that both sides lay this struct out alike",
        );
    }
    Ok(())
}
