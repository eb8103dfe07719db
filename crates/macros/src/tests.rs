//! Input outside the subset is refused at the right token, with advice.

use proc_macro2::TokenStream;

use crate::names::ascii;
use crate::{helper, kernel, plain};

type Expand = fn(TokenStream) -> syn::Result<TokenStream>;

const KERNEL: Expand = |item| kernel::expand(TokenStream::new(), item);
const HELPER: Expand = |item| helper::expand(TokenStream::new(), item);

/// Checks that the error underlines the part of `marked` between `«` and `»`, and gives `advice`.
#[track_caller]
fn refused(expand: Expand, marked: &str, advice: &str) {
    let source = marked.replace(['«', '»'], "");
    let error = expand(source.parse().unwrap()).expect_err(marked);
    assert!(error.to_string().contains(advice), "{marked}: {error}");
    let (range, mut found) = (error.span().byte_range(), source);
    found.insert(range.end, '»');
    found.insert(range.start, '«');
    assert_eq!(found, marked);
}

#[test]
fn bodies_outside_the_subset() {
    for (body, advice) in [
        ("«println»!(\"{i}\");", "cannot use macros"),
        ("let v = «vec»![1];", "cannot use macros"),
        ("let f = «|a| a»;", "write a `#[helper]`"),
        ("let s = «\"text\"»;", "no strings"),
        ("let n = «1u128»;", "at most 64 bits"),
        ("let n = i as «i128»;", "at most 64 bits"),
        ("let n = i as «_»;", "name the type"),
        ("let p: «*const f32» = x;", "cannot use this type"),
        ("«unsafe» { *y = 1.0 }", "use `Launch`"),
        ("if «let» 1 = i {}", "use `match`"),
        ("let 1 = i «else» { return };", "use `if` or `match`"),
        ("let «ref» a = i;", "borrow the value"),
        ("let a = f(i)«?»;", "test with `if`"),
        ("let a = «Some»(i);", "no `Option`"),
        ("let r = «0..i»;", "belongs in a `for` loop"),
        ("let t = «(1, 2, 3, 4, 5)»;", "at most four"),
        ("let a = «[]»;", "at least one element"),
        ("let [«..», last] = [1, 2];", "comes last"),
        ("*y = x.iter().«sum»();", "write a `for` loop"),
        ("*y = x.«get»(i);", "index with"),
        ("let n = i.«checked_add»(1);", "`wrapping_` or `saturating_`"),
        ("*y = y.«gamma»();", "write a `#[helper]`"),
        ("*y = y.«max»();", "takes 1 argument, not 0"),
        ("let v = Vec::«new»();", "cannot call `new`"),
        ("let n = «std::cmp::min»(i, 1);", "`a.min(b)`"),
        ("let n = «size_of::<f32>»();", "generic"),
        ("«x»(1);", "by its name"),
        ("«k»(i, x, y);", "write a loop"),
        ("for j in «0..» {}", "both ends"),
        ("for v in x.«chunks»(2) {}", "cannot loop over `chunks`"),
        ("«break»;", "use `return`"),
        ("match *y { «1.0» => {} _ => {} }", "compare it with `if`"),
        ("match x { «[a]» => {} _ => {} }", "match a tuple"),
        ("match i { 1 | «n» => {} }", "bind names outside `|`"),
        ("«fn inner() {}»", "out of the function"),
        ("if true { «const N: u8 = 1;» }", "outermost block"),
        ("#[«cfg»(test)] let a = 1;", "only lint attributes"),
    ] {
        refused(KERNEL, &format!("fn k(i: usize, x: &[f32], y: &mut f32) {{ {body} }}"), advice);
    }
}

#[test]
fn signatures_that_could_race_or_cannot_travel() {
    for (item, advice) in [
        ("fn «k»() {}", "first parameter is its index"),
        ("fn k(i: «u32») {}", "first parameter is its index"),
        ("fn k(at: «[usize; 3]») {}", "first parameter is its index"),
        ("fn k(i: usize) -> «f32» { 1.0 }", "returns nothing"),
        ("fn k(i: usize, a: «&f32») {}", "without `&`"),
        ("fn k(at: [usize; 2], y: «&mut [f32]») {}", "one dimension"),
        ("fn k(i: usize, «#[write_only]» x: &[f32]) {}", "belongs on an output"),
        ("fn k(i: usize, «#[writeonly]» y: &mut f32) {}", "is `#[write_only]`"),
        ("fn k(i: usize, f: «fn()») {}", "cannot use this type"),
        ("fn k<«T»>(i: usize) {}", "cannot be generic"),
        ("«async» fn k(i: usize) {}", "remove `async`"),
        ("«unsafe» fn k(i: usize) {}", "remove `unsafe`"),
        ("«struct K;»", "belongs on a function"),
    ] {
        refused(KERNEL, item, advice);
    }
    refused(HELPER, "fn h(«&self») {}", "cannot be a method");
    refused(HELPER, "fn h<«const N: usize»>() {}", "cannot be generic");
    refused(HELPER, "fn h(n: u32) -> u32 { «h»(n) }", "cannot call itself");
    refused(|options| kernel::expand(options, TokenStream::new()), "«fast»", "`#[kernel(fused)]`");
}

#[test]
fn structs_without_one_layout() {
    refused(plain::expand, "struct «S» { a: u8 }", "add `#[repr(C)]`");
    refused(plain::expand, "#[repr(C, «packed»)] struct S { a: u8 }", "cannot be packed");
    refused(plain::expand, "#[repr(C)] struct S«<T>» { a: T }", "cannot be generic");
    refused(plain::expand, "#[repr(C)] struct «S»;", "at least one field");
    refused(plain::expand, "#[repr(C)] enum «E» { A }", "only a struct");
}

#[test]
fn different_names_stay_different_in_ascii() {
    let names = ["é", "Ze9Z", "r#fn"].map(|name| ascii(&syn::parse_str(name).unwrap()));
    assert_eq!(names, ["Ze9Z", "Z5aZe9Z5aZ", "fn"]);
}

#[test]
fn checks_come_before_the_loads_of_an_expression_but_not_before_writes() {
    let item = "fn h(x: &mut [f32], i: usize) { x[0] = x[i] * x[1] + x[2]; x[3] = 0.0; }";
    let text = HELPER(item.parse().unwrap()).unwrap().to_string();
    let steps = ["op_at(", "op_mul(", "op_add(", "assign("];
    let order: Vec<_> =
        text.split("\\n").filter_map(|line| steps.iter().position(|s| line.contains(s))).collect();
    assert_eq!(order, [0, 0, 0, 0, 1, 2, 3, 0, 3]);
}
