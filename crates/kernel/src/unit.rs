//! Collects the structs, constants and functions that one kernel needs.

use std::any::TypeId;
use std::collections::HashMap;
use std::marker::PhantomData;

use crate::Value;
use crate::fault::{Cause, Site};
use crate::number::Primitive;

/// A function marked `#[helper]`, named as a type.
#[diagnostic::on_unimplemented(
    message = "a kernel can only call functions marked `#[helper]`",
    label = "not a `#[helper]`",
    note = "put `#[helper]` on the function, so that it is also compiled for the device"
)]
pub trait Helper: 'static {
    /// The function's signature.
    type Pointer;

    /// The function. Kernels call it through its type, so both sides mean the same one.
    const RUN: Self::Pointer;

    /// Evaluates the same constant of each helper that this one calls, so rustc finds any cycle.
    const HELPERS_CANNOT_BE_RECURSIVE: ();

    /// Adds the function to `unit`, and returns its name there.
    fn define(unit: &mut Unit) -> String;
}

/// Carries a type that rustc infers out of code that never runs.
pub struct Probe<T>(PhantomData<fn(T) -> T>);

impl<T> Clone for Probe<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Probe<T> {}

impl<T> Probe<T> {
    /// A probe whose type is still open.
    pub const NEW: Self = Self(PhantomData);

    /// Takes the type of `value`.
    pub fn same(self, value: T) -> T {
        value
    }

    /// Takes the type of `value`, without its lifetimes.
    pub fn shape<V: Value<Shape = T>>(self, value: V) -> V {
        value
    }

    /// Takes the type of the variable that the result is assigned to.
    pub fn never(self) -> T {
        unreachable!("the copy of a kernel that rustc infers types from never runs")
    }
}

/// A translation unit in the making. Everything is defined before its first use.
#[derive(Debug, Default)]
pub struct Unit {
    pub(crate) text: String,
    pub(crate) sites: Vec<Site>,
    names: HashMap<TypeId, String>,
    tables: HashMap<(String, String), String>,
    functions: usize,
}

impl Unit {
    /// The name of a type.
    pub fn name<T: Value>(&mut self) -> String {
        T::name(self)
    }

    /// The name of the type that a probe took.
    pub fn probed<T: Value>(&mut self, _: Probe<T>) -> String {
        T::name(self)
    }

    /// The name of the type that a cast gives.
    pub fn primitive<T: Primitive>(&mut self) -> String {
        T::name(self)
    }

    /// A number or `bool`.
    pub fn literal<T: Primitive>(&mut self, value: T) -> String {
        value.spell(self)
    }

    /// A constant, as a place in device memory, so that references to it outlive any block.
    pub fn constant<T: Value>(&mut self, value: &T) -> String {
        let (name, value) = (T::name(self), value.spell(self));
        format!("*const_cast<{name}*>({})", self.table(&name, &value))
    }

    /// The name of a constant C array of `values`.
    pub(crate) fn table(&mut self, element: &str, values: &str) -> String {
        let name = format!("table{}", self.tables.len());
        let define = || {
            self.text += &format!("static __device__ {element} const {name}[] = {{{values}}};\n\n");
            name
        };
        self.tables.entry((element.into(), values.into())).or_insert_with(define).clone()
    }

    /// The code of a place that can fail. The device adds the cause to it.
    pub fn site(&mut self, site: Site) -> String {
        let known = self.sites.iter().position(|known| *known == site).unwrap_or_else(|| {
            self.sites.push(site);
            self.sites.len() - 1
        });
        format!("Site{{status, {}}}", (known + 1) * Cause::ALL.len())
    }

    /// The name of the struct `T`, whose `fields` are pairs of type and name.
    pub fn structure<T: 'static>(&mut self, name: &str, fields: &[(String, &str)]) -> String {
        if let Some(known) = self.names.get(&TypeId::of::<T>()) {
            return known.clone();
        }
        let name = format!("S{}_{name}", self.names.len());
        self.text += &format!("struct alignas({}) {name} {{\n", align_of::<T>());
        for (kind, field) in fields {
            self.text += &format!("  {kind} {field};\n");
        }
        let size = size_of::<T>();
        self.text += &format!("}};\nstatic_assert(sizeof({name}) == {size}, \"layout\");\n\n");
        self.names.insert(TypeId::of::<T>(), name.clone());
        name
    }

    /// The name of a helper.
    pub fn helper<H: Helper>(&mut self) -> String {
        if let Some(known) = self.names.get(&TypeId::of::<H>()) {
            return known.clone();
        }
        let name = H::define(self);
        self.names.insert(TypeId::of::<H>(), name.clone());
        name
    }

    /// Adds a function, and returns its name. In `body`, `$n$` stands for `holes[n]` and `pn` is
    /// parameter `n`, whose type callers know as the function's name followed by `_n`.
    pub fn function(
        &mut self,
        name: &str,
        params: &[String],
        result: &str,
        body: &str,
        holes: &[String],
    ) -> String {
        let name = format!("fn{}_{name}", self.functions);
        self.functions += 1;
        let mut list = String::from("u64* status");
        for (n, param) in params.iter().enumerate() {
            self.text += &format!("using {name}_{n} = {param};\n");
            list += &format!(", {param} p{n}");
        }
        self.text += &format!("RS_FN {result} {name}({list}) {{\n  using Result = {result};\n");
        for (n, part) in body.split('$').enumerate() {
            let hole = || &holes[part.parse::<usize>().expect("the macro numbers its holes")];
            self.text += if n % 2 == 0 { part } else { hole() };
        }
        self.text += "  return Result{};\n}\n\n";
        name
    }
}
