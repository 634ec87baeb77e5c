//! Columns as spreadsheets and data frames save them: with separators, quotes and headings.
//!
//! Rank 0 parses the file twice: to check and count its rows, and to deliver them.

mod cells;
mod heading;

pub(super) use cells::starts_with_number;

use super::diagnosis::quoted;
use crate::base::error::{Error, Result, ensure, invalid};
use crate::io::entry::Entry;
use crate::io::header::Header;
use crate::io::read_failed;
use crate::io::relay::Feed;
use crate::io::source::{Contents, Reader};
use cells::Marks;
use csv::ByteRecord;
use heading::Heading;
use std::io::{BufRead, Read};

pub(in crate::io) struct CsvFile {
    contents: Contents,
    separator: u8,
    /// The records before the numbers.
    headings: usize,
    /// Whether the first column only numbers the rows.
    numbered: bool,
}

/// The records that have any content.
struct Records<'a> {
    file: &'a CsvFile,
    reader: csv::Reader<Reader>,
    record: ByteRecord,
}

impl Records<'_> {
    fn advance(&mut self) -> Result<bool> {
        while self.reader.read_byte_record(&mut self.record).map_err(|cause| read_failed(cause.into()))? {
            if self.cells().first().is_some_and(|first| !cells::is_comment(first)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Without the empty ones at the end, or those that aligning with spaces makes.
    fn cells(&self) -> Vec<&[u8]> {
        let cells = self.record.iter().map(<[u8]>::trim_ascii);
        let mut cells: Vec<_> = cells.filter(|cell| self.file.separator != b' ' || !cell.is_empty()).collect();
        cells.truncate(cells.iter().rposition(|cell| !cell.is_empty()).map_or(0, |last| last + 1));
        cells
    }

    /// Where the record ends.
    fn end(&self) -> u64 {
        self.reader.position().byte()
    }
}

impl CsvFile {
    /// `first_row` is the first line of numbers, which shows the separator.
    pub(super) fn open(contents: Contents, first_row: &[u8]) -> Result<(Header, Self)> {
        let separator = b";\t, ".iter().copied().find(|separator| first_row.contains(separator)).unwrap_or(b',');
        let mut file = CsvFile { contents, separator, headings: 0, numbered: false };
        let (headings, heading, rows, columns) = file.check()?;
        file.headings = headings;
        file.numbered = heading.is_some_and(|heading| heading.is_first_unnamed());
        let columns = columns - usize::from(file.numbered);
        let header = Header {
            format: "CSV".into(),
            rows,
            columns,
            entries: rows * columns,
            dense: true,
            columns_only: true,
            unread: (headings > 0).then(|| "its heading".into()),
            ..Header::default()
        };
        Ok((header, file))
    }

    fn records(&self) -> Records<'_> {
        let mut builder = csv::ReaderBuilder::new();
        builder.has_headers(false).flexible(true).delimiter(self.separator);
        Records { file: self, reader: builder.from_reader(self.contents.reader(0)), record: ByteRecord::new() }
    }

    /// Adds the line of the record that ends there. The library's own count leaves out blank lines.
    fn located(&self, end: u64, fault: Error) -> Error {
        fault.within(format_args!("line {}", self.contents.buffered(0).take(end).split(b'\n').count()))
    }

    /// The number of headings, the last of them, and the numbers of rows and cells after it.
    fn check(&self) -> Result<(usize, Option<Heading>, usize, usize)> {
        let mut records = self.records();
        let mut headings = 0;
        let mut heading = None;
        loop {
            ensure!(records.advance()?, "the file has no row of numbers: is a quotation mark left open?");
            let Some(names) = Heading::of(&records.cells(), records.end(), headings > 0) else { break };
            heading = Some(names);
            headings += 1;
        }
        let first_end = records.end();
        let columns = heading.as_ref().map_or(records.cells().len(), Heading::len);
        let mut marks = Marks::default();
        let mut may_be_one_column = heading.is_none() && self.separator == b',' && columns > 1;
        let mut counts_from = [true; 2];
        let mut rows = 0;
        loop {
            let cells = records.cells();
            let located = |fault| self.located(records.end(), fault);
            check_count(&cells, columns, heading.is_some()).map_err(located)?;
            for (column, cell) in cells.iter().enumerate() {
                let value = cells::value(cell, column).map_err(located)?;
                marks.note(cell, records.end()).map_err(located)?;
                if column == 0 {
                    counts_from = [0, 1].map(|first| counts_from[first] && value == (first + rows) as f64);
                }
            }
            may_be_one_column = may_be_one_column && cells::could_be_one_number(&records.record);
            rows += 1;
            if !records.advance()? {
                break;
            }
        }
        if may_be_one_column {
            let fault = invalid!(
                "the comma may separate columns, or be a decimal comma or a mark of thousands: \
                 name the columns in a first line, such as `x,y`, or write numbers as in `1234.5`"
            );
            return Err(self.located(first_end, fault));
        }
        marks.check(self.separator).map_err(|(end, fault)| self.located(end, fault))?;
        if let Some(heading) = &heading {
            heading.check(counts_from.contains(&true)).map_err(|fault| self.located(heading.end, fault))?;
        }
        Ok((headings, heading, rows, columns))
    }

    pub fn feed(&self, feed: &mut Feed, rows: usize, columns: usize) -> Result<()> {
        let mut records = self.records();
        (0..self.headings).try_for_each(|_| records.advance().map(drop))?;
        let skipped = usize::from(self.numbered);
        for row in 0..rows {
            let cells = if records.advance()? { records.cells() } else { Vec::new() };
            ensure!(cells.len() == skipped + columns, "the file changed while it was read");
            for (column, cell) in cells[skipped..].iter().enumerate() {
                feed.push(Entry { row, column, re: cells::value(cell, skipped + column)?, im: 0.0 })?;
            }
        }
        Ok(())
    }
}

fn check_count(cells: &[&[u8]], needed: usize, has_heading: bool) -> Result<()> {
    let found = cells.len();
    let source = if has_heading { "the heading" } else { "the first row" };
    let cause = match found > needed {
        true => "if there is a decimal comma or a mark of thousands, write numbers as in `1234.5`",
        false => "is a value missing?",
    };
    ensure!(
        found == needed,
        "the row that starts with {} has {found} cell{}, but {source} has {needed}: {cause}",
        quoted(cells[0]),
        if found == 1 { "" } else { "s" }
    );
    Ok(())
}
