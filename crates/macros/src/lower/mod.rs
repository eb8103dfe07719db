//! Translates a body into Rust for the host and statements of CUDA C, in one walk.
//!
//! In C, every value gets a variable of its own, and writes and faults keep Rust's order. In Rust,
//! every expression comes back as a call or in parentheses, so precedence never matters.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Block, Expr, PatType, Path, Result, Type};

use crate::names::{ascii, hidden, ours, resolve, support};

mod call;
mod flow;
mod loops;
mod pattern;
mod place;
mod value;

/// One expression on both sides.
struct Both {
    rust: TokenStream,
    /// A C lvalue with no side effects.
    c: String,
}

/// Where the value of a block or branch goes.
#[derive(Clone)]
enum Target {
    Nowhere,
    Result,
    Variable(String),
}

/// A loop or labelled block that `break` can leave.
struct Frame {
    label: Option<Ident>,
    is_loop: bool,
    id: usize,
    target: Target,
}

pub(crate) struct Lower {
    function: Ident,
    /// Whether this is the copy that types are inferred from.
    probing: bool,
    /// The statements so far. `$n$` is hole `n`.
    pub(crate) c: String,
    /// For each hole, the Rust that gives its text at run time.
    pub(crate) holes: Vec<TokenStream>,
    pub(crate) probes: usize,
    /// The function of each call, in the order of [`alias`].
    pub(crate) helpers: Vec<Path>,
    /// The variables in scope, innermost last, with their C names.
    variables: Vec<(Ident, String)>,
    frames: Vec<Frame>,
    /// The indices of the place being assigned to, if they were evaluated ahead; leftmost last.
    indices: Vec<Both>,
    /// Declarations that neither write nor fail and are not in `c` yet, each with its name. Checks
    /// overtake them, so that the loads of an expression end up together, with no branch between
    /// them, and the device waits for memory once.
    waiting: Vec<(String, String)>,
    /// The holes that are sites, by which a declaration that can fail is known.
    sites: Vec<String>,
    /// The C labels that some `goto` names.
    jumps: Vec<String>,
    depth: usize,
    serial: usize,
}

/// The name under which a function imports the `n`th helper that it calls.
pub(crate) fn alias(n: usize, at: Span) -> Ident {
    Ident::new(&format!("__ImbrexCallee{n}"), ours(at))
}

/// The path of the host's function `name`.
fn op(name: &str, at: Span) -> TokenStream {
    let (rt, name) = (support(at), Ident::new(name, ours(at)));
    quote_spanned!(ours(at)=> #rt::ops::#name)
}

/// `expr` without the parentheses, visible or not, around it.
fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Paren(inner) => bare(&inner.expr),
        Expr::Group(inner) => bare(&inner.expr),
        _ => expr,
    }
}

fn is_separator(c: char) -> bool {
    !c.is_ascii_alphanumeric() && c != '_'
}

impl Lower {
    pub(crate) fn new(function: &Ident, probing: bool) -> Self {
        Self {
            function: function.clone(),
            probing,
            c: String::new(),
            holes: Vec::new(),
            probes: 0,
            helpers: Vec::new(),
            variables: Vec::new(),
            frames: Vec::new(),
            indices: Vec::new(),
            waiting: Vec::new(),
            sites: Vec::new(),
            jumps: Vec::new(),
            depth: 1,
            serial: 0,
        }
    }

    pub(crate) fn function(&mut self, params: &[PatType], body: &Block) -> Result<TokenStream> {
        for (n, param) in params.iter().enumerate() {
            self.bind(&param.pat, &format!("p{n}"), None)?;
        }
        let rust = self.block(body, &Target::Result)?;
        self.flush();
        Ok(rust)
    }

    /// Adds a statement that nothing may be moved across.
    fn line(&mut self, line: impl AsRef<str>) {
        self.flush();
        self.write(line);
    }

    fn flush(&mut self) {
        for (_, line) in std::mem::take(&mut self.waiting) {
            self.write(line);
        }
    }

    /// Adds the declaration of `name`: now if it can fail, after only the ones that it needs.
    fn define(&mut self, name: &str, line: String) {
        if !self.sites.iter().any(|site| line.contains(site)) {
            return self.waiting.push((name.into(), line));
        }
        let mut needed = vec![line];
        for n in (0..self.waiting.len()).rev() {
            let mut words = needed.iter().flat_map(|line| line.split(is_separator));
            if words.any(|word| word == self.waiting[n].0) {
                needed.push(self.waiting.remove(n).1);
            }
        }
        needed.into_iter().rev().for_each(|line| self.write(line));
    }

    fn write(&mut self, line: impl AsRef<str>) {
        self.c += &"  ".repeat(self.depth);
        self.c += line.as_ref();
        self.c.push('\n');
    }

    /// Runs `inside` within `head { … }`, which ends the variables that it declares.
    fn scope<T>(&mut self, head: &str, inside: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.line(format!("{head} {{").trim_start());
        let known = self.variables.len();
        self.depth += 1;
        let result = inside(self)?;
        self.flush();
        self.depth -= 1;
        self.variables.truncate(known);
        self.line("}");
        Ok(result)
    }

    fn next(&mut self) -> usize {
        self.serial += 1;
        self.serial
    }

    /// Declares a C temporary of type `kind`.
    fn declare(&mut self, kind: &str, value: impl AsRef<str>) -> String {
        let name = format!("t{}", self.next());
        self.define(&name, format!("{kind} {name} = {};", value.as_ref()));
        name
    }

    /// Declares a C temporary for a call that may write.
    fn outcome(&mut self, call: String) -> String {
        let name = format!("t{}", self.next());
        self.line(format!("auto {name} = {call};"));
        name
    }

    fn temporary(&mut self, value: impl AsRef<str>) -> String {
        self.declare("auto", value)
    }

    /// Brings one of the user's variables into scope.
    fn variable(&mut self, name: &Ident, kind: &str, value: &str) {
        let c = format!("v{}_{}", self.next(), ascii(name));
        self.define(&c, format!("{kind} {c} = {value};"));
        self.variables.push((name.clone(), c));
    }

    /// The variable that `path` names, if it is one.
    fn find(&self, path: &Path) -> Option<Both> {
        let known = self.variables.iter().map(|(name, c)| (name, c));
        let (name, c) = resolve(path.get_ident()?, known)?;
        Some(Both { rust: quote!(#name), c: c.clone() })
    }

    /// The statement that jumps to `label`.
    fn goto(&mut self, label: &str) -> String {
        self.jumps.push(label.into());
        format!("goto {label};")
    }

    /// Places `label`, which must follow a `}` so that no jump crosses a declaration.
    fn land(&mut self, label: &str) {
        if self.jumps.iter().any(|jump| jump == label) {
            self.line(format!("{label}:;"));
        }
    }

    /// A hole for what `method`, a call on the `Unit`, returns.
    fn hole(&mut self, at: Span, method: TokenStream) -> String {
        let mut unit = hidden("unit");
        unit.set_span(ours(at));
        self.holes.push(quote_spanned!(ours(at)=> #unit.#method));
        format!("${}$", self.holes.len() - 1)
    }

    fn type_name(&mut self, ty: &Type) -> String {
        self.hole(ty.span(), quote_spanned!(ours(ty.span())=> name::<#ty>()))
    }

    fn probe(&mut self) -> Ident {
        self.probes += 1;
        hidden(format_args!("probe{}", self.probes - 1))
    }

    /// A probe, and the C name of the type that it takes.
    fn typed_probe(&mut self, at: Span) -> (Ident, String) {
        let probe = self.probe();
        let name = self.hole(at, quote_spanned!(ours(at)=> probed(#probe)));
        (probe, name)
    }

    /// Passes `rust` through `probe`.
    fn pin(&self, probe: &Ident, at: Span, rust: impl ToTokens) -> TokenStream {
        let through = match self.probing {
            true => quote_spanned!(ours(at)=> #probe.shape),
            false => op("value", at),
        };
        quote_spanned!(ours(at)=> #through(#rust))
    }

    /// The place of an operation that can fail, as its last argument on each side.
    fn site(&mut self, at: Span) -> Both {
        // With the user's own span, `line!` gives the line of the operation.
        let rust = quote_spanned!(at=> ::core::concat!(::core::file!(), ":", ::core::line!()));
        let c = self.hole(at, quote!(site(#rust)));
        self.sites.push(c.clone());
        Both { rust, c }
    }
}
