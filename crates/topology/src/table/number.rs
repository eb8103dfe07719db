//! Numbers as spreadsheets write them, read exactly.

const NOT_A_NUMBER: &str = "is not a number; write plain digits, with no unit";
const AMBIGUOUS: &str = "is ambiguous, since the mark may start decimals or part thousands; write \
                         it without thousands separators, and not with three decimals";
const MARKS: [char; 2] = ['.', ','];
/// These only ever part thousands.
const SPACERS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\'', '’', '_'];

pub(super) struct Decimal {
    negative: bool,
    digits: String,
    /// The power of ten that the digits are multiplied by.
    exponent: i64,
    /// Whether digits that are left out may have been rounded away.
    rounded: bool,
}

/// Whether the cell is a number by some reading.
pub(super) fn is_number(cell: &str) -> bool {
    Decimal::read(cell, ',', true).is_ok()
}

impl Decimal {
    /// The file's `separator`, and whether the column is of `whole` numbers, settle some doubts.
    pub(super) fn read(cell: &str, separator: char, whole: bool) -> Result<Self, &'static str> {
        let negative = cell.starts_with(['-', '−']);
        let text = cell.strip_prefix(['-', '−', '+']).unwrap_or(cell);
        let (text, power) = text.split_once(['e', 'E']).map_or((text, None), |(a, b)| (a, Some(b)));
        let (integer, fraction) = match text.rfind(MARKS) {
            None => (text, ""),
            Some(at) => {
                let (before, mark, after) = (&text[..at], &text[at..=at], &text[at + 1..]);
                let either = power.is_none()
                    && after.len() == 3
                    && (1..=3).contains(&before.len())
                    && !before.starts_with('0')
                    && is_digits(before)
                    && is_digits(after);
                match (mark, separator) {
                    _ if before.contains(mark) => (text, ""),
                    _ if !either => (before, after),
                    (",", ',') if whole => (text, ""),
                    (".", ',' | ' ') => (before, after),
                    _ => return Err(AMBIGUOUS),
                }
            }
        };
        let digits = ungroup(integer).ok_or(NOT_A_NUMBER)? + fraction;
        if digits.is_empty() || !is_digits(&digits) {
            return Err(NOT_A_NUMBER);
        }
        let power: i16 = power.map_or(Ok(0), str::parse).map_err(|_| NOT_A_NUMBER)?;
        let exponent = i64::from(power) - fraction.len() as i64;
        // People type 1e6. A spreadsheet shows 1E+06 or 1.05E+06 for 1048576.
        let rounded = exponent > 0 && (!fraction.is_empty() || cell.contains("E+"));
        Ok(Self { negative, digits, exponent, rounded })
    }

    pub(super) fn value(&self) -> f64 {
        let text = format!("{}e{}", self.digits, self.exponent);
        let size: f64 = text.parse().expect("digits and an exponent make a number");
        if self.negative { -size } else { size }
    }

    pub(super) fn whole(&self) -> Result<u64, &'static str> {
        let digits = self.digits.trim_end_matches('0');
        if digits.is_empty() {
            return Ok(0);
        }
        if self.negative {
            return Err("is negative; give 0 or more");
        }
        let exponent = self.exponent + (self.digits.len() - digits.len()) as i64;
        let exponent = u32::try_from(exponent).map_err(|_| "is not a whole number")?;
        let value = digits.parse::<u64>().ok().zip(10_u64.checked_pow(exponent));
        match value.and_then(|(digits, scale)| digits.checked_mul(scale)) {
            None => Err("is too large; the limit is 18446744073709551615"),
            Some(_) if self.rounded => {
                Err("may have been rounded; format the column to show every digit, and save again")
            }
            Some(value) => Ok(value),
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Takes out one kind of separator, if it parts thousands, or lakhs and crores.
fn ungroup(integer: &str) -> Option<String> {
    let Some(mark) = integer.chars().find(|c| MARKS.contains(c) || SPACERS.contains(c)) else {
        return Some(integer.into());
    };
    let groups: Vec<_> = integer.split(mark).collect();
    let [first, middle @ .., last] = &groups[..] else { return None };
    let all = |len| middle.iter().all(|group| group.len() == len);
    let starts = (1..=3).contains(&first.len()) && !first.starts_with('0');
    (starts && last.len() == 3 && (all(3) || mark == ',' && all(2))).then(|| groups.concat())
}
