//! Names and spans in generated code.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::Member;
use syn::ext::IdentExt;

/// A span that reports errors at `at`, but whose variables the user's code cannot see.
pub(crate) fn ours(at: Span) -> Span {
    Span::mixed_site().located_at(at)
}

/// A variable that the user's code cannot see, nor capture with a constant of the same name.
pub(crate) fn hidden(name: impl std::fmt::Display) -> Ident {
    Ident::new(&format!("__imbrex_{name}"), Span::mixed_site())
}

/// The path of the run-time support.
pub(crate) fn support(at: Span) -> TokenStream {
    quote_spanned!(ours(at)=> ::imbrex::gpu::__private)
}

/// Picks what `name` means among `known`, which is innermost last. `name` comes back with the
/// hygiene of that declaration, so that rustc picks the same one.
pub(crate) fn resolve<'a, T>(
    name: &Ident,
    known: impl Iterator<Item = (&'a Ident, T)>,
) -> Option<(Ident, T)> {
    // `macro_rules!` can give two variables one spelling. Only `Debug` shows a span's hygiene.
    let hygiene = |name: &Ident| format!("{:?}", name.span().located_at(Span::call_site()));
    let alike = known.filter(|(known, _)| known.unraw() == name.unraw());
    let (declared, found) = alike.max_by_key(|(known, _)| hygiene(known) == hygiene(name))?;
    let mut name = name.clone();
    name.set_span(name.span().resolved_at(declared.span()));
    Some((name, found))
}

/// `name` in ASCII. Different names stay different, and a prefix keeps them from C's keywords.
pub(crate) fn ascii(name: &Ident) -> String {
    let spell = |c: char| match c {
        'a'..='z' | 'A'..='Y' | '0'..='9' | '_' => c.to_string(),
        _ => format!("Z{:x}Z", u32::from(c)),
    };
    name.unraw().to_string().chars().map(spell).collect()
}

/// The C name of a field.
pub(crate) fn field(member: &Member) -> String {
    match member {
        Member::Named(name) => format!("m_{}", ascii(name)),
        Member::Unnamed(at) => format!("m_{}", at.index),
    }
}

/// Whether `name` is spelled like a type or constant.
pub(crate) fn capitalised(name: &Ident) -> bool {
    name.unraw().to_string().trim_start_matches('_').starts_with(char::is_uppercase)
}

/// An error that underlines `tokens`.
pub(crate) fn refuse<T>(tokens: impl ToTokens, message: impl std::fmt::Display) -> syn::Result<T> {
    Err(syn::Error::new_spanned(tokens, message))
}
