//! A kernel with its arguments.

use crate::launch::Own;
use crate::memory::MOST_ALIGN;
use crate::operand::{Access, Operand, Place};
use crate::{Error, Input, Output, Region, Result};
use bytemuck::Pod;
use imbrex_core::Priority;
use imbrex_kernel::{Definition, Kernel, Role};
use std::fmt;
use std::time::Duration;

/// The bytes of a record's words: the address of its status, its rows and its columns.
pub(crate) const HEAD: usize = 24;
/// CUDA's limit on the blocks along z, each of which serves one request.
const MOST_IN_BATCH: usize = 65_535;
const MOST_THREADS: u32 = 1024;
/// CUDA's limit on a launch's parameters, on every device.
const MOST_RECORD: usize = 4096;

/// A kernel with its arguments, for [`Offload`](crate::Offload). A `#[kernel]` function returns one.
#[must_use = "a call does nothing until it is given to `offload` or `offload_then`"]
pub struct Call<'a> {
    pub(crate) code: Code,
    /// The parameters as the device gets them, each from a multiple of 8, with gaps for addresses.
    pub(crate) record: Vec<u8>,
    pub(crate) operands: Vec<Operand<'a>>,
    pub(crate) manner: Manner,
    pub(crate) splits: bool,
    /// The first mistake, which the call fails with.
    pub(crate) mistake: Option<Error>,
    pushed: usize,
}

impl fmt::Debug for Call<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("name", &self.name()).finish_non_exhaustive()
    }
}

pub(crate) enum Code {
    Kernel(&'static Definition, Extent),
    Own(Own),
}

#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub(crate) rows: usize,
    pub(crate) cols: usize,
}

/// How the queue treats a request. Only those that agree in it share a batch.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Manner {
    pub(crate) priority: Priority,
    pub(crate) count: usize,
    pub(crate) timeout: Duration,
    pub(crate) threads: u32,
}

impl Extent {
    pub(crate) fn items(self) -> usize {
        self.rows.saturating_mul(self.cols)
    }
}

#[doc(hidden)]
pub fn call<'a, K: Kernel>(rows: usize, cols: usize) -> Call<'a> {
    let definition = K::definition();
    let mut call = Call::new(Code::Kernel(definition, Extent { rows, cols }));
    call.record.reserve(HEAD + 16 * definition.params.len());
    [0, rows, cols].into_iter().for_each(|word| call.push_word(word));
    if rows.checked_mul(cols).is_none() {
        call.refuse(Error::usage(format!("{rows} × {cols} items are too many to count")));
    }
    call
}

impl<'a> Call<'a> {
    pub(crate) fn new(code: Code) -> Self {
        let (priority, timeout) = (Priority::NORMAL, Duration::from_micros(50));
        let manner = Manner { priority, count: 1024, timeout, threads: 256 };
        let (record, operands, splits, mistake, pushed) = Default::default();
        Self { code, record, operands, manner, splits, mistake, pushed }
    }

    /// Its place in the device's queue. Urgent calls also have a stream of their own.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.manner.priority = priority;
        self
    }

    /// Calls of one kernel are launched together once `count` have come, from 1 to 65,535, or the
    /// first has waited for `timeout`. The default is 1024 and 50 µs.
    pub fn batch(mut self, count: usize, timeout: Duration) -> Self {
        (self.manner.count, self.manner.timeout) = (count.clamp(1, MOST_IN_BATCH), timeout);
        self
    }

    /// The most threads in a block on the device, from 1 to 1024. The default is 256.
    pub fn threads(mut self, per_block: u32) -> Self {
        if !(1..=MOST_THREADS).contains(&per_block) {
            let why = format!("a block has from 1 to {MOST_THREADS} threads, not {per_block}");
            self.refuse(Error::usage(why));
        }
        self.manner.threads = per_block;
        self
    }

    /// Lets the device and the cores each take a part of its items, by the device's share. It
    /// suits a few large calls. A call that writes a persistent buffer stays whole.
    pub fn split(mut self) -> Self {
        self.splits = true;
        self
    }

    pub(crate) fn name(&self) -> &str {
        match &self.code {
            Code::Kernel(definition, _) => definition.name,
            Code::Own(own) => own.name(),
        }
    }

    pub(crate) fn refuse(&mut self, mistake: Error) {
        self.mistake.get_or_insert(mistake);
    }

    /// Fails with its first mistake.
    pub(crate) fn check(&mut self) -> Result<()> {
        if self.record.len() > MOST_RECORD {
            self.refuse(Error::usage(format!(
                "its arguments take {} bytes, and a device allows {MOST_RECORD}; pass the large \
                 ones as slices",
                self.record.len()
            )));
        }
        // The device trusts the record, so it must be the one that the macro would have made.
        if let Code::Kernel(definition, _) = self.code {
            assert_eq!(self.pushed, definition.params.len());
        }
        self.mistake.take().map_or(Ok(()), |mistake| Err(mistake.within(self.name())))
    }

    fn push_word(&mut self, word: usize) {
        self.record.extend((word as u64).to_ne_bytes());
    }

    pub(crate) fn push_bytes(&mut self, bytes: &[u8]) {
        self.record.extend_from_slice(bytes);
        self.record.resize(self.record.len().next_multiple_of(8), 0);
    }

    /// Adds an array, and a word for its address. `region` is in elements.
    pub(crate) fn push_operand<T: Pod>(
        &mut self,
        place: Place<'a>,
        access: Access,
        region: Option<Region>,
    ) -> Region {
        const {
            assert!(size_of::<T>() > 0, "a kernel's elements need a size");
            assert!(align_of::<T>() <= MOST_ALIGN, "elements are aligned to 16 bytes at most");
        }
        let len = place.len() / size_of::<T>();
        let checked = region.unwrap_or((0..len).into()).in_bytes(len, size_of::<T>());
        let region = checked.unwrap_or_else(|mistake| {
            self.refuse(mistake);
            (0..0).into()
        });
        self.operands.push(Operand { place, access, region, slot: self.record.len() });
        self.push_word(0);
        region
    }

    /// The next parameter's name and role, and the extent.
    fn next(&mut self, size: usize) -> (&'static str, &'static Role, Extent) {
        let Code::Kernel(definition, extent) = self.code else { unreachable!("not a kernel") };
        let param = &definition.params[self.pushed];
        assert_eq!(param.size, size);
        self.pushed += 1;
        (param.name, &param.role, extent)
    }

    #[doc(hidden)]
    pub fn push_scalar(mut self, bytes: &[u8]) -> Self {
        assert!(matches!(self.next(bytes.len()).1, Role::Scalar));
        self.push_bytes(bytes);
        self
    }

    #[doc(hidden)]
    pub fn push_input<T: Pod>(mut self, input: Input<'a, T>) -> Self {
        assert!(matches!(self.next(size_of::<T>()).1, Role::Input));
        let region = self.push_operand::<T>(input.0, Access::Read, None);
        self.push_word(region.len() / size_of::<T>());
        self
    }

    #[doc(hidden)]
    pub fn push_output<T: Pod>(mut self, output: Output<'a, T>) -> Self {
        let (name, role, extent) = self.next(size_of::<T>());
        let (is_run, write_only) = match *role {
            Role::Element { write_only } => (false, write_only),
            Role::Run { write_only } => (true, write_only),
            _ => unreachable!("not an output"),
        };
        let access = if write_only { Access::Write } else { Access::Update };
        let region = self.push_operand::<T>(output.0, access, output.1);
        let laid = lay_out(region, size_of::<T>(), extent, is_run).unwrap_or_else(|why| {
            self.refuse(Error::usage(format!("the output `{name}` {why}")));
            region
        });
        self.operands.last_mut().expect("it was just added").region = laid;
        let word = if is_run { laid.width / extent.cols.max(1) } else { laid.pitch };
        self.push_word(word / size_of::<T>());
        self
    }
}

/// Gives an output's region one row for each row of items, or says why it does not fit them.
fn lay_out(region: Region, size: usize, extent: Extent, is_run: bool) -> Result<Region, String> {
    let (Extent { rows, cols }, items, len) = (extent, extent.items(), region.len() / size);
    if !region.is_dense() {
        let (has, width) = (region.rows, region.width / size);
        return match !is_run && (has, width) == (rows, cols) {
            true => Ok(region),
            false => Err(format!(
                "has {has} rows of {width} with gaps between, so it needs a kernel with two \
                 indices and the extent [{has}, {width}]"
            )),
        };
    }
    match is_run {
        true if rows != 1 || !len.is_multiple_of(items) => {
            Err(format!("has {len} elements, which cannot be dealt evenly to {items} items"))
        }
        false if len != items => {
            Err(format!("has {len} elements, but needs one for each of the {items} items"))
        }
        _ => {
            let width = region.len() / rows.max(1);
            Ok(Region::rows(region.start, rows, width, width))
        }
    }
}
