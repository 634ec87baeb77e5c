//! Vectors and matrices that reach every branch of the kernels.

use super::trial::{Number, Trial};
use krylith::{Context, Matrix, Result, Vector};
use std::hash::{DefaultHasher, Hash, Hasher};

fn scrambled(key: (usize, usize)) -> usize {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    hasher.finish() as usize
}

/// With parts between 1/2 and 1, times `size`.
fn entry<T: Number>(key: (usize, usize), size: f64) -> T {
    let [re, im] = [0, 32].map(|shift| size * (0.5 + (scrambled(key) >> shift & 0xffff) as f64 / 131_071.0));
    T::new(re, im)
}

impl<T: Number> Trial<T> {
    pub fn sample(&self, len: usize, seed: usize) -> Result<Vector<T>> {
        self.vector_of(len, |at| entry((seed, at), 1.0))
    }
}

/// CSR whose rows may be unsorted and repeat columns.
pub struct Sample<T> {
    pub width: usize,
    pub starts: Vec<u64>,
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

impl<T: Number> Sample<T> {
    fn new(rows: usize, width: usize, row: impl Fn(usize) -> Vec<(usize, T)>) -> Self {
        let mut sample = Sample { width, starts: vec![0], columns: Vec::new(), values: Vec::new() };
        for entries in (0..rows).map(row) {
            sample.columns.extend(entries.iter().map(|entry| entry.0 as u32));
            sample.values.extend(entries.iter().map(|entry| entry.1));
            sample.starts.push(sample.columns.len() as u64);
        }
        sample
    }

    /// Square, with these columns beside a diagonal that dominates them.
    fn dominant(rows: usize, columns: impl Fn(usize) -> Vec<usize>) -> Self {
        Self::new(rows, rows, |row| {
            let columns = columns(row);
            let others = columns.iter().map(|&column| (column, entry((row, column), -0.5 / columns.len() as f64)));
            others.chain([(row, entry((row, row), 4.0))]).collect()
        })
    }

    /// A Hermitian, positive definite five-point stencil, real in one direction.
    pub fn stencil(rows: usize) -> Self {
        let side = rows.isqrt();
        Self::new(rows, rows, |row| {
            let mut entries = vec![(row, T::new(4.2, 0.0))];
            for (step, turn) in [(1, 0.1), (side, 0.0)] {
                let link = |low: usize, sign: f64| T::new(entry((low, step), -1.0), sign * turn);
                let is_inner = |low: &usize| low + step < rows && (step > 1 || !(low + 1).is_multiple_of(side));
                entries.extend(row.checked_sub(step).filter(is_inner).map(|low| (low, link(low, -1.0))));
                entries.extend(is_inner(&row).then(|| (row + step, link(row, 1.0))));
            }
            entries
        })
    }

    /// Scattered dense blocks of three rows.
    pub fn blocked(rows: usize) -> Self {
        let nodes = |row: usize| (0..3).map(move |k| scrambled((row / 3, k)) % (rows / 3)).chain([row / 3]);
        Self::dominant(rows / 3 * 3, |row| nodes(row).flat_map(|node| 3 * node..3 * node + 3).collect())
    }

    /// Most rows are short, some long, and one very long.
    pub fn uneven(rows: usize) -> Self {
        let len = |row: usize| {
            if row == rows / 2 {
                2500
            } else if row % 97 == 5 {
                200
            } else {
                row % 11
            }
        };
        Self::dominant(rows, |row| (0..len(row)).map(|k| scrambled((row, k)) % rows).collect())
    }

    /// Too wide for 16-bit columns, with empty rows, and with two long ones in one slice. One is so long that its
    /// pieces grow.
    pub fn wide(rows: usize) -> Self {
        let spaced = |len: usize| (0..len).map(|k| (2 * k, entry((len, k), 1.0 / len as f64))).collect();
        Self::new(rows, 80_000, |row| match row {
            40 => spaced(33_000),
            42 => spaced(1100),
            _ => (0..row % 4).map(|k| (scrambled((row, k)) % 80_000, entry((row, k), 1.0))).collect(),
        })
    }

    /// Diagonal blocks that need pivoting, and an entry beside them in each row.
    pub fn pivoting(sizes: &[usize]) -> Self {
        let firsts = sizes.iter().scan(0, |end, size| Some((std::mem::replace(end, *end + size), *size)));
        let blocks: Vec<_> = firsts.flat_map(|block| std::iter::repeat_n(block, block.1)).collect();
        Self::new(blocks.len(), blocks.len(), |row| {
            let (first, size) = blocks[row];
            let weight = |k: usize| if k == (row - first + 1) % size { 3.0 * size as f64 } else { 1.0 };
            let columns = (0..=size).filter(|&k| size == 1 || first + k != row);
            columns.map(|k| ((first + k) % blocks.len(), entry((row, k), weight(k)))).collect()
        })
    }

    pub fn clear_row(&mut self, row: usize) {
        self.values[self.starts[row] as usize..self.starts[row + 1] as usize].fill(T::new(0.0, 0.0));
    }

    pub fn scale_diagonal(&mut self, factor: f64) {
        for (row, ends) in self.starts.windows(2).enumerate() {
            for at in (ends[0] as usize..ends[1] as usize).filter(|&at| self.columns[at] as usize == row) {
                self.values[at] *= T::new(factor, 0.0);
            }
        }
    }

    pub fn other_values(&self) -> Vec<T> {
        self.values.iter().enumerate().map(|(at, &value)| value * T::new(entry((at, 0), 1.0), 0.0)).collect()
    }

    pub fn matrix(&self, context: &Context) -> Result<Matrix<T>> {
        Matrix::from_csr(context, self.width, &self.starts, &self.columns, &self.values)
    }
}
