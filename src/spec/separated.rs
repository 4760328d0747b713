//! Reads rows of cells from text that is separated by commas, semicolons, tabs or bars.

use std::cmp::Reverse;
use std::sync::LazyLock;

use csv::StringRecord;
use regex::Regex;

/// A column's name in one letter case and spacing: `Cell Name` and `cell-name` give `cell_name`.
pub fn heading(text: &str) -> String {
    let mut heading = String::with_capacity(text.len());
    for word in words(text) {
        if !heading.is_empty() {
            heading.push('_');
        }
        heading.push_str(word);
    }
    heading.to_lowercase()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(is_spacing).filter(|word| !word.is_empty())
}

fn is_spacing(c: char) -> bool {
    c.is_whitespace() || c == '_' || c == '-'
}

/// The index of the first of `cells` whose [`heading`] is `name`.
pub fn column_of(name: &str, cells: &StringRecord) -> Option<usize> {
    // The first letter rules out nearly all cells of a wide header, and needs no allocation.
    let may_match = |cell: &str| {
        let first = cell.trim_start_matches(is_spacing).chars().next();
        first.and_then(|first| first.to_lowercase().next()) == name.chars().next()
    };
    cells.iter().position(|cell| may_match(cell) && heading(cell) == name)
}

/// How many cells there are, up to the last that is not blank.
pub fn filled_width(cells: &StringRecord) -> usize {
    (0..cells.len()).rfind(|&index| !cells[index].trim().is_empty()).map_or(0, |last| last + 1)
}

/// Whether a cell labels a row of sums, as `Total`, `Subtotal:` and `Total 12 records` do. A site
/// may well be called `Total Garage`.
pub fn is_total(cell: &str) -> bool {
    static TOTAL: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"(?xi) ^ ( (grand\ |sub[-\ ]?)?totals? | sum | (zwischen)?summe | gesamt(ergebnis)? | [合总小総][計计] )
            ( \W* \d* \ (sites|stations|cells|records|rows) )? \s* (:.*)? $";
        Regex::new(pattern).expect("the pattern is a constant")
    });
    // Nearly all cells are ruled out by their first letters.
    let starts = |start: &&str| cell.get(..2).is_some_and(|own| own.eq_ignore_ascii_case(start));
    (["to", "su", "gr", "ge", "zw"].iter().any(starts)
        || cell.starts_with(['合', '总', '小', '総']))
        && TOTAL.is_match(cell)
}

/// Finds the first row that has all of `required` under some separator, and returns it with a
/// reader of the rows below it.
pub fn find_header<'a>(
    text: &'a str,
    required: &[String],
) -> Option<(StringRecord, RowReader<'a>)> {
    const MOST_TITLE_ROWS: usize = 100;
    let search = |separator| {
        let (mut reader, mut row) = (RowReader::new(text, 0, separator), StringRecord::new());
        for _ in 0..MOST_TITLE_ROWS {
            reader.read(&mut row).then_some(())?;
            let is_header = match required {
                [] => filled_width(&row) > 0 && !is_comment_above(&row, &reader),
                _ => required.iter().all(|name| column_of(name, &row).is_some()),
            };
            if is_header {
                return Some((row, reader));
            }
        }
        None
    };
    let used = b",;\t|"
        .iter()
        .copied()
        .filter(|&separator| memchr::memchr(separator, text.as_bytes()).is_some());
    // The earliest header wins, and then the widest. Otherwise a second header further down, with
    // another separator, would turn all rows above it into a title.
    let rank = |(header, below): &(StringRecord, RowReader)| {
        (Reverse(if required.is_empty() { 0 } else { below.offset() }), header.len())
    };
    let best = used.filter_map(search).filter(|(header, _)| header.len() > 1).max_by_key(rank);
    // A table of one column has no separator. The bar is the least likely to split its cells.
    best.or_else(|| search(b'|'))
}

fn is_comment_above(row: &StringRecord, below: &RowReader) -> bool {
    let is_marked = |row: &StringRecord| row[0].starts_with('#');
    let first_unmarked =
        || RowReader::new(below.text, below.offset(), below.separator).find(|row| !is_marked(row));
    is_marked(row) && first_unmarked().is_some_and(|first| filled_width(&first) > row.len())
}

/// A CSV reader that knows its byte offset in the text.
pub struct RowReader<'a> {
    text: &'a str,
    pub separator: u8,
    start: usize,
    reader: csv::Reader<&'a [u8]>,
}

impl<'a> RowReader<'a> {
    pub fn new(text: &'a str, start: usize, separator: u8) -> Self {
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .from_reader(&text.as_bytes()[start..]);
        Self { text, separator, start, reader }
    }

    /// Reads the next row into `cells`, or returns `false` at the end. Reading cannot fail, since
    /// the text is in memory and rows may differ in length.
    pub fn read(&mut self, cells: &mut StringRecord) -> bool {
        self.reader.read_record(cells).unwrap_or(false)
    }

    /// The byte offset at which the next row starts.
    pub fn offset(&self) -> usize {
        let read = self.start + self.reader.position().byte() as usize;
        let rest = &self.text[self.text.floor_char_boundary(read)..];
        self.text.len() - rest.trim_start_matches(['\r', '\n']).len()
    }
}

impl Iterator for RowReader<'_> {
    type Item = StringRecord;

    fn next(&mut self) -> Option<StringRecord> {
        let mut cells = StringRecord::new();
        self.read(&mut cells).then_some(cells)
    }
}
