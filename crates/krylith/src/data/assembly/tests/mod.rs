//! Both forms of assembly, against entries that are summed one by one in a map.

mod calls;
mod elements;

use crate::base::random::hash;
use crate::testing::{bits, values};
use crate::{ErrorKind, Matrix, Result, Scalar};
use std::collections::BTreeMap;

type Entries<T> = BTreeMap<(usize, usize), T>;

#[track_caller]
fn assert_invalid<R: std::fmt::Debug>(outcome: Result<R>, words: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidInput);
    assert!(error.to_string().contains(words), "`{error}` lacks `{words}`");
}

/// Asserts that this rank's rows have the expected pattern and bits.
#[track_caller]
fn assert_entries<T: Scalar>(a: &Matrix<T>, expected: &Entries<T>) {
    for row in a.layout().owned() {
        let (columns, found): (Vec<usize>, Vec<T>) = a.row(row).unwrap().unzip();
        let entries = expected.range((row, 0)..(row + 1, 0)).map(|(&(_, column), &value)| (column, value));
        let (expected_columns, expected): (Vec<usize>, Vec<T>) = entries.unzip();
        assert_eq!(columns, expected_columns, "row {row}");
        assert!(bits(&found) == bits(&expected), "row {row} is {found:?}, not {expected:?}");
    }
}

/// Elements by their nodes, of which a negative one is fixed.
struct Mesh {
    nodes: usize,
    block_size: usize,
    elements: Vec<Vec<i64>>,
}

impl Mesh {
    /// Seeded elements of up to `most` nearby nodes, in no order. Some are empty, repeat a node or have a fixed one.
    fn random(nodes: usize, block_size: usize, count: usize, most: usize) -> Self {
        let element = |element: usize| {
            let draw = |k: usize| hash(element as u64, k as u64) as usize;
            let node = |k: usize| match draw(k + 100) % 16 {
                0 => -1,
                _ => ((draw(0) % nodes + draw(k + 2) % (2 * most)) % nodes) as i64,
            };
            (0..draw(1) % (most + 1)).map(node).collect()
        };
        Mesh { nodes, block_size, elements: (0..count).map(element).collect() }
    }

    /// A strip of triangles, each twice, that all share two nodes with very long rows.
    fn with_hubs(nodes: usize, block_size: usize) -> Self {
        let last = nodes as i64 - 1;
        let elements = (0..2 * nodes as i64).map(|k| vec![k * 7 % last, last, (k * 7 + 1) % last, last / 2]);
        Mesh { nodes, block_size, elements: elements.collect() }
    }

    fn len(&self) -> usize {
        self.nodes * self.block_size
    }

    fn unknowns(&self, element: usize) -> Vec<i64> {
        let size = self.block_size as i64;
        self.elements[element].iter().flat_map(|node| node * size..(node + 1) * size).collect()
    }

    fn matrix<T: Scalar>(&self, element: usize, seed: u64) -> Vec<T> {
        values((self.elements[element].len() * self.block_size).pow(2), hash(seed, element as u64))
    }

    fn load<T: Scalar>(&self, element: usize) -> Vec<T> {
        values(self.elements[element].len() * self.block_size, element as u64)
    }

    fn sum<T: Scalar>(&self, elements: impl Iterator<Item = usize>, seed: u64) -> Entries<T> {
        let mut sums = Entries::new();
        for element in elements {
            let unknowns = self.unknowns(element);
            let places = unknowns.iter().flat_map(|&row| unknowns.iter().map(move |&column| (row, column)));
            for ((row, column), value) in places.zip(self.matrix::<T>(element, seed)) {
                if row >= 0 && column >= 0 {
                    *sums.entry((row as usize, column as usize)).or_insert(T::ZERO) += value;
                }
            }
        }
        sums
    }

    fn sum_loads<T: Scalar>(&self) -> Vec<T> {
        let mut sums = vec![T::ZERO; self.len()];
        for element in 0..self.elements.len() {
            for (row, value) in self.unknowns(element).into_iter().zip(self.load::<T>(element)) {
                if row >= 0 {
                    sums[row as usize] += value;
                }
            }
        }
        sums
    }
}

/// Small and wide elements, the block sizes with and without loops of their own, and long rows.
fn meshes() -> [Mesh; 7] {
    [
        Mesh::random(1100, 1, 900, 6),
        Mesh::random(120, 1, 30, 40),
        Mesh::random(50, 2, 60, 4),
        Mesh::random(40, 3, 40, 10),
        Mesh::random(20, 4, 20, 3),
        Mesh::with_hubs(300, 1),
        Mesh::with_hubs(270, 2),
    ]
}
