//! Reads small tables of numbers as people and spreadsheets save them.
//!
//! A file is UTF-8, or UTF-16 with a byte-order mark, and at most 128 MiB. Tabs, semicolons,
//! commas, bars or spaces part its cells. Blank rows and `#` comments are skipped, and so are
//! titles above a header. A header names the columns in any order and case, and may name others.

mod number;
mod text;

use std::fmt::Display;
use std::path::Path;

use imbrex_core::{file, hint};

use crate::error::suggest;
use crate::{Error, Result};
use number::Decimal;
use text::Records;

const MAX_BYTES: u64 = 128 << 20;
/// In the order that they are tried.
const SEPARATORS: [char; 5] = ['\t', ';', ',', '|', ' '];
/// How many rows may come before a header, blank ones and comments aside.
const MAX_TITLES: usize = 50;
const SYNONYMS: [&[&str]; 3] = [
    &["source", "src", "from"],
    &["destination", "dst", "dest", "target", "to"],
    &["capacity", "bandwidth"],
];

/// One line of data.
pub struct Row<'a> {
    path: &'a Path,
    columns: &'a [&'a str],
    layout: &'a Layout,
    line: usize,
    cells: &'a [&'a str],
}

struct Layout {
    separator: char,
    /// Where each of the wanted columns is in a row.
    places: Vec<Option<usize>>,
    /// The header's names, if there is one.
    names: Option<Vec<String>>,
    /// The line that the data can start on.
    first: usize,
}

/// Calls `each` with every row of the file.
///
/// The first `required` of `columns` must be filled, and so must the next if a header names it.
/// Without a header they are in that order.
///
/// # Errors
/// If the file cannot be read, its columns are unclear, or `each` fails.
pub fn read(
    path: &Path,
    columns: &[&str],
    required: usize,
    mut each: impl FnMut(&Row<'_>) -> Result<()>,
) -> Result<()> {
    let text = file::read_text(path, MAX_BYTES, "CSV")
        .map_err(|why| Error(format!("{}: {why}", path.display())))?;
    let layout = Layout::find(&text, columns, required).map_err(|(l, why)| fault(path, l, why))?;
    let Some(layout) = &layout else {
        let (path, header) = (path.display(), columns[..required].join(","));
        return Err(Error(format!(
            "{path} is empty; give the header `{header}` and rows under it"
        )));
    };
    let skipped: usize = text.split_inclusive('\n').take(layout.first - 1).map(str::len).sum();
    let mut records = Records::new(&text[skipped..], layout.separator, layout.first);
    let mut cells = Vec::new();
    while let Some(line) = records.next(&mut cells).map_err(|(l, why)| fault(path, l, why))? {
        // Files that were joined repeat the header.
        let repeats = |names: &Vec<String>| cells.iter().map(|cell| name(cell)).eq(names.clone());
        let is_text = cells.iter().all(|cell| !cell.starts_with(|c: char| c.is_ascii_digit()));
        if !(is_text && layout.names.as_ref().is_some_and(repeats)) {
            let row = Row { path, columns, layout, line, cells: &cells };
            row.check(required)?;
            each(&row)?;
        }
    }
    Ok(())
}

fn fault(path: &Path, line: usize, why: impl Display) -> Error {
    Error(format!("{}, line {line}: {why}", path.display()))
}

fn name(cell: &str) -> String {
    cell.trim_start_matches(['#', '\u{feff}']).trim().to_lowercase()
}

fn means(name: &str, column: &str) -> bool {
    name == column || SYNONYMS.iter().any(|same| same.contains(&name) && same.contains(&column))
}

/// The start of a cell, safe to print.
fn quote(cell: &str) -> String {
    let shown = cell.chars().take(40).map(|c| if c.is_control() { ' ' } else { c });
    format!("`{}`", String::from_iter(shown))
}

impl Layout {
    /// Looks for a header, and failing that takes the first row for data. Gives none if the file
    /// has no rows.
    fn find(
        text: &str,
        columns: &[&str],
        required: usize,
    ) -> Result<Option<Self>, (usize, String)> {
        let header = columns[..required].join(",");
        let mut separators = SEPARATORS.to_vec();
        let mut titles = Vec::new();
        let (mut commented, mut doubtful) = (None, None);
        for (line, row) in (1..).zip(text.lines()) {
            let bare = row.trim_start_matches('"');
            if bare.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("sep=")) {
                separators = bare[4..].chars().take(1).collect();
                continue;
            }
            let is_comment = text::is_comment(bare.trim_start());
            let row = if is_comment { row.trim_start().trim_start_matches('#') } else { row };
            if row.chars().all(|c| c == '"' || SEPARATORS.contains(&c)) {
                continue;
            }
            for &separator in &separators {
                let mut cells = Vec::new();
                if !matches!(Records::new(row, separator, line).next(&mut cells), Ok(Some(_))) {
                    continue;
                }
                let names: Vec<_> = cells.iter().map(|cell| name(cell)).collect();
                let place = |column| names.iter().position(|name| means(name, column));
                let places: Vec<_> = columns.iter().copied().map(place).collect();
                // A sentence can hold the columns' names, but it has more words than those.
                let others = names.len().saturating_sub(places.iter().flatten().count());
                let is_prose = others > 0 && (is_comment || separator == ' ');
                if places[..required].iter().all(Option::is_some) && !is_prose {
                    let count = |column| names.iter().filter(|name| means(name, column)).count();
                    if let Some(twice) = columns.iter().find(|&&column| count(column) > 1) {
                        return Err((line, format!("two columns mean `{twice}`; rename one")));
                    }
                    let layout = Self { separator, places, names: Some(names), first: line + 1 };
                    if !is_comment {
                        return Ok(Some(layout));
                    }
                    commented = Some(layout);
                    break;
                }
                // All but one of the names, in another order, are a header with a slip in it.
                let known =
                    Vec::from_iter((0..).zip(&places).filter_map(|(k, at)| Some((k, (*at)?))));
                let is_close = known.len() >= 2 && others == 1 && names.len() <= columns.len();
                if is_comment && is_close && known.iter().any(|(usual, at)| usual != at) {
                    doubtful = Some((line, row));
                }
                let start = cells.iter().take_while(|cell| cell.is_empty()).count();
                let is_number = |cell: &&str| number::is_number(cell);
                let first = cells.get(start..start + required);
                if !is_comment && first.is_some_and(|first| first.iter().all(is_number)) {
                    // What is above may be a misspelt header, with the columns in another order.
                    if let Some(&title) = titles.last() {
                        return Err(not_a_header(title, columns, &header));
                    }
                    if let Some((line, row)) = doubtful.filter(|_| commented.is_none()) {
                        let why = format!(
                            "{} looks like a header in another order, with one unknown name; use \
                             the names `{header}`, or remove it",
                            quote(row.trim())
                        );
                        return Err((line, why));
                    }
                    let places = (start..start + columns.len()).map(Some).collect();
                    let layout =
                        commented.unwrap_or(Self { separator, places, names: None, first: 0 });
                    return Ok(Some(Self { separator, first: line, ..layout }));
                }
            }
            if !is_comment {
                titles.push((line, row));
            }
            if titles.len() > MAX_TITLES {
                break;
            }
        }
        titles.first().map_or(Ok(None), |&title| Err(not_a_header(title, columns, &header)))
    }
}

fn not_a_header((line, row): (usize, &str), columns: &[&str], header: &str) -> (usize, String) {
    let words = row.split(SEPARATORS).map(|word| name(word.trim_matches('"')));
    let mut hints = words.filter(|word| word.len() > 2).map(|word| suggest(&word, columns));
    let hint = hints.find(|hint| !hint.is_empty()).unwrap_or_default();
    let why = format!(
        "{} is neither the header `{header}` nor a row of those numbers{hint}; correct it, or \
         start it with # if it is a title",
        quote(row)
    );
    (line, why)
}

impl Row<'_> {
    /// The line, counting from 1.
    pub fn line(&self) -> usize {
        self.line
    }

    /// An error that names the file and this line.
    pub fn error(&self, why: impl Display) -> Error {
        fault(self.path, self.line, why)
    }

    /// The whole number, 0 or more, under `columns[column]`.
    ///
    /// # Errors
    /// If the cell holds anything else, or a number that may have been rounded.
    pub fn whole(&self, column: usize) -> Result<u64> {
        let number = Decimal::read(self.cell(column), self.layout.separator, true);
        number.and_then(|number| number.whole()).map_err(|why| self.bad(column, why))
    }

    /// The number under `columns[column]`, unless the cell is empty.
    ///
    /// # Errors
    /// If the cell holds anything else.
    pub fn number(&self, column: usize) -> Result<Option<f64>> {
        // networkx writes `{}` after an edge that has no data.
        let cell = Some(self.cell(column)).filter(|&cell| !cell.is_empty() && cell != "{}");
        let number = cell.map(|cell| Decimal::read(cell, self.layout.separator, false));
        Ok(number.transpose().map_err(|why| self.bad(column, why))?.map(|number| number.value()))
    }

    fn cell(&self, column: usize) -> &str {
        self.layout.places[column].and_then(|place| self.cells.get(place)).unwrap_or(&"")
    }

    fn bad(&self, column: usize, why: &str) -> Error {
        self.error(format!("{} under `{}` {why}", quote(self.cell(column)), self.columns[column]))
    }

    /// Refuses a row that lacks a cell, or has one that it might be wrong to ignore.
    fn check(&self, required: usize) -> Result<()> {
        let Layout { places, names, .. } = self.layout;
        let filled = |column: &usize| !self.cell(*column).is_empty();
        let needed = match names {
            Some(_) => required + usize::from(places.get(required).is_some_and(Option::is_some)),
            // A gap may be only padding.
            None => (0..places.len()).rfind(filled).unwrap_or(0).max(required),
        };
        if let Some(column) = (0..needed).find(|column| !filled(column)) {
            let (column, all) = (self.columns[column], self.columns[..needed].join(", "));
            let (row, separator) = (quote(&self.cells.join(" ")), self.layout.separator);
            return Err(self.error(format!(
                "{row} has nothing under `{column}`; each row needs {all}, parted by {separator:?}"
            )));
        }
        for (place, cell) in self.cells.iter().enumerate() {
            if cell.is_empty() || places.contains(&Some(place)) {
                continue;
            }
            let Some(name) = names.as_ref().and_then(|names| names.get(place)) else {
                return Err(self.error(format!(
                    "{} is a cell too many; name its column in a header, or write numbers without \
                     separators",
                    quote(cell)
                )));
            };
            let mut absent = (required..places.len()).filter(|&column| places[column].is_none());
            let meant = absent
                .find(|&column| column == required || hint::slips(name, self.columns[column]) < 2);
            if let Some(meant) = meant.filter(|_| !name.is_empty() && number::is_number(cell)) {
                let (name, meant) = (quote(name), self.columns[meant]);
                return Err(self.error(format!(
                    "the column {name} would be ignored; name it `{meant}` if it is that, or remove it"
                )));
            }
        }
        Ok(())
    }
}
