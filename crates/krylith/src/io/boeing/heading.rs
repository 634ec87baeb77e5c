//! The lines before the pointers.

use super::cards::{Cards, Place, words};
use super::fortran::{Format, whole_number};
use crate::base::error::{Result, invalid};
use crate::io::naming::printable;
use crate::io::source::Contents;
use crate::io::symmetry::Symmetry;
use crate::io::text::{BYTE_ORDER_MARK, quoted};

/// Those of Rutherford-Boeing's supplementary files that hold vectors.
const KINDS_OF_VECTORS: [&[u8]; 11] =
    [b"rhs", b"sln", b"est", b"evl", b"svl", b"evc", b"svc", b"sbv", b"geo", b"avl", b"ord"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Storage {
    /// Values alone, column by column.
    Dense,
    /// A pointer for each column, and a row for each value.
    Columns,
    /// A pointer for each element, its variables, and its dense matrix. A rectangular one has two of the first two.
    Elements { count: usize, values: usize, rectangular: bool },
    /// For each column, a value for each of the matrix's variable indices.
    ElementVectors,
}

/// A matrix, or a set of vectors.
#[derive(Clone)]
pub(super) struct Block {
    pub storage: Storage,
    pub symmetry: Symmetry,
    /// The numbers in a value: none for a pattern, two if it is complex.
    pub parts: usize,
    pub rows: usize,
    pub columns: usize,
    pub indices: usize,
    pub pointer_format: Format,
    pub index_format: Format,
    pub value_format: Format,
}

pub(super) struct Heading {
    pub title: String,
    pub main: Block,
    /// A Harwell-Boeing file's right-hand sides, or why they cannot be read.
    pub vectors: Option<Result<Block>>,
    /// Whether guesses or solutions follow them.
    pub has_solutions: bool,
    /// Whether the type says that the values are in another file.
    pub lacks_values: bool,
    /// The lines that are said to follow.
    pub lines: Option<usize>,
    pub end: Place,
}

fn numbers(text: &[u8]) -> Option<Vec<usize>> {
    words(text).map(whole_number).collect()
}

/// The counts of lines: in all, and in each section.
fn line_counts(line: &[u8]) -> Option<Vec<usize>> {
    numbers(line).filter(|counts| (3..=5).contains(&counts.len()))
}

/// A matrix's type, and its sizes.
fn type_and_sizes(line: &[u8]) -> Option<([u8; 3], &[u8])> {
    let (code, sizes) = line.trim_ascii_start().split_first_chunk::<3>()?;
    let is_integer = |word: &&[u8]| whole_number(word.strip_prefix(b"-").unwrap_or(word)).is_some();
    let is_type = code.iter().all(u8::is_ascii_alphabetic) && words(sizes).take(3).filter(is_integer).count() == 3;
    is_type.then_some((code.map(|letter| letter.to_ascii_uppercase()), sizes))
}

/// The second line of a supplementary file: what it holds, how that is stored, a name, the values' type, and 3 sizes.
/// Dense vectors may lack the last, which counts their values.
fn supplement(line: &[u8]) -> Option<(Storage, u8, Vec<usize>)> {
    let line = line.to_ascii_lowercase();
    let (code, rest) = line.split_first_chunk::<5>()?;
    let storage = match code[4] {
        _ if !KINDS_OF_VECTORS.contains(&&code[..3]) => return None,
        b'd' | b' ' => Storage::Dense,
        b's' => Storage::Columns,
        b'e' => Storage::ElementVectors,
        _ => return None,
    };
    let mut sizes: Vec<_> = words(rest).rev().map_while(whole_number).collect();
    let &[field] = words(rest).rev().nth(sizes.len())? else { return None };
    sizes.reverse();
    if sizes.len() == 2 && storage == Storage::Dense {
        sizes.push(0);
    }
    (sizes.len() == 3).then_some(())?;
    Some((storage, field.to_ascii_uppercase(), sizes))
}

fn has_formats(line: &[u8]) -> bool {
    line.trim_ascii_start().starts_with(b"(")
}

pub(in crate::io) fn starts(start: &[u8]) -> bool {
    let lines: Vec<_> = start.split(|&byte| byte == b'\n').filter(|line| !line.trim_ascii().is_empty()).collect();
    let is_supplement = |pair: &[&[u8]]| has_formats(pair[1]) && supplement(pair[0]).is_some();
    let is_matrix = |run: &[&[u8]]| has_formats(run[2]) && line_counts(run[0]).and(type_and_sizes(run[1])).is_some();
    lines.windows(3).any(is_matrix) || lines.windows(2).any(is_supplement)
}

fn parts(field: u8) -> Option<usize> {
    match field {
        b'P' | b'Q' => Some(0),
        b'R' | b'I' => Some(1),
        b'C' => Some(2),
        _ => None,
    }
}

fn next_line(cards: &mut Cards) -> Result<()> {
    if cards.advance()? { Ok(()) } else { Err(cards.fault("the file ends within its heading: it is truncated")) }
}

/// Reads on to the formats, of which at least so many are needed.
fn formats(cards: &mut Cards, needed: usize) -> Result<Vec<Format>> {
    next_line(cards)?;
    let formats = Format::all_on(&cards.text);
    if formats.len() < needed {
        let line = quoted(cards.text.trim_ascii());
        return Err(cards.fault(format_args!("{needed} formats such as `(16I5)` are needed, but the line is {line}")));
    }
    Ok(formats)
}

/// The current line has the type and the sizes. Gives the format of any right-hand sides too.
fn matrix(cards: &mut Cards, code: [u8; 3], sizes: &[usize]) -> Result<(Block, Format)> {
    let unknown = || {
        let known = "R, C, I, P or Q; then U, R, S, H or Z; then A or E";
        cards.fault(format_args!("the type {} is unknown: its letters are {known}", quoted(&code)))
    };
    let parts = parts(code[0]).ok_or_else(unknown)?;
    let symmetry = match code[1] {
        b'U' | b'R' => Symmetry::General,
        b'S' => Symmetry::Symmetric,
        b'H' => Symmetry::Hermitian,
        b'Z' => Symmetry::Skew,
        _ => return Err(unknown()),
    };
    if sizes.len() < 3 {
        return Err(cards.fault("a size is negative"));
    }
    let rows = sizes[0];
    let values = sizes.get(3).copied().unwrap_or(0);
    let (storage, columns) = match code[2] {
        b'A' => (Storage::Columns, sizes[1]),
        b'E' => (Storage::Elements { count: sizes[1], values, rectangular: code[1] == b'R' }, rows),
        _ => return Err(unknown()),
    };
    if symmetry != Symmetry::General && rows != columns {
        return Err(
            cards.fault(format_args!("the type has a symmetry, but {rows} rows and {columns} columns are not square"))
        );
    }
    let formats = formats(cards, if parts == 0 { 2 } else { 3 })?;
    let block = Block {
        storage,
        symmetry,
        parts,
        rows,
        columns,
        indices: sizes[2],
        pointer_format: formats[0].clone(),
        index_format: formats[1].clone(),
        value_format: formats.get(2).cloned().unwrap_or_default(),
    };
    Ok((block, formats.into_iter().skip(2).last().unwrap_or_default()))
}

/// The current line is the fifth of a Harwell-Boeing file.
fn right_hand_sides(cards: &Cards, matrix: &Block, value_format: Format) -> Result<Block> {
    let line = cards.text.trim_ascii();
    let unknown = || cards.fault(format_args!("{} is not F or M, and the number of right-hand sides", quoted(line)));
    let letters = line.iter().take_while(|byte| !byte.is_ascii_digit()).count();
    let sizes: Vec<_> = words(&line[letters..]).map_while(whole_number).collect();
    let &columns = sizes.first().ok_or_else(unknown)?;
    let (storage, indices) = match (line[0].to_ascii_uppercase(), matrix.storage) {
        (b'F', _) => (Storage::Dense, 0),
        (b'M', Storage::Columns) => (Storage::Columns, *sizes.get(1).ok_or_else(unknown)?),
        (b'M', _) => (Storage::ElementVectors, matrix.indices),
        _ if columns == 0 => (Storage::Dense, 0),
        _ => return Err(unknown()),
    };
    let parts = matrix.parts.max(1);
    Ok(Block { storage, symmetry: Symmetry::General, parts, columns, indices, value_format, ..matrix.clone() })
}

/// The current line is the second of a supplementary file.
fn supplementary(cards: &mut Cards, storage: Storage, field: u8, sizes: &[usize]) -> Result<Block> {
    if storage == Storage::ElementVectors {
        return Err(cards.fault("the vectors are given by element, which needs their matrix: assemble them first"));
    }
    let parts = parts(field).filter(|&parts| parts > 0 || storage == Storage::Columns);
    let parts = parts
        .ok_or_else(|| cards.fault(format_args!("the values' type {} is none of R, C and I", quoted(&[field]))))?;
    let needed = if storage == Storage::Dense { 1 } else { 2 + parts.min(1) };
    let formats = formats(cards, needed)?;
    Ok(Block {
        storage,
        symmetry: Symmetry::General,
        parts,
        rows: sizes[0],
        columns: sizes[1],
        indices: sizes[2],
        pointer_format: formats[0].clone(),
        index_format: formats.get(1).cloned().unwrap_or_default(),
        value_format: formats[needed - 1].clone(),
    })
}

impl Heading {
    pub fn read(contents: &Contents) -> Result<Self> {
        /// More than fit in the bytes that tell the format.
        const MOST_TITLE_LINES: usize = 1024;
        let mut cards = Cards::new(contents, Place::default());
        let mut title = None;
        let mut counts = None;
        for _ in 0..MOST_TITLE_LINES {
            next_line(&mut cards)?;
            if let Some((counts, (code, sizes))) = counts.as_ref().zip(type_and_sizes(&cards.text)) {
                let sizes: Vec<_> = words(sizes).map_while(whole_number).collect();
                return Self::of_matrix(cards, title.unwrap_or_default(), Vec::as_slice(counts), code, &sizes);
            }
            if let Some((storage, field, sizes)) = supplement(&cards.text) {
                let main = supplementary(&mut cards, storage, field, &sizes)?;
                let title = title.unwrap_or_default();
                return Ok(Heading {
                    title,
                    main,
                    vectors: None,
                    has_solutions: false,
                    lacks_values: false,
                    lines: None,
                    end: cards.place,
                });
            }
            counts = line_counts(&cards.text);
            if counts.is_none() && title.is_none() {
                title = Some(printable(cards.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&cards.text).trim_ascii()));
            }
        }
        Err(invalid!("the heading has no line with a type and sizes"))
    }

    fn of_matrix(mut cards: Cards, title: String, counts: &[usize], code: [u8; 3], sizes: &[usize]) -> Result<Self> {
        let (main, vector_format) = matrix(&mut cards, code, sizes)?;
        let mut end = cards.place;
        let mut vectors = None;
        let mut has_solutions = false;
        // Some files have this line although they count no lines for it, so its letter tells.
        if cards.advance()? && cards.text.trim_ascii_start()[0].is_ascii_alphabetic() {
            vectors = Some(right_hand_sides(&cards, &main, vector_format));
            has_solutions = cards.text.trim_ascii_start().iter().take(3).any(|letter| b"GXgx".contains(letter));
            end = cards.place;
        }
        vectors.take_if(|vectors| vectors.as_ref().is_ok_and(|vectors| vectors.columns == 0));
        has_solutions &= vectors.is_some();
        Ok(Heading { title, main, vectors, has_solutions, lacks_values: code[0] == b'Q', lines: Some(counts[0]), end })
    }
}
