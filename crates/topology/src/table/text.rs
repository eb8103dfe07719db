//! From text to rows of cells.

/// Whether `text` starts a comment or a Markdown fence. A spreadsheet's `#N/A` or `####` does not:
/// it stands for a lost value.
pub(super) fn is_comment(text: &str) -> bool {
    let Some(rest) = text.strip_prefix('#') else { return text.starts_with("```") };
    let errors = ["N/A", "REF!", "VALUE!", "DIV/0!", "NAME?", "NUM!", "NULL!"];
    let next = rest.trim_start_matches('#').strip_prefix([',', ';', '\t']);
    !errors.iter().any(|error| rest.starts_with(error))
        && !next.is_some_and(|next| next.starts_with(|c: char| c.is_ascii_digit()))
}

/// The rows of a text that are neither blank nor comments.
pub(super) struct Records<'a> {
    rest: &'a str,
    /// A space stands for any run of blanks.
    separator: char,
    line: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a str, separator: char, line: usize) -> Self {
        Self { rest: text, separator, line }
    }

    /// Replaces `cells` with the next row's, less any empty ones at its end, and gives its line.
    pub(super) fn next(
        &mut self,
        cells: &mut Vec<&'a str>,
    ) -> Result<Option<usize>, (usize, &'static str)> {
        while !self.rest.is_empty() {
            let line = self.line;
            cells.clear();
            while self.cell(cells).map_err(|why| (line, why))? {}
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
            self.line += 1;
            cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |i| i + 1));
            if !cells.is_empty() {
                return Ok(Some(line));
            }
        }
        Ok(None)
    }

    /// Takes one cell, and says whether its row has more.
    fn cell(&mut self, cells: &mut Vec<&'a str>) -> Result<bool, &'static str> {
        let separator = self.separator;
        let parts = |c: char| c == separator || separator == ' ' && c == '\t';
        let pads = |c: char| c.is_whitespace() && c != '\n' && (separator == ' ' || !parts(c));
        let rest = self.rest.trim_start_matches(pads);
        if cells.is_empty() && is_comment(rest.trim_start_matches('"')) || rest.starts_with("# ") {
            return Ok(false);
        }
        let mut end = 0;
        // A doubled quote reads as two quoted stretches, one after the other.
        while rest[end..].starts_with('"') {
            end += 2 + rest[end + 1..].find('"').ok_or("a quote is never closed; remove it")?;
        }
        self.line += rest[..end].matches('\n').count();
        let quoted = end;
        end += rest[end..].find(|c| c == '\n' || parts(c)).unwrap_or(rest.len() - end);
        end = rest[quoted..end].find(" # ").map_or(end, |comment| quoted + comment);
        let cell = rest[..end].trim();
        let inner = cell.strip_prefix('"').and_then(|cell| cell.strip_suffix('"'));
        cells.push(inner.unwrap_or(cell).trim());
        let more = rest[end..].strip_prefix(parts);
        self.rest = more.unwrap_or(&rest[end..]);
        Ok(more.is_some())
    }
}
