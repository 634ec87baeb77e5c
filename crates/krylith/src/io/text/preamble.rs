//! Reads what comes before the data: the banner, comments and sizes.

use super::csv::{CsvFile, starts_with_number};
use super::diagnosis::{fault, likely_cause, quoted, too_long};
use super::lines::{is_blank, number, whole_number, words};
use super::{Form, Grammar, Symmetry, Text};
use crate::base::error::{Result, ensure, invalid};
use crate::io::header::Header;
use crate::io::limits::{self, KEPT_COMMENT_BYTES, LINE_BYTES};
use crate::io::read_failed;
use crate::io::source::Source;
use std::io::{BufRead, Read};

pub(in crate::io) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
const MOST_HEADINGS: usize = 16;
const EXAMPLE: &str = "%%MatrixMarket matrix coordinate real general";

#[derive(Default)]
pub(super) struct Lines {
    line: Vec<u8>,
    pub number: usize,
    bytes: usize,
    pub comments: String,
}

impl Lines {
    /// Moves to the next line, if there is one. So many `numbers` have been read.
    pub fn advance(&mut self, stream: &mut dyn BufRead, numbers: usize) -> Result<bool> {
        self.line.clear();
        let len = stream.take(LINE_BYTES as u64 + 1).read_until(b'\n', &mut self.line).map_err(read_failed)?;
        (self.number, self.bytes) = (self.number + 1, self.bytes + len);
        ensure!(len <= LINE_BYTES, "line {}: {}", self.number, too_long());
        limits::check_filler(self.bytes, numbers)?;
        Ok(len > 0)
    }

    pub fn text(&self) -> &[u8] {
        self.line.strip_prefix(BYTE_ORDER_MARK).filter(|_| self.number == 1).unwrap_or(&self.line).trim_ascii()
    }

    pub fn has_data(&self) -> bool {
        words(self.text()).next().is_some()
    }

    pub fn keep_comment(&mut self) {
        if let [b'%' | b'#', comment @ ..] = self.text()
            && self.comments.len() + comment.len() < KEPT_COMMENT_BYTES
        {
            self.comments += &(String::from_utf8_lossy(comment).into_owned() + "\n");
        }
    }
}

/// The header, and what follows it.
pub(in crate::io) fn open(mut source: Source) -> Result<(Header, Text)> {
    let (mut lines, mut taken) = (Lines::default(), Vec::new());
    loop {
        ensure!(lines.advance(&mut source.stream, 0)?, "the file is empty, or has only comments");
        let text = lines.text();
        ensure!(
            !text.contains(&b'\r'),
            "line {}: lines end in a bare carriage return: save the file with Unix or Windows line ends",
            lines.number
        );
        let name = &text[text.iter().take_while(|&&byte| byte == b'%' || is_blank(byte)).count()..];
        let is_named = name.get(..12).is_some_and(|name| name.eq_ignore_ascii_case(b"MatrixMarket"));
        if is_named || (lines.number == 1 && text.starts_with(b"%%")) {
            ensure!(is_named, "line 1: {} is not a Matrix Market banner, such as `{EXAMPLE}`", quoted(text));
            let banner =
                Banner::parse(&name[12..]).map_err(|fault| fault.within(format_args!("line {}", lines.number)))?;
            return matrix_market(source, lines, banner);
        }
        taken.extend(&lines.line);
        if words(lines.text()).any(|word| number(word).is_none()) {
            return separated(source, lines, taken);
        }
        if lines.has_data() {
            return table(source, lines, &taken);
        }
        lines.keep_comment();
    }
}

struct Banner {
    dimensions: usize,
    dense: bool,
    parts: usize,
    symmetry: Symmetry,
}

impl Banner {
    fn parse(text: &[u8]) -> Result<Self> {
        fn choose<T: Copy>(word: Option<&[u8]>, what: &str, choices: &[(&str, T)]) -> Result<T> {
            let word = word.ok_or_else(|| invalid!("the banner lacks the {what}; a whole one is `{EXAMPLE}`"))?;
            let chosen = choices.iter().find(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes()));
            let names = || choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
            Ok(chosen
                .ok_or_else(|| invalid!("the banner's {what} is {}, which is none of {}", quoted(word), names()))?
                .1)
        }
        use Symmetry::{General, Hermitian, Skew, Symmetric};
        let fields =
            [("real", 1), ("double", 1), ("integer", 1), ("unsigned-integer", 1), ("complex", 2), ("pattern", 0)];
        let symmetries =
            [("general", General), ("symmetric", Symmetric), ("skew-symmetric", Skew), ("hermitian", Hermitian)];
        let mut words = words(text);
        let banner = Banner {
            dimensions: choose(words.next(), "object", &[("matrix", 2), ("vector", 1)])?,
            dense: choose(words.next(), "format", &[("coordinate", false), ("array", true)])?,
            parts: choose(words.next(), "field", &fields)?,
            symmetry: choose(words.next(), "symmetry", &symmetries)?,
        };
        if let Some(word) =
            words.find(|word| symmetries.iter().any(|(name, _)| word.eq_ignore_ascii_case(name.as_bytes())))
        {
            return Err(invalid!("the banner has a second symmetry, {}", quoted(word)));
        }
        ensure!(banner.dimensions == 2 || banner.symmetry == General, "a vector has no symmetry: write `general`");
        ensure!(!banner.dense || banner.parts > 0, "an `array` has values, so it cannot be a `pattern`");
        Ok(banner)
    }

    fn with_sizes(&self, line: &[u8], preamble: usize) -> Result<Grammar> {
        let size = |word| {
            let refusal =
                || invalid!("the size {} is not a whole number from 0 to 10^19{}", quoted(word), likely_cause(word));
            whole_number(word).map(|(size, _)| size).ok_or_else(refusal)
        };
        let sizes = words(line).map(size).collect::<Result<Vec<_>>>()?;
        let names = [["rows", "rows and entries"], ["rows and columns", "rows, columns and entries"]];
        ensure!(
            sizes.len() == self.dimensions + usize::from(!self.dense),
            "the banner calls for the numbers of {} here, but the line is {}",
            names[self.dimensions - 1][usize::from(!self.dense)],
            quoted(line)
        );
        let (rows, columns) = (sizes[0], if self.dimensions == 2 { sizes[1] } else { 1 });
        ensure!(
            rows == columns || self.symmetry == Symmetry::General,
            "the banner gives a symmetry, but {rows} rows and {columns} columns are not square"
        );
        let all = rows as u128 * columns as u128;
        let count = match self.symmetry {
            _ if !self.dense => sizes[self.dimensions] as u128,
            Symmetry::General => all,
            Symmetry::Skew => (all - rows as u128) / 2,
            _ => (all + rows as u128) / 2,
        };
        let count = count.try_into().map_err(|_| invalid!("{rows} rows of {columns} columns are too many values"))?;
        let form = if self.dense { Form::Array } else { Form::Coordinate { indices: self.dimensions } };
        Ok(Grammar { form, symmetry: self.symmetry, parts: self.parts, rows, columns, count, preamble, hypre: None })
    }
}

fn matrix_market(mut source: Source, mut lines: Lines, banner: Banner) -> Result<(Header, Text)> {
    while !lines.has_data() || lines.text().to_ascii_lowercase().starts_with(b"matrixmarket") {
        ensure!(lines.advance(&mut source.stream, 0)?, "line {}: the file ends before its sizes", lines.number);
        lines.keep_comment();
    }
    let at = lines.number;
    let grammar = banner.with_sizes(lines.text(), at).map_err(|fault| fault.within(format_args!("line {at}")))?;
    // A small shortfall is left to the parser, which can say where the entries end.
    ensure!(
        grammar.count as u64 <= (source.most_bytes() / 2).max(1 << 20),
        "line {at} promises {} entries, more than a file of this size can hold: it is truncated, or the sizes are wrong",
        grammar.count
    );
    // Distinct indices do not compress so well, so these would be one entry over and over.
    if let Some(most) = source.most_unpacked().filter(|&most| !banner.dense && grammar.count as u64 > most / 4) {
        return Err(limits::expands_past(most));
    }
    Ok((header(grammar, lines.comments), Text::Lines(source.stream)))
}

pub(in crate::io) fn missing_banner() -> String {
    format!("the Matrix Market banner is missing; a matrix starts with a line such as `{EXAMPLE}`")
}

/// The whole numbers that a line starts with.
fn whole_numbers(line: &[u8]) -> impl Iterator<Item = usize> {
    words(line).map_while(whole_number).map(|(number, _)| number)
}

/// Plain columns have no sizes, so their lines are counted first.
fn table(source: Source, first: Lines, taken: &[u8]) -> Result<(Header, Text)> {
    let (contents, columns) = (source.into_contents(taken)?, words(first.text()).count());
    let start = if taken.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() as u64 } else { 0 };
    let form = Form::Table;
    let grammar =
        Grammar { form, symmetry: Symmetry::General, parts: 1, rows: 0, columns, count: 0, preamble: 0, hypre: None };
    let (mut stream, mut lines, mut rows) = (contents.buffered(start), Lines::default(), 0);
    // What the first line would promise, as long as the rest could be the entries of a sparse file.
    let mut sizes = <[usize; 3]>::try_from(whole_numbers(first.text()).collect::<Vec<_>>()).ok();
    while lines.advance(&mut stream, rows * columns)? {
        let found = words(&lines.line).count();
        if found == 0 {
            continue;
        }
        ensure!(found == columns, "line {}: {}", lines.number, fault(&lines.line, &grammar, f64::MAX));
        let within = |sizes: &[usize; 3]| {
            whole_numbers(&lines.line).zip(&sizes[..2]).filter(|(index, size)| (1..=**size).contains(index)).count()
                == 2
        };
        (sizes, rows) = (sizes.filter(within), rows + 1);
    }
    ensure!(rows == 1 || sizes.is_none_or(|sizes| sizes[2] != rows - 1), "line {}: {}", first.number, missing_banner());
    let grammar = Grammar { rows, count: rows, ..grammar };
    Ok((header(grammar, first.comments), Text::Lines(Box::new(contents.buffered(start)))))
}

/// Text that does not start with plain numbers is CSV, if a row of numbers comes soon.
fn separated(mut source: Source, mut lines: Lines, mut taken: Vec<u8>) -> Result<(Header, Text)> {
    let word = words(lines.text()).find(|word| number(word).is_none()).unwrap_or_default();
    let cause = match likely_cause(word) {
        cause if word.contains(&0) => cause,
        _ if std::str::from_utf8(lines.text()).is_err() => ": the format is unknown",
        _ => ", no Matrix Market banner came before it, and no row that starts with a number follows",
    };
    let unknown = invalid!("line {}: {} is not a number{cause}", lines.number, quoted(word));
    let mut headings = 0;
    while !lines.line.contains(&0) && !starts_with_number(lines.text()) {
        headings += usize::from(lines.has_data());
        if headings > MOST_HEADINGS || !lines.advance(&mut source.stream, 0)? {
            return Err(unknown);
        }
        taken.extend(&lines.line);
    }
    if lines.line.contains(&0) {
        return Err(unknown);
    }
    let contents = source.into_contents(&taken)?;
    // The CSV reader knows no limits, so they are checked before. No number is shorter than a digit.
    let mut stream = contents.buffered(0);
    let mut all = Lines::default();
    let mut digits = 0;
    while all.advance(&mut stream, digits)? {
        digits += all.line.iter().filter(|byte| byte.is_ascii_digit()).count();
    }
    let (header, file) = CsvFile::open(contents, lines.text())?;
    Ok((Header { comments: lines.comments, ..header }, Text::Csv(file)))
}

fn header(grammar: Grammar, comments: String) -> Header {
    let Grammar { rows, columns, count, .. } = grammar;
    let dense = grammar.indices() == 0;
    let entries = match grammar.symmetry {
        _ if dense => rows.saturating_mul(columns),
        Symmetry::General => count,
        _ => count.saturating_mul(2),
    };
    let format = if grammar.form == Form::Table { "plain columns" } else { "Matrix Market" };
    Header {
        format: format.into(),
        rows,
        columns,
        entries,
        dense,
        complex: grammar.parts == 2,
        columns_only: grammar.form == Form::Table,
        comments,
        grammar: Some(grammar),
        ..Header::default()
    }
}
