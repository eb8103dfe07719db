//! A CSV file of events, in whichever form it was saved.

use std::io::{self, BufReader, Read};
use std::path::Path;
use std::slice;

use serde::{Deserialize, Serialize};

use super::row::{self, Row, quote};
use super::{ATTRIBUTES, Event};
use crate::InputError;
use crate::error::{packed, unreadable};
use crate::pieces::{Piece, Pieces, Records, Source};

const COLUMNS: usize = 1 + ATTRIBUTES;
/// The form of a file is judged by this many bytes, in which its first event must be.
const HEAD: u64 = 256 << 10;
/// Where two do equally well, the later is taken.
const SEPARATORS: [u8; 5] = *b" |,\t;";
/// What a header may call the label's column.
const LABELS: [&str; 6] = ["label", "class", "class label", "signal", "target", "y"];

/// A file of events and its form.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sheet {
    source: Source,
    separator: u8,
    /// The decimal mark.
    mark: u8,
    /// How many unnamed columns come first, such as the row numbers that pandas and R write.
    margin: usize,
    /// The label's column, after the margin.
    label: usize,
    header: Vec<Vec<u8>>,
}

fn numbers(fields: &[&[u8]]) -> usize {
    let is_number = |field| b".,".iter().any(|&mark| row::number(field, mark).is_some());
    fields.iter().filter(|field| is_number(field)).count()
}

fn is_comment(fields: &[&[u8]]) -> bool {
    // A spreadsheet's errors, such as `#N/A`, begin like comments.
    matches!(fields, [[b'#', rest @ ..], ..] if !rest.first().is_some_and(u8::is_ascii_uppercase))
}

/// Whether a row is meant as an event, sound or not, rather than as a title or a header.
fn is_data(fields: &[&[u8]]) -> bool {
    let filled = Vec::from_iter(fields.iter().filter(|field| !field.is_empty()));
    if filled.is_empty() {
        return false;
    }
    // The header that pandas gives to columns without names.
    let counts_up = filled.iter().zip(0..).all(|(field, k)| **field == format!("{k}").as_bytes());
    // A title may hold a few numbers, but seldom begins with one.
    let (least, numbers) = (if numbers(&fields[..1]) == 1 { 2 } else { 8 }, numbers(fields));
    numbers >= least && 2 * numbers >= filled.len() && !counts_up && !is_comment(fields)
}

impl Sheet {
    /// Finds the first event in a file, and how the file is written.
    pub fn survey(path: impl AsRef<Path>) -> Result<Self, InputError> {
        let path = path.as_ref();
        let blame = |cause: &str| InputError::new(path, cause);
        let mut source = Source::survey(path)?;
        if !path.is_file() {
            return Err(blame("this is not a file that can be read twice; save it to one first"));
        }
        let head = |source: &Source| {
            let mut head = Vec::new();
            let read = source.open().and_then(|file| file.take(HEAD).read_to_end(&mut head));
            read.map(|_| head).map_err(|error| blame(&unreadable(error)))
        };
        let mut text = head(&source)?;
        if let Some(advice) = packed(&text) {
            return Err(blame(&advice));
        }
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = text[..] {
            (source.wide, source.length) = (true, None);
            text = head(&source)?;
        }

        let mut rows = SEPARATORS.map(Row::new);
        let first = row::lines(&text).find_map(|(start, line)| {
            let splits = rows.iter_mut().map(|row| row.split(line)).enumerate();
            let (best, fields) = splits.max_by_key(|(_, fields)| numbers(fields))?;
            is_data(&fields).then_some((start, line, best))
        });
        let Some((start, line, best)) = first else {
            return Err(blame(&format!(
                "there is no event in its first {} KiB; each row needs a label and {ATTRIBUTES} \
                 numbers, as UTF-8 or as UTF-16 with a byte-order mark",
                HEAD >> 10
            )));
        };
        let (row, separator) = (&mut rows[best], SEPARATORS[best]);
        source.start = start as u64;

        let above = row::lines(&text[..start])
            .map(|(_, line)| Vec::from_iter(row.split(line).into_iter().map(Vec::from)));
        let headers = Vec::from_iter(above.filter(|names| names.len() >= COLUMNS));
        let header = headers.first().cloned().unwrap_or_default();
        let unnamed = match &header[..] {
            [] => row.split(line).iter().take_while(|field| field.is_empty()).count(),
            names => names.iter().take_while(|name| name.is_empty()).count(),
        };
        let margin = unnamed.min(row.split(line).len().saturating_sub(COLUMNS));
        let column = |name: &str| {
            let mut names = header.iter().skip(margin).take(COLUMNS);
            names.position(|it| it.eq_ignore_ascii_case(name.as_bytes()))
        };
        let label = LABELS.into_iter().find_map(column).unwrap_or(0);

        let (mut points, mut commas) = (0, 0);
        for (_, line) in row::lines(&text[start..]).take(100) {
            for field in row.split(line) {
                points += usize::from(field.contains(&b'.'));
                commas += usize::from(field.contains(&b','));
            }
        }
        let mark = if commas > points { b',' } else { b'.' };
        Ok(Self { source, separator, mark, margin, label, header })
    }

    /// The name of the column that is taken for the label, if that is only a guess.
    pub fn guessed_label(&self) -> Option<String> {
        let name = String::from_utf8_lossy(self.header.get(self.margin + self.label)?);
        (!LABELS.iter().any(|known| name.eq_ignore_ascii_case(known))).then(|| name.into())
    }

    /// The share of one of several readers, in blocks of `block` bytes.
    pub fn pieces(&self, block: u64, reader: (usize, usize)) -> Pieces<'_> {
        Pieces::new(slice::from_ref(&self.source), Records::Lines, block, reader)
    }

    /// The first `count` events, or all if there are fewer.
    pub fn first(&self, count: usize) -> Result<Vec<Event>, InputError> {
        let (mut pieces, mut events) = (self.pieces(HEAD, (0, 1)), Vec::new());
        while events.len() < count
            && let Some(piece) = pieces.read()?
        {
            self.parse(&piece, &mut events)?;
        }
        events.truncate(count);
        Ok(events)
    }

    /// Appends the events in `piece`. An error names the line.
    pub fn parse(&self, piece: &Piece, events: &mut Vec<Event>) -> Result<(), InputError> {
        let mut row = None;
        for (start, line) in row::lines(piece.bytes) {
            let fields = row.get_or_insert_with(|| Row::new(self.separator)).split(line);
            // Files that were joined repeat their header.
            if fields.is_empty() || is_comment(&fields) || fields == self.header {
                continue;
            }
            events.push(self.event(&fields).map_err(|cause| {
                let cause = match self.line_at(piece.offset + start as u64) {
                    Ok(line) => format!("line {line}: {cause}"),
                    Err(error) => unreadable(error),
                };
                InputError::new(self.source.path(), cause)
            })?);
        }
        Ok(())
    }

    fn event(&self, fields: &[&[u8]]) -> Result<Event, String> {
        let mut values = fields.get(self.margin..).unwrap_or_default();
        // Columns of remarks may follow, if the header names them.
        if let Some((event, remarks)) = values.split_at_checked(COLUMNS)
            && fields.len() <= self.header.len()
            && numbers(remarks) == 0
        {
            values = event;
        }
        if values.len() != COLUMNS {
            return Err(format!(
                "an event has {COLUMNS} values, a label and {ATTRIBUTES} numbers, but this row has \
                 {}; correct or remove it",
                values.len()
            ));
        }
        let wrong = |k: usize, advice: &str| {
            format!("column {} is {}; {advice}", self.margin + k + 1, quote(values[k]))
        };
        let mut event = [0.0; COLUMNS];
        event[0] = row::label(values[self.label], self.mark).ok_or_else(|| {
            let advice = "a label is 1 or 0, in the first column or the one headed `label`";
            wrong(self.label, advice)
        })?;
        for (value, k) in event[1..].iter_mut().zip((0..COLUMNS).filter(|&k| k != self.label)) {
            *value = row::number(values[k], self.mark).ok_or_else(|| {
                let mark = char::from(self.mark);
                wrong(k, &format!("write a number like -1{mark}5 or 2e-3, within ±3e38"))
            })?;
        }
        Ok(event)
    }

    /// A reader knows only the offset of its piece, so lines are counted when one is to be named.
    fn line_at(&self, offset: u64) -> io::Result<u64> {
        let (mut line, mut last) = (1, 0);
        for byte in BufReader::new(self.source.open()?.take(offset)).bytes() {
            let byte = byte?;
            line += u64::from(byte == b'\r' || byte == b'\n' && last != b'\r');
            last = byte;
        }
        Ok(line)
    }
}
