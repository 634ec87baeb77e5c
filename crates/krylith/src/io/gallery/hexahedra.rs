//! Trilinear finite elements on unit cubes, with several unknowns at each node.
//!
//! One more layer of elements joins the nodes with z = 0 to a clamped face below them.

use super::NodeRows;
use super::lattice::{Lattice, Point, corners, material};
use crate::io::entry::Entry;

pub(super) type Block<const N: usize> = [[f64; N]; N];

/// A corner's shape function, or its derivative along an axis.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    corner: Point,
    derivative: Option<usize>,
}

pub(super) fn value(corner: Point) -> Shape {
    Shape { corner, derivative: None }
}

pub(super) fn derivative(corner: Point, axis: usize) -> Shape {
    Shape { corner, derivative: Some(axis) }
}

/// ∫ f g over the unit cube, which is a product of integrals along the axes.
pub(super) fn integral(f: Shape, g: Shape) -> f64 {
    let along = |axis: usize| {
        let slope = |shape: Shape| [-1.0, 1.0][shape.corner[axis]];
        match (f.derivative == Some(axis), g.derivative == Some(axis)) {
            (true, true) => slope(f) * slope(g),
            (true, false) => slope(f) / 2.0,
            (false, true) => slope(g) / 2.0,
            (false, false) => [1.0, 2.0][usize::from(f.corner[axis] == g.corner[axis])] / 6.0,
        }
    };
    (0..3).map(along).product()
}

pub(super) struct Element<const N: usize, F> {
    /// The block of its symmetric matrix between two corners.
    pub block: F,
    /// The unknowns that are not zero on the clamped face. They are constant across the layer next to it.
    pub is_unconstrained: [bool; N],
    /// The range of a random factor for each element.
    pub contrast: f64,
}

impl<const N: usize, F: Fn(Point, Point) -> Block<N>> Element<N, F> {
    /// The block between two upper corners of the lowest layer.
    fn lowest_block(&self, a: Point, b: Point) -> Block<N> {
        let below = |[x, y, _]: Point| [x, y, 0];
        let upper = (self.block)(a, b);
        let row_below = (self.block)(below(a), b);
        let column_below = (self.block)(a, below(b));
        let lower = (self.block)(below(a), below(b));
        let share = |unknown: usize| f64::from(self.is_unconstrained[unknown]);
        let entry = |i: usize, j: usize| {
            let across = share(i) * row_below[i][j] + share(j) * column_below[i][j];
            upper[i][j] + share(i) * share(j) * lower[i][j] + across
        };
        std::array::from_fn(|i| std::array::from_fn(|j| entry(i, j)))
    }

    pub fn rows(&self, lattice: Lattice) -> NodeRows {
        let regular = element_matrix(&self.block);
        let lowest = element_matrix(|a, b| self.lowest_block(a, b));
        let contrast = self.contrast;
        // A single node in a direction still gets an element there.
        let last = lattice.side.max(2) - 1;
        Box::new(move |node, out| {
            let point = lattice.point(node);
            let mut blocks = [[[0.0; N]; N]; 27];
            // An element is named by its highest corner. Both ends of a coupling add elements in the
            // same order, so the matrix is exactly symmetric.
            for (step, own) in corners().zip((0..8).rev()) {
                let top = [0, 1, 2].map(|axis| point[axis] + step[axis]);
                if !((1..=last).contains(&top[0]) && (1..=last).contains(&top[1]) && top[2] < lattice.height) {
                    continue;
                }
                let factor = material(top, contrast);
                let matrix = if top[2] == 0 { &lowest } else { &regular };
                for (corner, block) in corners().zip(&matrix[own]) {
                    let [x, y, z] = [0, 1, 2].map(|axis| step[axis] + corner[axis]);
                    let sums = blocks[x + 3 * y + 9 * z].as_flattened_mut();
                    sums.iter_mut().zip(block.as_flattened()).for_each(|(sum, value)| *sum += factor * value);
                }
            }
            let neighbours: [Option<usize>; 27] = std::array::from_fn(|at| {
                let step = [at % 3, at / 3 % 3, at / 9];
                let beside = [0, 1, 2].map(|axis| (point[axis] + step[axis]).wrapping_sub(1));
                lattice.contains(beside).then(|| lattice.node(beside))
            });
            for i in 0..N {
                for (neighbour, block) in neighbours.iter().zip(&blocks) {
                    let Some(other) = neighbour else { continue };
                    out.extend((0..N).map(|j| Entry {
                        row: N * node + i,
                        column: N * other + j,
                        re: block[i][j],
                        im: 0.0,
                    }));
                }
            }
        })
    }
}

fn element_matrix<const N: usize>(block: impl Fn(Point, Point) -> Block<N>) -> Vec<Vec<Block<N>>> {
    corners().map(|a| corners().map(|b| block(a, b)).collect()).collect()
}
