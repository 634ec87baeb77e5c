//! hypre's IJ matrices and vectors: a file for each rank that wrote them, called `NAME.00000` and so on.
//!
//! A part's first line has its first and last row, and for a matrix the same of its share of the columns. Each further
//! line has a row, for a matrix a column, and a value.

use super::diagnosis::quoted;
use super::lines::{ends_data, is_blank, whole_number, words};
use super::preamble::{BYTE_ORDER_MARK, Lines};
use super::{Form, Grammar, Symmetry};
use crate::base::error::{Error, Result, ensure, invalid};
use crate::data::context::Context;
use crate::io::header::Header;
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

/// A path without its part's number, and that number.
fn numbered(path: &Path) -> Option<(PathBuf, usize)> {
    let path = if path.extension()? == "gz" { path.with_extension("") } else { path.into() };
    let digits = path.extension()?.as_encoded_bytes();
    let (number, _) = whole_number(digits).filter(|_| matches!(digits.len(), 5 | 6))?;
    Some((path.with_extension(""), number))
}

/// hypre's binary files have no mark but their name.
pub(in crate::io) fn is_binary(path: Option<&Path>) -> bool {
    path.is_some_and(|path| {
        path.extension().is_some_and(|last| last == "bin") && numbered(&path.with_extension("")).is_some()
    })
}

/// The rows of a part's first line, and a matrix's columns. A range that is empty ends one before its start.
fn ranges(line: &[u8]) -> Option<Vec<Range<usize>>> {
    let range = |pair: &[&[u8]]| {
        let (first, _) = whole_number(pair[0])?;
        let end = if pair[1] == b"-1" { 0 } else { whole_number(pair[1])?.0 + 1 };
        (first <= end).then_some(first..end)
    };
    let words: Vec<_> = words(line).take(5).collect();
    matches!(words.len(), 2 | 4).then(|| words.chunks(2).map(range).collect()).flatten()
}

pub(in crate::io) fn starts(start: &[u8], path: Option<&Path>) -> bool {
    let text = start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start);
    let mut lines = text.split(|&byte| byte == b'\n').filter(|line| words(line).next().is_some());
    let Some(ranges) = lines.next().and_then(ranges) else { return false };
    let is_numbered = path.and_then(numbered).is_some();
    let next: Vec<_> = words(lines.next().unwrap_or_default()).collect();
    let index = |word| whole_number(word).map(|(index, _)| index);
    match (&ranges[..], &next[..]) {
        ([_, _], [row, column, _]) => index(row).and(index(column)).is_some(),
        // Two plain columns may start with the same numbers, but do not spell only some of them in full.
        ([rows], [row, value]) => {
            let is_in_full = value.len() >= 12 && value.iter().any(|byte| byte.eq_ignore_ascii_case(&b'e'));
            index(row) == Some(rows.start) && (is_numbered || is_in_full)
        }
        ([_], [_, _, _, _]) => is_numbered,
        (_, []) => is_numbered,
        _ => false,
    }
}

impl Files {
    /// All parts, whichever of them `path` is.
    fn find(source: Source, path: Option<&Path>) -> Result<Self> {
        let Some((path, (stem, named))) = path.filter(|path| path.is_file()).zip(path.and_then(numbered)) else {
            return source.into_contents(&[]).map(Files::Single);
        };
        let plain = |number: usize| stem.with_added_extension(format!("{number:05}"));
        let existing = |number| {
            let mut spellings = [plain(number), plain(number).with_added_extension("gz")];
            if path.extension().is_some_and(|last| last == "gz") {
                spellings.reverse();
            }
            spellings.into_iter().find(|path| path.is_file())
        };
        let paths: Vec<_> = (0..).map_while(existing).collect();
        let is_whole = named < paths.len() && existing(paths.len() + 1).is_none();
        ensure!(is_whole, "hypre's part {} is missing", plain(paths.len()).display());
        Ok(Files::Numbered(paths))
    }

    fn names(&self) -> Vec<Option<String>> {
        match self {
            Files::Numbered(paths) if paths.len() > 1 => {
                paths.iter().map(|path| Some(format!("part {}", path.file_name()?.display()))).collect()
            }
            _ => vec![None],
        }
    }

    /// A part after its first line of numbers, and that line.
    fn open(&self, part: usize) -> Result<(Source, Lines)> {
        let mut source = match self {
            Files::Numbered(paths) => Source::open(&paths[part])?,
            Files::Single(contents) => Source::of_member(contents.clone(), Some(0))?,
        };
        let mut lines = Lines::default();
        while !lines.has_data() {
            ensure!(lines.advance(&mut source.stream, 0)?, "the file is empty, or has only comments");
            lines.keep_comment();
        }
        Ok((source, lines))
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
    fn add(&mut self, source: Source, lines: Lines, name: &Option<String>) -> Result<()> {
        let at = lines.number;
        let ranges = ranges(lines.text()).ok_or_else(|| {
            invalid!("line {at}: {} is not a range of rows, as hypre writes it", quoted(lines.text()))
        })?;
        self.extend(&ranges).map_err(|fault| fault.within(format_args!("line {at}")))?;
        let (count, is_complete) = count_lines(source)?;
        if let [rows] = &ranges[..] {
            let cause =
                if count < rows.len() { "it is truncated" } else { "has it several components, which are not read?" };
            ensure!(count == rows.len(), "line {at} promises {} values, but {count} lines follow: {cause}", rows.len());
        }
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

    fn finish(self) -> Header {
        let Whole { ranges, mut header } = self;
        let rows = &ranges[0];
        let columns = ranges.get(1).unwrap_or(&(0..1));
        for Part { grammar, .. } in &mut header.parts {
            grammar.rows = rows.len();
            grammar.columns = columns.len();
            grammar.hypre = Some([rows.start, columns.start]);
        }
        let unread = (header.parts.len() > 1).then(|| "one of its parts".into());
        let dense = ranges.len() == 1;
        Header { format: "hypre IJ".into(), rows: rows.len(), columns: columns.len(), dense, unread, ..header }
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
        let added = files.open(number).and_then(|(source, lines)| whole.add(source, lines, name));
        added.map_err(|fault| within(name, fault))?;
    }
    Ok((whole.finish(), files))
}

/// Collective; only rank 0 has the files.
pub(in crate::io) fn read(context: &Context, parts: &[Part], files: Option<&Files>, to: Destination) -> Result<()> {
    let mut earlier = 0;
    for (number, Part { name, grammar }) in parts.iter().enumerate() {
        let opened = files.map(|files| files.open(number).map(|(source, _)| source.stream)).transpose();
        let progress = |entries| (to.progress)(earlier + entries);
        let to = Destination { sink: &mut *to.sink, progress: &progress, ..to };
        let read = |mut stream: Option<Stream>| super::read(context, grammar, stream.as_mut(), to);
        context.communicator().agree(opened).and_then(read).map_err(|fault| within(name, fault))?;
        earlier += grammar.count;
    }
    Ok(())
}
