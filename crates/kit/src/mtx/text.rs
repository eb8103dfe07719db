//! Lines, fields and numbers, as editors and other programs write them.

use std::borrow::Cow;

/// Gives the text as UTF-8 without byte-order marks, no-break spaces or typeset minus signs.
pub(super) fn normalise(bytes: &[u8]) -> Cow<'_, [u8]> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let units: Vec<_> = bytes.as_chunks().0.iter().copied().map(unit).collect();
        Cow::Owned(String::from_utf16_lossy(&units))
    };
    let text = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(u16::from_be_bytes),
        _ if bytes.is_ascii() => return Cow::Borrowed(bytes),
        _ => String::from_utf8_lossy(bytes),
    };
    let mut plain = String::with_capacity(text.len());
    plain.extend(text.chars().filter(|&c| c != '\u{feff}').map(|c| match c {
        '\u{2212}' => '-',
        _ if !c.is_ascii() && c.is_whitespace() => ' ',
        _ => c,
    }));
    Cow::Owned(plain.into_bytes())
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Field,
    Gap,
    Comment,
    End,
}

const CLASSES: [Class; 256] = {
    let mut classes = [Class::Field; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'\n' | b'\r' => Class::End,
            b'%' | b'#' => Class::Comment,
            // A form feed, and the end-of-file mark of DOS.
            b' ' | b'\t' | b',' | b';' | 0x0c | 0x1a => Class::Gap,
            _ => Class::Field,
        };
        byte += 1;
    }
    classes
};

/// A cursor over lines that end in LF, CRLF or CR.
pub(super) struct Lines<'a> {
    rest: &'a [u8],
    number: usize,
}

impl<'a> Lines<'a> {
    pub(super) fn new(text: &'a [u8]) -> Self {
        Self { rest: text, number: 0 }
    }

    /// The number of the line last read, from 1.
    pub(super) fn number(&self) -> usize {
        self.number
    }

    /// The next line, whatever it holds.
    pub(super) fn whole_line(&mut self) -> Option<&'a [u8]> {
        (!self.rest.is_empty()).then(|| self.finish_line())
    }

    /// Splits the next line that has any fields into `out`, and counts them, even those that do
    /// not fit. Returns 0 at the end of the text.
    #[inline]
    pub(super) fn fields(&mut self, out: &mut [&'a [u8]]) -> usize {
        let mut count = 0;
        while count == 0 && !self.rest.is_empty() {
            loop {
                self.take(|class| class == Class::Gap);
                let field = self.take(|class| class == Class::Field);
                if field.is_empty() {
                    break;
                }
                if let Some(slot) = out.get_mut(count) {
                    *slot = field;
                }
                count += 1;
            }
            self.finish_line();
        }
        count
    }

    #[inline]
    fn finish_line(&mut self) -> &'a [u8] {
        let line = self.take(|class| class != Class::End);
        if let [b'\r', b'\n', rest @ ..] | [_, rest @ ..] = self.rest {
            self.rest = rest;
        }
        self.number += 1;
        line
    }

    #[inline]
    fn take(&mut self, wanted: impl Fn(Class) -> bool) -> &'a [u8] {
        let len = self.rest.iter().position(|&byte| !wanted(CLASSES[usize::from(byte)]));
        let (taken, rest) = self.rest.split_at(len.unwrap_or(self.rest.len()));
        self.rest = rest;
        taken
    }
}

/// Parses a count or an index. `numpy.savetxt` and MATLAB write these as floats.
#[inline]
pub(super) fn whole(field: &[u8]) -> Option<u64> {
    let digit =
        |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    if (1..20).contains(&field.len())
        && let Some(value) = field.iter().try_fold(0, digit)
    {
        return Some(value);
    }
    number(field).ok().filter(|value| *value >= 0.0 && value.fract() == 0.0).map(|v| v as u64)
}

/// Parses a finite value.
#[inline]
pub(super) fn number(field: &[u8]) -> Result<f64, String> {
    let text = str::from_utf8(field).unwrap_or_default();
    match text.parse::<f64>().or_else(|_| text.replace(['d', 'D'], "e").parse()) {
        Ok(value) if value.is_finite() => Ok(value),
        Ok(_) => Err(format!("the value {} is not finite; correct or remove it", quote(field))),
        Err(_) => Err(format!("{} is not a number; write it like -1.5 or 2e-3", quote(field))),
    }
}

/// Shows the start of a field in a message.
pub(super) fn quote(field: &[u8]) -> String {
    if field.is_empty() {
        return "nothing".into();
    }
    format!("`{}`", String::from_utf8_lossy(&field[..field.len().min(40)]).escape_debug())
}
