//! Running a kernel on a worker's team.

#![allow(unsafe_code)]

use crate::call::{Extent, HEAD};
use crate::memory::Pointer;
use crate::operand::Place;
use crate::{Call, Error, ErrorKind, Result};
use imbrex_kernel::{Definition, Fault, Piece, Role, Strip};
use imbrex_runtime::Site;
use std::ops::Range;
use std::panic::{self, AssertUnwindSafe};
use std::slice;

/// Waits for the calls that this one must follow, and brings its arrays back.
pub(crate) fn settle(call: &Call) -> Result<()> {
    call.operands.iter().try_for_each(|operand| match operand.place {
        Place::Store(store) => store.settle(operand.access.writes()).map(drop),
        _ => Ok(()),
    })
}

/// Runs a call's items from number `first` on.
///
/// # Safety
///
/// The call has been checked and settled. Since then, no request has been made that writes its
/// inputs, or its outputs from the row of that item on, or in one row from that item on.
pub(crate) unsafe fn run(
    site: &Site,
    call: &mut Call,
    (definition, extent): (&Definition, Extent),
    first: usize,
) -> Result<()> {
    let start = |place: &mut Place| match place {
        Place::Store(store) => store.lock().start(),
        Place::Read(bytes) => Pointer(bytes.as_ptr().cast_mut()),
        Place::Write(bytes) => Pointer(bytes.as_mut_ptr()),
    };
    let arrays: Vec<_> = call
        .operands
        .iter_mut()
        .map(|operand| (start(&mut operand.place), operand.region))
        .collect();
    let (record, cols) = (&call.record, extent.cols);

    let part = |items: Range<usize>| {
        // For each output: its position among the pieces, its region, and the bytes of one item.
        let (mut pieces, mut outputs) = (Vec::with_capacity(definition.params.len()), Vec::new());
        let (mut at, mut arrays) = (HEAD, arrays.iter());
        for param in definition.params {
            if matches!(param.role, Role::Scalar) {
                pieces.push(Piece::Read(&record[at..at + param.size]));
                at += param.size.next_multiple_of(8);
                continue;
            }
            let &(start, region) = arrays.next().expect("the call was checked");
            at += 16;
            if matches!(param.role, Role::Input) {
                // SAFETY: the call borrows the whole input, and nothing writes to it.
                pieces.push(Piece::Read(unsafe { slice::from_raw_parts(start.0, region.len()) }));
            } else {
                outputs.push((pieces.len(), start, region, region.width / cols));
                pieces.push(Piece::Read(&[]));
            }
        }
        for row in items.start / cols..items.end.div_ceil(cols) {
            let span = items.start.saturating_sub(row * cols)..(items.end - row * cols).min(cols);
            for &(position, start, region, size) in &outputs {
                let offset = region.start + row * region.pitch + span.start * size;
                // SAFETY: the call borrows the output mutably, and its region has a row for each
                // row of items. The team hands out each item once, so no two pieces overlap.
                let own =
                    unsafe { slice::from_raw_parts_mut(start.0.add(offset), span.len() * size) };
                pieces[position] = Piece::Write(own);
            }
            (definition.strip)(Strip { row, cols: span, pieces: &mut pieces });
        }
    };

    let all = || site.team().for_each(first..extent.items(), part);
    panic::catch_unwind(AssertUnwindSafe(all)).map_err(|payload| {
        let fault = payload.downcast_ref::<Fault>().map(|fault| fault.0.as_str());
        let why = fault.unwrap_or_else(|| crate::panic_message(&*payload));
        Error::new(ErrorKind::Kernel, why).within(definition.name)
    })
}
