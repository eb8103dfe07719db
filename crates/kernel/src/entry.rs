//! The entry points around a kernel's body, and the record of arguments that they read.

use crate::fault::{Cause, Site};
use crate::{Definition, MANY, ONE, Param, Role, Unit};

/// The most bytes of parameters that every CUDA device takes in one launch.
pub const RECORD_LIMIT: usize = 4096;

/// The words before the first argument: the status's address, the rows and the columns.
const HEADER: usize = 3;

const fn words(param: &Param) -> usize {
    match param.role {
        Role::Scalar => param.size.div_ceil(8),
        _ => 2,
    }
}

/// The size in bytes of the record of one call.
pub const fn record_size(mut params: &[Param]) -> usize {
    let mut total = HEADER;
    while let [first, rest @ ..] = params {
        total += words(first);
        params = rest;
    }
    total * 8
}

/// A kernel as CUDA C.
#[derive(Clone, Debug)]
pub struct Source {
    /// The whole translation unit, with the entries [`ONE`] and [`MANY`].
    pub text: String,
    sites: Vec<Site>,
}

impl Source {
    /// Puts into words the status that a faulting thread left.
    pub fn explain(&self, status: [u64; 3]) -> String {
        let [code, a, b] = status;
        let (site, cause) = (code as usize / Cause::ALL.len(), code as usize % Cause::ALL.len());
        match self.sites.get(site.wrapping_sub(1)) {
            Some(site) => Cause::ALL[cause].explain(a, b, site),
            None => format!("the device left the unknown status {status:?}"),
        }
    }
}

impl Unit {
    /// Ends the unit with entries that call the function `body` for each item. `types` names each
    /// parameter's scalar or element.
    pub fn finish(self, kernel: &Definition, body: &str, types: &[String]) -> Source {
        // `items` takes the pointers as parameters because `__restrict__` only counts there.
        let (mut declared, mut loaded) = (String::new(), String::new());
        let (mut before, mut passed, mut after) = (String::new(), String::new(), String::new());
        let mut word = HEADER;
        for (n, (param, kind)) in kernel.params.iter().zip(types).enumerate() {
            if param.role == Role::Scalar {
                declared += &format!(", {kind} a{n}");
                loaded += &format!(", scalar<{kind}>(r.word + {word})");
            } else {
                let constant = if param.role == Role::Input { "const " } else { "" };
                declared += &format!(", {constant}{kind}* __restrict__ a{n}, u64 n{n}");
                loaded += &format!(", global<{kind}>(r.word[{word}]), r.word[{}]", word + 1);
            }
            word += words(param);
            match param.role {
                Role::Scalar => passed += &format!(", a{n}"),
                Role::Input => passed += &format!(", {{{{const_cast<{kind}*>(a{n}), n{n}}}}}"),
                Role::Element { write_only } => {
                    let place = format!("a{n}[row * n{n} + col]");
                    let first = if write_only { "{}" } else { &place };
                    before += &format!("    {kind} own{n} = {first};\n");
                    passed += &format!(", &own{n}");
                    after += &format!("    {place} = own{n};\n");
                }
                Role::Run { write_only } => {
                    before += &format!("    Run<{kind}> own{n} = {{a{n} + col * n{n}, n{n}}};\n");
                    if write_only {
                        before += &format!("    op_fill(own{n}, {kind}{{}});\n");
                    }
                    passed += &format!(", {{own{n}}}");
                }
            }
        }
        let (each_row, index) = match kernel.dims {
            1 => ("const u64 row = 0;\n ", "col"),
            _ => (
                "const u64 stride = u64(gridDim.y) * blockDim.y;\n  \
                 for (u64 row = u64(blockIdx.y) * blockDim.y + threadIdx.y; row < rows; row += stride)",
                "{{row, col}}",
            ),
        };
        let spare = if kernel.dims == 1 { " || blockIdx.y != 0 || threadIdx.y != 0" } else { "" };
        let (prelude, text) = (include_str!("prelude.cuh"), self.text);
        let text = format!(
            "{prelude}
namespace rs {{

{text}struct Record {{ u64 word[{word}]; }};

RS_FN void items(u64* status, u64 rows, u64 col{declared}) {{
  {each_row} {{
{before}    {body}(status, {index}{passed});
{after}  }}
}}

RS_FN void enter(const Record& r) {{
  const u64 col = u64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (col >= r.word[2] || r.word[1] == 0{spare}) return;
  items(global<u64>(r.word[0]), r.word[1], col{loaded});
}}

}}  // namespace rs

extern \"C\" __global__ void __launch_bounds__(1024) {ONE}(rs::Record record) {{
  rs::enter(record);
}}

extern \"C\" __global__ void __launch_bounds__(1024) {MANY}(const rs::Record* __restrict__ records) {{
  rs::enter(records[blockIdx.z]);
}}
"
        );
        Source { text, sites: self.sites }
    }
}
