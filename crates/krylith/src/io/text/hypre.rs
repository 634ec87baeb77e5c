//! hypre's IJ matrices and vectors: a file for each rank that wrote them, called `NAME.00000` and so on.
//!
//! A part's first line has its first and last row, and for a matrix the same of its share of the columns. Each further
//! line has a row, for a matrix a column, and a value. Older vectors have the whole's length on a line before, or end
//! their range one past the last row.

use super::diagnosis::quoted;
use super::lines::{ends_data, is_blank, whole_number, words};
use super::preamble::{BYTE_ORDER_MARK, Lines};
use super::{Form, Grammar, Symmetry};
use crate::base::error::{Error, Result, ensure, invalid};
use crate::data::context::Context;
use crate::io::header::Header;
use crate::io::naming::{self, numbered};
use crate::io::relay::Destination;
use crate::io::source::{Contents, Source, Stream};
use crate::io::{limits, read_failed};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// What every rank knows of a part.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::io) struct Part {
    /// Its file's, if there are several.
    name: Option<String>,
    grammar: Grammar,
}

/// Where rank 0 finds the parts.
pub(in crate::io) enum Files {
    Numbered(Vec<PathBuf>),
    /// A pipe, an archive's member, or a file that has been renamed.
    Single(Contents),
}

/// hypre's binary files have no mark but their name.
pub(in crate::io) fn is_binary(path: Option<&Path>) -> bool {
    path.is_some_and(|path| {
        path.extension().is_some_and(|last| last == "bin") && numbered(&path.with_extension("")).is_some()
    })
}

/// The rows that a part's first numbers give, and a matrix's columns. A range that is empty ends one before its start.
fn ranges(words: &[&[u8]]) -> Option<Vec<Range<usize>>> {
    let range = |pair: &[&[u8]]| {
        let (first, _) = whole_number(pair[0])?;
        let end = if pair[1] == b"-1" { 0 } else { whole_number(pair[1])?.0 + 1 };
        (first <= end).then_some(first..end)
    };
    matches!(words.len(), 2 | 4).then(|| words.chunks(2).map(range).collect()).flatten()
}

/// What comes before a part's entries.
struct Heading {
    ranges: Vec<Range<usize>>,
    /// The rows of all parts.
    total: Option<usize>,
    /// Whether it takes two lines, as no other format does.
    is_split: bool,
}

impl Heading {
    /// The second line is needed only if the first has a single word.
    fn parse(first: &[u8], second: &[u8]) -> Option<Self> {
        let [first, second] = [first, second].map(|line| words(line).take(5).collect::<Vec<_>>());
        let (ranges, total) = match (&first[..], &second[..]) {
            (&[start], &[end]) => (ranges(&[start, end])?, None),
            (&[total], [_, _]) => (ranges(&second)?, Some(whole_number(total)?.0)),
            _ => (ranges(&first)?, None),
        };
        Some(Heading { ranges, total, is_split: first.len() == 1 })
    }
}

pub(in crate::io) fn starts(start: &[u8], path: Option<&Path>) -> bool {
    let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start);
    let lines: Vec<_> = text.split(|&byte| byte == b'\n').filter(|line| words(line).next().is_some()).take(3).collect();
    let line = |number: usize| lines.get(number).copied().unwrap_or_default();
    let Some(Heading { ranges, total, is_split }) = Heading::parse(line(0), line(1)) else { return false };
    let is_numbered = path.and_then(numbered).is_some();
    let next: Vec<_> = words(line(1 + usize::from(is_split))).collect();
    let index = |word| whole_number(word).map(|(index, _)| index);
    match (&ranges[..], &next[..]) {
        ([_, _], [row, column, _] | [row, column, _, b",", _]) => index(row).and(index(column)).is_some(),
        // Two plain columns may start with the same numbers, but do not spell only some of them in full.
        ([rows], [row, value]) => {
            let is_in_full = value.len() >= 12 && value.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e'));
            index(row).is_some_and(|row| (row == rows.start && is_in_full) || (is_numbered && rows.contains(&row)))
        }
        ([_], [_, _, _, _]) => is_numbered,
        (_, []) => is_numbered && (total.is_some() || !is_split),
        _ => false,
    }
}

/// Moves to the next line that has data.
fn next_data(lines: &mut Lines, source: &mut Source) -> Result<()> {
    loop {
        ensure!(lines.advance(&mut source.stream, 0)?, "the file ends before its range of rows");
        if lines.has_data() {
            return Ok(());
        }
        lines.keep_comment();
    }
}

impl Files {
    /// All parts, whichever of them `path` is.
    fn find(source: Source, path: Option<&Path>) -> Result<Self> {
        let Some((path, (stem, named))) = path.filter(|path| path.is_file()).zip(path.and_then(numbered)) else {
            return source.into_contents(&[]).map(Files::Single);
        };
        let parts = naming::parts(&stem, naming::is_gzipped(path));
        if let Some(missing) = (0..parts.len().max(named + 1)).find(|number| !parts.contains_key(number)) {
            return Err(invalid!("hypre's part {}.{missing:05} is missing", stem.display()));
        }
        Ok(Files::Numbered(parts.into_values().collect()))
    }

    fn names(&self) -> Vec<Option<String>> {
        match self {
            Files::Numbered(paths) if paths.len() > 1 => {
                paths.iter().map(|path| Some(format!("part {}", path.file_name()?.display()))).collect()
            }
            _ => vec![None],
        }
    }

    /// A part after its heading.
    fn open(&self, part: usize) -> Result<(Source, Lines, Heading)> {
        let mut source = match self {
            Files::Numbered(paths) => Source::open(&paths[part])?,
            Files::Single(contents) => Source::of_member(contents.clone(), Some(0))?,
        };
        let mut lines = Lines::default();
        next_data(&mut lines, &mut source)?;
        let first = lines.text().to_vec();
        if words(&first).count() == 1 {
            next_data(&mut lines, &mut source)?;
        }
        let heading = Heading::parse(&first, lines.text()).ok_or_else(|| {
            invalid!("line {}: {} is not a range of rows, as hypre writes it", lines.number, quoted(lines.text()))
        })?;
        Ok((source, lines, heading))
    }
}

/// The further lines that have data, and whether the last of them is complete.
fn count_lines(mut source: Source) -> Result<(usize, bool)> {
    let most = if source.is_plain() { u64::MAX } else { source.most_copied() };
    let mut bytes = 0;
    let mut count = 0;
    // The current line's first byte that is not blank.
    let mut first: Option<u8> = None;
    loop {
        let piece = source.stream.fill_buf().map_err(read_failed)?;
        let len = piece.len();
        if len == 0 {
            let is_cut = first.is_some_and(|byte| !ends_data(byte));
            return Ok((count + usize::from(is_cut), !is_cut));
        }
        let first_in = |text: &[u8]| text.iter().copied().find(|&byte| !is_blank(byte));
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', piece) {
            count +=
                usize::from(first.take().or_else(|| first_in(&piece[start..end])).is_some_and(|byte| !ends_data(byte)));
            start = end + 1;
        }
        first = first.or_else(|| first_in(&piece[start..]));
        source.stream.consume(len);
        bytes += len;
        limits::check_filler(bytes, count)?;
        if bytes as u64 > most {
            return Err(limits::expands_past(most));
        }
    }
}

/// What the parts so far add up to.
#[derive(Default)]
struct Whole {
    /// The rows, and a matrix's columns.
    ranges: Vec<Range<usize>>,
    total: Option<usize>,
    /// Whether a vector's ranges end one past their last row.
    is_half_open: bool,
    header: Header,
}

impl Whole {
    fn extend(&mut self, ranges: &[Range<usize>]) -> Result<()> {
        if self.ranges.is_empty() {
            self.ranges = ranges.to_vec();
            return Ok(());
        }
        ensure!(ranges.len() == self.ranges.len(), "one part is of a matrix, and another of a vector");
        for ((whole, next), what) in self.ranges.iter_mut().zip(ranges).zip(["rows", "columns"]) {
            if Range::is_empty(whole) {
                *whole = next.clone();
            } else if !next.is_empty() {
                ensure!(
                    next.start == whole.end,
                    "its {what} start at {}, but those of the parts before it end at {}: is it left from another run?",
                    next.start,
                    whole.end - 1
                );
                whole.end = next.end;
            }
        }
        Ok(())
    }

    /// The sizes in the part's grammar are left to be filled in.
    fn add(&mut self, source: Source, lines: Lines, heading: Heading, name: &Option<String>) -> Result<()> {
        let Heading { mut ranges, total, .. } = heading;
        let at = lines.number;
        let (count, is_complete) = count_lines(source)?;
        if self.header.parts.is_empty() {
            self.total = total;
            self.is_half_open = total.is_some() || matches!(&ranges[..], [rows] if rows.len() == count + 1);
        }
        if let [rows] = &mut ranges[..] {
            rows.end -= usize::from(self.is_half_open && !Range::is_empty(rows));
            // Any further lines add to other parts' rows.
            let promised = rows.len();
            ensure!(
                count >= promised,
                "line {at} promises {promised} values, but {count} lines follow: it is truncated"
            );
        }
        self.extend(&ranges).map_err(|fault| match self.is_half_open && self.total.is_none() {
            true => invalid!("line {at}: the parts' rows do not join up: is the first part truncated?"),
            false => fault.within(format_args!("line {at}")),
        })?;
        if !is_complete {
            let file = name.as_deref().unwrap_or("the file");
            self.header.warnings.push(format!("{file} ends within a line, unlike hypre's own: is it truncated?"));
        }
        let form = Form::Coordinate { indices: ranges.len() };
        let symmetry = Symmetry::General;
        let grammar = Grammar { form, symmetry, parts: 1, rows: 0, columns: 0, count, preamble: at, hypre: None };
        if self.header.parts.is_empty() {
            self.header.comments = lines.comments;
        }
        self.header.parts.push(Part { name: name.clone(), grammar });
        self.header.entries += count;
        Ok(())
    }

    fn finish(self) -> Result<Header> {
        let Whole { ranges, total, is_half_open, mut header } = self;
        let rows = &ranges[0];
        if let Some(total) = total {
            ensure!(total == rows.len(), "the parts have {} of {total} rows: is a part missing?", rows.len());
        } else if is_half_open && header.parts.len() == 1 {
            let doubt = "hypre has written both, but the last line may be lost";
            header.warnings.push(format!("the range of rows is taken to end one past the last, not at it: {doubt}"));
        }
        let columns = ranges.get(1).unwrap_or(&(0..1));
        for Part { grammar, .. } in &mut header.parts {
            grammar.rows = rows.len();
            grammar.columns = columns.len();
            grammar.hypre = Some([rows.start, columns.start]);
        }
        let unread = (header.parts.len() > 1).then(|| "one of its parts".into());
        let dense = ranges.len() == 1;
        Ok(Header { format: "hypre IJ".into(), rows: rows.len(), columns: columns.len(), dense, unread, ..header })
    }
}

fn within(name: &Option<String>, fault: Error) -> Error {
    name.iter().fold(fault, Error::within)
}

/// The parts give no count of their entries, so their lines are counted first.
pub(in crate::io) fn open(source: Source, path: Option<&Path>) -> Result<(Header, Files)> {
    let files = Files::find(source, path)?;
    let mut whole = Whole::default();
    for (number, name) in files.names().iter().enumerate() {
        let added = files.open(number).and_then(|(source, lines, heading)| whole.add(source, lines, heading, name));
        added.map_err(|fault| within(name, fault))?;
    }
    Ok((whole.finish()?, files))
}

/// Collective; only rank 0 has the files.
pub(in crate::io) fn read(context: &Context, parts: &[Part], files: Option<&Files>, to: Destination) -> Result<()> {
    let mut earlier = 0;
    for (number, Part { name, grammar }) in parts.iter().enumerate() {
        let opened = files.map(|files| files.open(number).map(|(source, ..)| source.stream)).transpose();
        let progress = |entries| (to.progress)(earlier + entries);
        let to = Destination { sink: &mut *to.sink, progress: &progress, ..to };
        let read = |mut stream: Option<Stream>| super::read(context, grammar, stream.as_mut(), to);
        context.communicator().agree(opened).and_then(read).map_err(|fault| within(name, fault))?;
        earlier += grammar.count;
    }
    Ok(())
}
