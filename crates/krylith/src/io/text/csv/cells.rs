//! The numbers in cells, whose decimal mark may be a point or a comma.

use crate::base::error::{Error, Result, ensure, invalid};
use crate::io::text::diagnosis::{likely_cause, quoted};
use crate::io::text::lines::number;
use csv::ByteRecord;

fn unsigned(text: &[u8]) -> &[u8] {
    if let [b'+' | b'-', rest @ ..] = text { rest } else { text }
}

fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// Whether a line or a cell starts as a number does, and so is no heading.
pub(in crate::io::text) fn starts_with_number(text: &[u8]) -> bool {
    let text = text.strip_prefix(b"\"").unwrap_or(text).trim_ascii_start();
    matches!(unsigned(text), [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
}

/// What a spreadsheet leaves of a formula that failed, such as `#DIV/0!`.
pub(super) fn is_failed_formula(cell: &[u8]) -> bool {
    cell == b"#N/A" || (matches!(cell, [b'#', b'A'..=b'Z', .., b'!' | b'?']) && !cell.contains(&b' '))
}

pub(super) fn is_comment(cell: &[u8]) -> bool {
    matches!(cell, [b'%' | b'#', ..]) && !is_failed_formula(cell)
}

pub(super) fn parse(cell: &[u8]) -> Option<f64> {
    let whole = |text: &[u8]| number(text).filter(|(_, rest)| rest.is_empty()).map(|(value, _)| value);
    let with_point = || cell.iter().map(|&byte| if byte == b',' { b'.' } else { byte }).collect::<Vec<_>>();
    whole(cell).or_else(|| whole(&with_point()))
}

pub(super) fn value(cell: &[u8], column: usize) -> Result<f64> {
    let column = column + 1;
    ensure!(!cell.is_empty(), "column {column} is empty");
    let cause = || match likely_cause(cell) {
        _ if cell.contains(&b',') || cell.contains(&b' ') => ": write numbers as in `1234.5`, with one in a cell",
        _ if is_failed_formula(cell) => ": a spreadsheet's formula has failed there",
        _ if cell.starts_with(b"(") => ": write real numbers as in `-1234.5`",
        _ if cell.ends_with(b"%") => ": write a percentage as a fraction",
        cause => cause,
    };
    let value =
        parse(cell).ok_or_else(|| invalid!("{} in column {column} is not a number{}", quoted(cell), cause()))?;
    ensure!(value.is_finite(), "the value {} in column {column} is not finite", quoted(cell));
    Ok(value)
}

/// Whether this is a whole number with a `mark` between its thousands.
fn is_grouped(text: &[u8], mark: u8) -> bool {
    let mut groups = unsigned(text).split(|&byte| byte == mark);
    let leads = groups.next().is_some_and(|first| is_digits(first) && first.len() <= 3 && first[0] != b'0');
    leads && text.contains(&mark) && groups.all(|group| is_digits(group) && group.len() == 3)
}

/// Whether the commas of a record could all be part of one number, as in `1,5` or `1,234.5`.
pub(super) fn could_be_one_number(record: &ByteRecord) -> bool {
    let line = record.iter().collect::<Vec<_>>().join(&b',');
    let line = line.trim_ascii();
    let grouped_before = |decimal: u8, mark: u8| {
        let mut parts = line.split(|&byte| byte == decimal);
        parts.next().is_some_and(|whole| is_grouped(whole, mark))
            && parts.next().is_none_or(is_digits)
            && parts.next().is_none()
    };
    parse(line).is_some() || grouped_before(b'.', b',') || grouped_before(b',', b'.')
}

/// The decimal mark of a file, and whether it might be one of thousands instead.
#[derive(Default)]
pub(super) struct Marks {
    /// The mark, the first cell with it, and where that cell's record ends.
    first: Option<(u8, String, u64)>,
    is_surely_decimal: bool,
}

impl Marks {
    pub fn note(&mut self, cell: &[u8], end: u64) -> Result<()> {
        let Some(&mark) = cell.iter().find(|byte| b".,".contains(byte)) else { return Ok(()) };
        let (earlier, example, _) = self.first.get_or_insert_with(|| (mark, quoted(cell), end));
        ensure!(
            *earlier == mark,
            "{} has another decimal mark than {example}: write all numbers as in `1234.5`",
            quoted(cell)
        );
        self.is_surely_decimal |= !is_grouped(cell, mark);
        Ok(())
    }

    /// A point is in doubt only beside semicolons, which come from places that use it for thousands.
    pub fn check(self, separator: u8) -> Result<(), (u64, Error)> {
        match self.first {
            Some((mark, example, end)) if !self.is_surely_decimal && (mark == b',' || separator == b';') => {
                let remedy = "save the file with commas between the columns and numbers as in `1234.5`";
                Err((end, invalid!("the mark in {example} may be decimal, or one of thousands: {remedy}")))
            }
            _ => Ok(()),
        }
    }
}
