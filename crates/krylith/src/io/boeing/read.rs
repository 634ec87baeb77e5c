//! Turns the sections of a file into entries. Pointers, indices and values are read side by side, so none is kept.

use super::cards::{Cards, Place, Section};
use super::heading::{Block, Heading, Storage, starts};
use crate::backend::cpu::memory;
use crate::base::error::{Result, ensure, invalid};
use crate::io::entry::Entry;
use crate::io::header::Header;
use crate::io::limits;
use crate::io::relay::Feed;
use crate::io::source::{Contents, Source};
use crate::io::symmetry::Symmetry;

pub(in crate::io) struct BoeingFile {
    contents: Contents,
    main: Block,
    vectors: Option<Block>,
    start: Place,
    /// Whether symmetric elements leave out their diagonal, as skew ones may.
    strict_triangles: bool,
    /// Where the matrix's values end, once they have been read.
    end: Place,
}

/// The lengths of the runs of indices that pointers mark.
struct Pointers<'a> {
    section: Section<'a, usize>,
    last: usize,
    runs_left: usize,
    indices: usize,
}

impl<'a> Pointers<'a> {
    fn new(contents: &Contents, block: &'a Block, start: Place) -> Result<Self> {
        let runs = block.runs();
        let mut section = Section::new(contents, start, &block.pointer_format, runs + 1, "pointers");
        let first = section.next()?;
        if first != 1 {
            return Err(section
                .cards
                .fault(format_args!("the first pointer is {first}, but the format counts from 1")));
        }
        ensure!(runs > 0 || block.indices == 0, "the heading promises {} indices, but no pointers", block.indices);
        Ok(Pointers { section, last: first, runs_left: runs, indices: block.indices })
    }

    #[inline]
    fn next_len(&mut self) -> Result<usize> {
        let Pointers { last, indices, .. } = *self;
        let pointer = self.section.next()?;
        self.runs_left -= 1;
        if !(last..=indices + 1).contains(&pointer) {
            return Err(self
                .section
                .cards
                .fault(format_args!("the pointer {pointer} is outside {last} to {}", indices + 1)));
        }
        if self.runs_left == 0 && pointer != indices + 1 {
            let cause =
                format_args!("the pointers end after {} indices, but the heading promises {indices}", pointer - 1);
            return Err(self.section.cards.fault(cause));
        }
        self.last = pointer;
        Ok(pointer - last)
    }
}

impl Section<'_, usize> {
    /// The next number as an index from 0.
    #[inline]
    fn index(&mut self, rows: usize) -> Result<usize> {
        match self.next()? {
            index if (1..=rows).contains(&index) => Ok(index - 1),
            index => Err(self.cards.fault(format_args!("the index {index} is outside 1 to {rows}"))),
        }
    }

    fn indices(&mut self, len: usize, rows: usize, indices: &mut Vec<usize>) -> Result<()> {
        indices.clear();
        memory::reserve(indices, len)?;
        (0..len).try_for_each(|_| self.index(rows).map(|index| indices.push(index)))
    }
}

struct Values<'a> {
    section: Section<'a, f64>,
    parts: usize,
}

impl<'a> Values<'a> {
    fn new(contents: &Contents, block: &'a Block, start: Place) -> Self {
        let what = if block.parts == 2 { "real and imaginary parts" } else { "values" };
        Values {
            section: Section::new(contents, start, &block.value_format, block.value_numbers(), what),
            parts: block.parts,
        }
    }

    #[inline]
    fn entry(&mut self, row: usize, column: usize) -> Result<Entry> {
        let re = if self.parts > 0 { self.section.next()? } else { 1.0 };
        let im = if self.parts > 1 { self.section.next()? } else { 0.0 };
        Ok(Entry { row, column, re, im })
    }
}

impl Block {
    fn runs(&self) -> usize {
        match self.storage {
            Storage::Columns => self.columns,
            Storage::Elements { count, rectangular, .. } => count * (1 + usize::from(rectangular)),
            Storage::Dense | Storage::ElementVectors => 0,
        }
    }

    fn value_numbers(&self) -> usize {
        let values = match self.storage {
            Storage::Dense => self.rows.saturating_mul(self.columns),
            Storage::Columns => self.indices,
            Storage::Elements { values, .. } => values,
            Storage::ElementVectors => self.indices.saturating_mul(self.columns),
        };
        values.saturating_mul(self.parts)
    }

    /// A small shortfall is left to the sections, which can say where they end.
    fn check_fits(&self, contents: &Contents) -> Result<()> {
        let indices = if self.storage == Storage::Dense { 0 } else { self.indices };
        let numbers = self.value_numbers().saturating_add(self.runs() + indices);
        ensure!(
            numbers as u64 <= contents.len.max(1 << 16),
            "the heading promises {numbers} numbers, more than a file of this size can hold: it is truncated, or the sizes are wrong"
        );
        Ok(())
    }

    fn index_section(&self, contents: &Contents, start: Place) -> Result<Section<'_, usize>> {
        let start = Pointers::new(contents, self, start)?.section.end()?;
        Ok(self.indices_at(contents, start))
    }

    fn indices_at(&self, contents: &Contents, start: Place) -> Section<'_, usize> {
        Section::new(contents, start, &self.index_format, self.indices, "indices")
    }

    /// A reader for each of the three sections.
    fn sections(&self, contents: &Contents, start: Place) -> Result<(Pointers<'_>, Section<'_, usize>, Values<'_>)> {
        let indices = self.index_section(contents, start)?;
        let values = Values::new(contents, self, self.indices_at(contents, indices.cards.place).end()?);
        Ok((Pointers::new(contents, self, start)?, indices, values))
    }

    /// Passes on an entry, and its mirror image.
    #[inline]
    fn push(&self, entry: Entry, feed: &mut Feed) -> Result<()> {
        feed.push(entry)?;
        match self.symmetry.mirror(entry) {
            Some(mirror) => feed.push(mirror),
            None if self.symmetry.allows_on_diagonal(entry) => Ok(()),
            None => {
                let rule =
                    if self.symmetry == Symmetry::Skew { "zero in a skew-symmetric" } else { "real in a Hermitian" };
                Err(invalid!("the diagonal entry of row {} should be {rule} matrix: is the type wrong?", entry.row + 1))
            }
        }
    }

    fn feed_dense(&self, contents: &Contents, start: Place, feed: &mut Feed) -> Result<Place> {
        let mut values = Values::new(contents, self, start);
        for at in 0..self.rows * self.columns {
            feed.push(values.entry(at % self.rows, at / self.rows)?)?;
        }
        values.section.end()
    }

    fn feed_columns(&self, contents: &Contents, start: Place, feed: &mut Feed) -> Result<Place> {
        let (mut pointers, mut indices, mut values) = self.sections(contents, start)?;
        let mut is_upper = None;
        for column in 0..self.columns {
            for _ in 0..pointers.next_len()? {
                let row = indices.index(self.rows)?;
                if self.symmetry != Symmetry::General
                    && row != column
                    && *is_upper.get_or_insert(row < column) != (row < column)
                {
                    let cause =
                        "the type has a symmetry, but both triangles have entries: its second letter should be U";
                    return Err(indices.cards.fault(format_args!("row {}, column {}: {cause}", row + 1, column + 1)));
                }
                self.push(values.entry(row, column)?, feed)?;
            }
        }
        values.section.end()
    }
}

/// Whether another matrix's heading follows the lines that this one counts, as on the collection's tapes.
fn has_further_matrices(contents: &Contents, heading: &Heading) -> Result<bool> {
    const HEADING_LINES: usize = 4;
    let Some(lines) = heading.lines else { return Ok(false) };
    let mut cards = Cards::new(contents, heading.end);
    let mut after = Vec::new();
    for line in 0..lines + HEADING_LINES {
        if !cards.advance()? {
            break;
        }
        if line >= lines {
            after.extend(&cards.text);
        }
    }
    Ok(starts(&after))
}

impl BoeingFile {
    pub fn open(source: Source) -> Result<(Header, Self)> {
        let most_bytes = source.most_copied();
        let contents = source.into_contents(&[])?;
        let heading = Heading::read(&contents)?;
        heading.main.check_fits(&contents)?;
        let mut warnings = Vec::new();
        if has_further_matrices(&contents, &heading)? {
            warnings.push("the file holds further matrices, but only the first is read".into());
        }
        if heading.lacks_values {
            warnings.push("the type says that the values are in another file, so each is taken as 1".into());
        }
        let Heading { title, main, vectors, has_solutions, end: start, .. } = heading;
        let vectors =
            vectors.map(|vectors| vectors.and_then(|vectors| vectors.check_fits(&contents).map(|()| vectors)));
        let stored_vector_fault = vectors.as_ref().and_then(|vectors| vectors.as_ref().err()).map(ToString::to_string);
        let left_out = [
            stored_vector_fault.is_some().then(|| "its faulty right-hand sides".into()),
            has_solutions.then(|| "its guesses or solutions".into()),
        ];
        let vectors = vectors.and_then(Result::ok);
        let mut file = BoeingFile { contents, main, vectors, start, strict_triangles: false, end: start };
        let entries = match file.main.storage {
            Storage::Columns if file.main.symmetry != Symmetry::General => 2 * file.main.indices,
            Storage::Columns => file.main.indices,
            Storage::Elements { count, values, rectangular } => file.measure_elements(count, values, rectangular)?,
            _ => file.main.rows * file.main.columns,
        };
        let main = &file.main;
        let all_ones = main.parts == 0 && main.storage != Storage::Columns && main.symmetry != Symmetry::Skew;
        // Without values, an element's few indices stand for their square in entries.
        if main.parts == 0 && main.storage != Storage::Columns && entries as u64 > most_bytes / 4 {
            return Err(limits::past_limit(format!(
                "its elements have {entries} entries, which is past the limit of {}",
                most_bytes / 4
            )));
        }
        let header = Header {
            format: "Rutherford-Boeing".into(),
            rows: main.rows,
            columns: main.columns,
            entries,
            dense: main.storage == Storage::Dense,
            complex: main.parts == 2,
            all_ones,
            stored_vectors: file.vectors.as_ref().map_or(0, |vectors| vectors.columns),
            stored_vector_fault,
            comments: title,
            warnings,
            left_out: left_out.into_iter().flatten().collect(),
            unread: Some("its heading".into()),
            ..Header::default()
        };
        Ok((header, file))
    }

    /// The entries of all elements. Checks that their sizes fit the count of values.
    fn measure_elements(&mut self, count: usize, values: usize, rectangular: bool) -> Result<usize> {
        let mut pointers = Pointers::new(&self.contents, &self.main, self.start)?;
        let mut entries = 0usize;
        for _ in 0..count {
            let height = pointers.next_len()?;
            let width = if rectangular { pointers.next_len()? } else { height };
            entries = entries.saturating_add(height.saturating_mul(width));
        }
        let diagonals = self.main.indices;
        let is_skew = self.main.symmetry == Symmetry::Skew;
        self.strict_triangles = is_skew && (self.main.parts == 0 || values == (entries - diagonals) / 2);
        let needed = match self.main.symmetry {
            Symmetry::General => entries,
            _ if self.strict_triangles => (entries - diagonals) / 2,
            _ => (entries - diagonals) / 2 + diagonals,
        };
        ensure!(
            self.main.parts == 0 || values == needed,
            "the elements need {needed} values, but the heading promises {values}"
        );
        Ok(entries)
    }

    /// Each element is dense, column by column; with a symmetry, from its diagonal down.
    fn feed_elements(&self, count: usize, rectangular: bool, feed: &mut Feed) -> Result<Place> {
        let main = &self.main;
        let (mut pointers, mut indices, mut values) = main.sections(&self.contents, self.start)?;
        let mut rows = Vec::new();
        let mut own_columns = Vec::new();
        for _ in 0..count {
            indices.indices(pointers.next_len()?, main.rows, &mut rows)?;
            if rectangular {
                indices.indices(pointers.next_len()?, main.columns, &mut own_columns)?;
            }
            for (j, &column) in if rectangular { &own_columns } else { &rows }.iter().enumerate() {
                let first = if main.symmetry == Symmetry::General { 0 } else { j + usize::from(self.strict_triangles) };
                for (i, &row) in rows.iter().enumerate().skip(first) {
                    let entry = values.entry(row, column)?;
                    // A collapsed element has a variable twice, so its own diagonal tells what has a mirror image.
                    match main.symmetry.mirror(Entry { row: i, column: j, ..entry }) {
                        Some(mirror) => {
                            feed.push(entry)?;
                            feed.push(Entry { row: column, column: row, ..mirror })?;
                        }
                        None => main.push(entry, feed)?,
                    }
                }
            }
        }
        values.section.end()
    }

    pub fn feed(&mut self, feed: &mut Feed) -> Result<()> {
        self.end = match self.main.storage {
            Storage::Columns => self.main.feed_columns(&self.contents, self.start, feed)?,
            Storage::Elements { count, rectangular, .. } => self.feed_elements(count, rectangular, feed)?,
            _ => self.main.feed_dense(&self.contents, self.start, feed)?,
        };
        Ok(())
    }

    /// Follows [`feed`](Self::feed), which finds where the vectors start.
    pub fn feed_vectors(&self, feed: &mut Feed) -> Result<()> {
        let Some(vectors) = &self.vectors else { return Ok(()) };
        match vectors.storage {
            Storage::Dense => vectors.feed_dense(&self.contents, self.end, feed).map(drop),
            Storage::Columns => vectors.feed_columns(&self.contents, self.end, feed).map(drop),
            _ => {
                let variables = self.main.index_section(&self.contents, self.start)?.cards.place;
                let mut values = Values::new(&self.contents, vectors, self.end);
                for column in (0..vectors.columns).take_while(|_| vectors.indices > 0) {
                    let mut indices = self.main.indices_at(&self.contents, variables);
                    for _ in 0..vectors.indices {
                        feed.push(values.entry(indices.index(vectors.rows)?, column)?)?;
                    }
                }
                Ok(())
            }
        }
    }
}
