//! One line of a CSV file: its fields, and the numbers in them.

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

/// The lines of `text` that are not empty, each with its offset.
pub(super) fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    memchr::memchr2_iter(b'\n', b'\r', text).chain([text.len()]).filter_map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        (start < end).then(|| (start, &text[start..end]))
    })
}

/// Splits lines into fields. Quotes do not reach past a line, so a file can be cut at any line.
pub(super) struct Row {
    reader: Reader,
    separator: u8,
    bytes: Vec<u8>,
    ends: Vec<usize>,
    count: usize,
}

impl Row {
    pub(super) fn new(separator: u8) -> Self {
        let reader = ReaderBuilder::new().delimiter(separator).build();
        Self { reader, separator, bytes: Vec::new(), ends: vec![0; 64], count: 0 }
    }

    /// The fields of `line`, without padding, and without the blank ones at its end.
    pub(super) fn split(&mut self, mut line: &[u8]) -> Vec<&[u8]> {
        self.reader.reset();
        self.bytes.resize(self.bytes.len().max(line.len() + 1), 0);
        self.count = 0;
        let mut filled = 0;
        loop {
            let (bytes, ends) = (&mut self.bytes[filled..], &mut self.ends[self.count..]);
            let (outcome, read, written, ended) = self.reader.read_record(line, bytes, ends);
            (line, filled, self.count) = (&line[read..], filled + written, self.count + ended);
            match outcome {
                ReadRecordResult::Record | ReadRecordResult::End => break,
                ReadRecordResult::OutputEndsFull => self.ends.resize(2 * self.ends.len(), 0),
                ReadRecordResult::OutputFull => self.bytes.resize(2 * self.bytes.len(), 0),
                ReadRecordResult::InputEmpty => {}
            }
        }
        let (mut fields, mut start) = (Vec::with_capacity(self.count), 0);
        for &end in &self.ends[..self.count] {
            let field = trim(&self.bytes[start..end]);
            // Spaces that line columns up are one separator.
            if !field.is_empty() || self.separator != b' ' {
                fields.push(field);
            }
            start = end;
        }
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        fields
    }
}

/// Takes off white space, no-break spaces, the end-of-file mark of DOS, and quotes after padding.
#[inline]
fn trim(mut field: &[u8]) -> &[u8] {
    loop {
        field = match field.trim_ascii() {
            [0xc2, 0xa0, rest @ ..] | [rest @ .., 0xc2, 0xa0] | [rest @ .., 0x1a] => rest,
            [b'"', rest @ .., b'"'] => rest,
            bare => return bare,
        };
    }
}

/// Parses a finite number whose decimal mark is `mark`.
#[inline]
pub(super) fn number(field: &[u8], mark: u8) -> Option<f32> {
    let plain = if mark == b'.' { fast_float2::parse(field).ok() } else { None };
    let respelled = || {
        let text = str::from_utf8(field).ok().filter(|text| mark == b'.' || !text.contains('.'))?;
        text.replace(char::from(mark), ".").replace('\u{2212}', "-").parse().ok()
    };
    plain.or_else(respelled).filter(|value: &f32| value.is_finite())
}

/// Parses a label, as a number or a word.
pub(super) fn label(field: &[u8], mark: u8) -> Option<f32> {
    let among = |words: [&str; 4]| words.iter().any(|it| it.as_bytes().eq_ignore_ascii_case(field));
    match number(field, mark) {
        Some(value) => (value == 0.0 || value == 1.0).then_some(value),
        None if among(["s", "signal", "true", "yes"]) => Some(1.0),
        None => among(["b", "background", "false", "no"]).then_some(0.0),
    }
}

/// Shows the start of a field in a message.
pub(super) fn quote(field: &[u8]) -> String {
    if field.is_empty() {
        return "blank".into();
    }
    format!("`{}`", String::from_utf8_lossy(&field[..field.len().min(40)]).escape_debug())
}
