//! Takes a few of a file's values as raw words, before their type is known.

use super::numbers::Encoded;
use super::objects::{Object, Objects};
use crate::base::error::Result;
use crate::io::read_failed;
use std::collections::HashSet;
use std::io::Read;

const OBJECTS: usize = 8;
const RUNS_PER_OBJECT: u64 = 64;
const VALUES_PER_RUN: u64 = 16;
/// Enough to get past the boundary of most grids.
const ROWS_SEARCHED: usize = 1 << 17;
const LONGEST_ROW: u64 = 1024;

pub(super) struct Sample {
    /// The distinct nonzero words in runs of values from all over the file.
    pub words: Vec<u128>,
    /// A long row of a sparse matrix, or nothing if no row has two entries.
    pub row: Vec<u128>,
}

impl Sample {
    pub fn of(file: &Encoded, objects: &Objects) -> Result<Self> {
        let words = distinct_words(file, objects, file.scalar.bytes())?;
        let row = objects.matrix.map_or(Ok(Vec::new()), |matrix| longest_row(file, &matrix))?;
        Ok(Sample { words, row })
    }

    /// Takes the values two at a time.
    pub fn of_pairs(file: &Encoded, objects: &Objects) -> Result<Self> {
        Ok(Sample { words: distinct_words(file, objects, 2 * file.scalar.bytes())?, row: Vec::new() })
    }
}

fn words_at(file: &Encoded, at: u64, count: u64, bytes: u64) -> Result<Vec<u128>> {
    let mut run = vec![0; (count * bytes) as usize];
    file.contents.reader(at).read_exact(&mut run).map_err(read_failed)?;
    let word = |bytes: &[u8]| bytes.iter().fold(0, |word, &byte| (word << 8) | u128::from(byte));
    Ok(run.chunks(bytes as usize).map(word).collect())
}

fn distinct_words(file: &Encoded, objects: &Objects, bytes: u64) -> Result<Vec<u128>> {
    let mut words = Vec::new();
    for object in objects.all().take(OBJECTS) {
        let count = (object.end - object.values) / bytes;
        for first in (0..count).step_by(count.div_ceil(RUNS_PER_OBJECT).max(VALUES_PER_RUN) as usize) {
            words.extend(words_at(file, object.values + first * bytes, VALUES_PER_RUN.min(count - first), bytes)?);
        }
    }
    let mut seen = HashSet::from([0]);
    words.retain(|&word| seen.insert(word));
    Ok(words)
}

/// Faults in the lengths are left to the reading proper.
fn longest_row(file: &Encoded, matrix: &Object) -> Result<Vec<u128>> {
    let Some(entries) = matrix.entries else { return Ok(Vec::new()) };
    let mut lengths = file.many(matrix.arrays);
    let mut start = 0;
    let mut longest = 0..0;
    for _ in 0..matrix.rows.min(ROWS_SEARCHED) {
        let len = lengths.integer()? as u64;
        if len > entries as u64 - start {
            break;
        }
        if (2..=LONGEST_ROW).contains(&len) && len > longest.end - longest.start {
            longest = start..start + len;
        }
        start += len;
    }
    let bytes = file.scalar.bytes();
    words_at(file, matrix.values + longest.start * bytes, longest.end - longest.start, bytes)
}
