//! The grid of a built-in problem, and a random material on it.

use crate::base::random::{hash, uniform};

/// The material is drawn at every so many points, and interpolated between them.
const GRAIN: usize = 6;

pub(super) type Point = [usize; 3];

/// A square of points or a stack of them, numbered with the first direction fastest.
#[derive(Clone, Copy)]
pub(super) struct Lattice {
    pub side: usize,
    /// The points in the third direction.
    pub height: usize,
    pub dimensions: usize,
}

impl Lattice {
    pub fn nodes(&self) -> usize {
        self.side * self.side * self.height
    }

    pub fn contains(&self, [x, y, z]: Point) -> bool {
        x < self.side && y < self.side && z < self.height
    }

    pub fn point(&self, node: usize) -> Point {
        [node % self.side, node / self.side % self.side, node / self.side / self.side]
    }

    pub fn node(&self, [x, y, z]: Point) -> usize {
        x + self.side * (y + self.side * z)
    }
}

/// The eight corners of the unit cube.
pub(super) fn corners() -> impl Iterator<Item = Point> + Clone {
    (0..8).map(|corner| [corner & 1, corner >> 1 & 1, corner >> 2])
}

/// A coefficient that varies smoothly at random, over a range of `contrast` around 1.
pub(super) fn material(point: Point, contrast: f64) -> f64 {
    let drawn = |corner: Point| {
        let [x, y, z] = [0, 1, 2].map(|axis| point[axis] / GRAIN + corner[axis]);
        let weights = [0, 1, 2].map(|axis| [GRAIN - point[axis] % GRAIN, point[axis] % GRAIN][corner[axis]]);
        (uniform::<f64>(hash(z as u64, y as u64), x) - 0.5) * weights.iter().product::<usize>() as f64
    };
    contrast.powf(corners().map(drawn).sum::<f64>() / GRAIN.pow(3) as f64)
}
