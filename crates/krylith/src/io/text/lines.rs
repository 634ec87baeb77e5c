//! Parses whole lines of data, fast. Saying what is wrong with one is left to `diagnosis`.

use super::{Form, Grammar, Symmetry};
use crate::io::entry::Entry;
use crate::io::limits::LINE_BYTES;

#[inline(always)]
pub(super) fn is_blank(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\r')
}

/// Whether the line, or the part of it before a comment, ends here.
#[inline(always)]
pub(super) fn ends_data(byte: u8) -> bool {
    matches!(byte, b'\n' | b'%' | b'#')
}

/// A comment sign does not: `1.#INF` and `5%` are not 1 and 5.
#[inline(always)]
fn ends_word(rest: &[u8]) -> bool {
    rest.first().is_none_or(|&byte| is_blank(byte) || byte == b'\n')
}

#[inline(always)]
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while let [first, rest @ ..] = text
        && is_blank(*first)
    {
        text = rest;
    }
    text
}

/// The words of a line, up to any comment.
pub(super) fn words(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let line = line.split(|&byte| byte == b'\n').next().unwrap_or_default();
    line.split(|&byte| is_blank(byte)).filter(|word| !word.is_empty()).take_while(|word| !ends_data(word[0]))
}

/// A word of at most 19 digits, and what follows it.
#[inline(always)]
pub(super) fn whole_number(text: &[u8]) -> Option<(usize, &[u8])> {
    let digits = text.strip_prefix(b"+").unwrap_or(text);
    let (mut number, mut rest) = (0usize, digits);
    while let [digit @ b'0'..=b'9', later @ ..] = rest {
        (number, rest) = (number.wrapping_mul(10).wrapping_add(usize::from(digit - b'0')), later);
    }
    ((1..=19).contains(&(digits.len() - rest.len())) && ends_word(rest)).then_some((number, rest))
}

/// A word that is a correctly rounded number, and what follows it.
#[inline(always)]
pub(super) fn number(text: &[u8]) -> Option<(f64, &[u8])> {
    let (number, len) = fast_float2::parse_partial(text).ok()?;
    if ends_word(&text[len..]) { Some((number, &text[len..])) } else { fortran_number(text, len) }
}

/// Fortran writes the exponent of a double after a D.
#[cold]
fn fortran_number(text: &[u8], letter: usize) -> Option<(f64, &[u8])> {
    let mut word = words(text).next().filter(|word| word[letter].eq_ignore_ascii_case(&b'd'))?.to_vec();
    word[letter] = b'e';
    Some((fast_float2::parse(&word).ok()?, &text[word.len()..]))
}

/// What a run of lines holds. Lines count from 0 within it.
#[derive(Default)]
pub(super) struct Parsed {
    pub entries: Vec<Entry>,
    /// The sound lines, and those of them that have data.
    pub lines: usize,
    pub data_lines: usize,
    /// Where the first faulty line starts.
    pub fault: Option<usize>,
    /// In a file with a symmetry, the first lines with an entry below and above the diagonal.
    pub triangles: [Option<usize>; 2],
}

impl Parsed {
    /// Parses lines that each end in a line feed, up to the first faulty one.
    pub fn fill(&mut self, text: &[u8], grammar: &Grammar, largest: f64) {
        self.entries.clear();
        *self = Parsed { entries: std::mem::take(&mut self.entries), ..Parsed::default() };
        let mut rest = text;
        while !rest.is_empty() {
            match self.line(rest, grammar, largest) {
                Some(later) if rest.len() - later.len() <= LINE_BYTES => rest = later,
                _ => return self.fault = Some(text.len() - rest.len()),
            }
            self.lines += 1;
        }
    }

    #[inline(always)]
    fn line<'a>(&mut self, text: &'a [u8], grammar: &Grammar, largest: f64) -> Option<&'a [u8]> {
        let mut rest = skip_blanks(text);
        if !ends_data(*rest.first()?) {
            rest = skip_blanks(self.data(rest, grammar, largest)?);
            rest.first().filter(|&&byte| ends_data(byte))?;
            self.data_lines += 1;
        }
        rest.strip_prefix(b"\n").or_else(|| Some(&rest[memchr::memchr(b'\n', rest)? + 1..]))
    }

    #[inline(always)]
    fn data<'a>(&mut self, mut rest: &'a [u8], grammar: &Grammar, largest: f64) -> Option<&'a [u8]> {
        #[inline(always)]
        fn index(rest: &mut &[u8], first: usize, len: usize) -> Option<usize> {
            let index;
            (index, *rest) = whole_number(skip_blanks(rest))?;
            index.checked_sub(first).filter(|&index| index < len)
        }
        #[inline(always)]
        fn part(rest: &mut &[u8], largest: f64) -> Option<f64> {
            let part;
            (part, *rest) = number(skip_blanks(rest))?;
            (part.abs() <= largest).then_some(part)
        }
        if grammar.form == Form::Table {
            for column in 0..grammar.columns {
                self.entries.push(Entry { column, re: part(&mut rest, largest)?, ..Entry::default() });
            }
            return Some(rest);
        }
        let [first_row, first_column] = grammar.first_indices();
        let entry = Entry {
            row: if grammar.indices() > 0 { index(&mut rest, first_row, grammar.rows)? } else { 0 },
            column: if grammar.indices() > 1 { index(&mut rest, first_column, grammar.columns)? } else { 0 },
            re: if grammar.parts > 0 { part(&mut rest, largest)? } else { 1.0 },
            im: if grammar.parts > 1 { part(&mut rest, largest)? } else { 0.0 },
        };
        self.entries.push(entry);
        if let Some(mirror) = grammar.symmetry.mirror(entry) {
            self.entries.push(mirror);
            self.triangles[usize::from(entry.row < entry.column)].get_or_insert(self.lines);
        } else if grammar.form != Form::Array && !grammar.symmetry.allows_on_diagonal(entry) {
            return None;
        }
        Some(rest)
    }

    /// Gives positions to entries whose lines have none, knowing how many lines of data came before.
    pub fn place(&mut self, grammar: &Grammar, before: usize) {
        match grammar.form {
            Form::Coordinate { .. } => (),
            Form::Table => {
                self.entries.iter_mut().zip(0..).for_each(|(entry, at)| entry.row = before + at / grammar.columns)
            }
            Form::Array if self.entries.is_empty() => (),
            Form::Array => {
                let first_row = |column: usize| match grammar.symmetry {
                    Symmetry::General => 0,
                    Symmetry::Skew => column + 1,
                    _ => column,
                };
                let (mut column, mut row) = (0, first_row(0) + before);
                if grammar.symmetry == Symmetry::General {
                    (column, row) = (before / grammar.rows, before % grammar.rows);
                }
                for at in 0..self.entries.len() {
                    while row >= grammar.rows {
                        column += 1;
                        row = row - grammar.rows + first_row(column);
                    }
                    (self.entries[at].row, self.entries[at].column) = (row, column);
                    self.entries.extend(grammar.symmetry.mirror(self.entries[at]));
                    row += 1;
                }
            }
        }
    }
}
