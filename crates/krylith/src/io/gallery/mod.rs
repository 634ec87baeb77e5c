//! Built-in problems. A row depends on its index alone, so any threads and ranks make the same matrix.

mod elasticity;
mod finite_volume;
mod hexahedra;
mod kinds;
mod lattice;

use super::entry::Entry;
use super::sink::{MatrixSink, Sink, VectorSink};
use super::{limits, share_rows};
use crate::backend::cpu::memory;
use crate::backend::cpu::team::pieces;
use crate::base::error::{Error, Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::vector::Vector;
use kinds::{KINDS, Kind, Parameter};
use lattice::Lattice;

const ENTRIES_PER_PIECE: usize = 1 << 14;

/// Appends the rows of a node, each by rising column.
type NodeRows = Box<dyn Fn(usize, &mut Vec<Entry>) + Sync>;

/// A built-in problem on a regular grid, parsed from `NAME:SIDE` or `NAME:SIDE:PARAMETER`.
///
/// | Name | Matrix | Parameter (default) |
/// |---|---|---|
/// | `poisson2d`, `poisson3d` | the 5- or 7-point Laplacian | |
/// | `diffusion` | a coefficient that varies smoothly at random | its contrast (1e4) |
/// | `anisotropic` | two weakly coupled directions | their strength (0.01) |
/// | `convection` | upwinded swirling flow; not symmetric | the cell Péclet number (2) |
/// | `coupled` | four reacting species, in dense blocks; not symmetric | the reaction rate (10) |
/// | `elasticity` | a cube clamped on one face, in 3 × 3 blocks | the Poisson ratio (0.3) |
/// | `mixed_elasticity` | a beam 8 times as long as its side, clamped at one end; each node has 3 displacements and a pressure | the Poisson ratio (0.4999) |
/// | `poroelasticity` | Biot's equations on a clamped cube; each node has 3 displacements, the total pressure and the fluid's | the permeability times the time step (1) |
///
/// ```
/// use krylith::{Context, Problem};
///
/// let a = "poisson3d:10".parse::<Problem>()?.matrix::<f64>(&Context::default())?;
/// assert_eq!((a.shape(), a.entry_count()), ((1000, 1000), 6400));
/// # Ok::<(), krylith::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Problem {
    kind: &'static Kind,
    lattice: Lattice,
    parameter: f64,
    block_size: usize,
}

impl Problem {
    /// The names of the problems.
    pub fn names() -> impl Iterator<Item = &'static str> {
        KINDS.iter().map(|kind| kind.name)
    }

    /// Gives the matrix this [block size](Matrix::with_block_size) instead of the problem's own.
    #[must_use]
    pub fn with_block_size(self, size: usize) -> Self {
        Problem { block_size: size, ..self }
    }

    /// The number of rows and columns.
    pub fn rows(&self) -> usize {
        self.lattice.nodes() * self.kind.unknowns_per_node()
    }

    /// The matrix, of which each rank makes only its own rows. Collective.
    pub fn matrix<T: Scalar>(&self, context: &Context) -> Result<Matrix<T>> {
        let matrix = || {
            let layout = share_rows(context.communicator(), self.rows(), Some(self.block_size))?;
            let entries = self.rows() * self.kind.unknowns_per_node() * self.kind.stencil;
            let mut sink = MatrixSink::new(context, [layout.clone(), layout.clone()], entries, false)?;
            self.generate(context, &layout, (self.kind.rows)(self.lattice, self.parameter), &mut sink)?;
            sink.finish(context)?.with_block_size(self.block_size)
        };
        matrix().map_err(|fault: Error| fault.within(self))
    }

    /// Where each unknown lies, in units of the grid's spacing: a vector for each dimension, in
    /// the layout of the matrix. Collective.
    pub fn coordinates<T: Scalar>(&self, context: &Context, layout: &Layout) -> Result<Vec<Vector<T>>> {
        self.check_rows(layout)?;
        let lattice = self.lattice;
        let dimensions = lattice.dimensions;
        let block_size = self.kind.unknowns_per_node();
        let positions = move |node: usize, out: &mut Vec<Entry>| {
            let point = lattice.point(node);
            for row in node * block_size..(node + 1) * block_size {
                out.extend((0..dimensions).map(|column| Entry { row, column, re: point[column] as f64, im: 0.0 }));
            }
        };
        let mut sink = VectorSink::new(context, layout, dimensions)?;
        self.generate(context, layout, Box::new(positions), &mut sink)?;
        sink.finish(context)
    }

    /// Whether its unknowns include displacements, in blocks of whole nodes, so that multigrid gains from
    /// its [coordinates](Self::coordinates).
    pub fn needs_coordinates(&self) -> bool {
        self.kind.is_solid && self.block_size == self.kind.unknowns_per_node()
    }

    /// The number of its fields.
    pub fn field_count(&self) -> usize {
        self.kind.labels.last().map_or(0, |&last| last as usize + 1)
    }

    /// The [field](crate::SolverBuilder::fields) of each of this rank's unknowns in the layout of the matrix.
    /// Displacements have the label 0, and pressures the next ones. Collective.
    pub fn fields(&self, context: &Context, layout: &Layout) -> Result<Vec<u32>> {
        self.check_rows(layout)?;
        let labels = self.kind.labels;
        context.communicator().agree(memory::collected(layout.owned().map(|row| labels[row % labels.len()])))
    }

    fn check_rows(&self, layout: &Layout) -> Result<()> {
        ensure!(layout.global_len() == self.rows(), "{self} has {} rows, not {}", self.rows(), layout.global_len());
        Ok(())
    }

    fn generate(&self, context: &Context, layout: &Layout, node_rows: NodeRows, sink: &mut dyn Sink) -> Result<()> {
        let owned = layout.owned();
        let size = self.kind.unknowns_per_node();
        let team = context.team();
        let nodes = owned.start / size..owned.end.div_ceil(size);
        let mut parts = pieces(nodes.len(), ENTRIES_PER_PIECE / (size * size * self.kind.stencil)).peekable();
        let mut buffers = vec![Vec::new(); 4 * team.threads()];
        let mut outcome = Ok(());
        while parts.peek().is_some() && outcome.is_ok() {
            let filled = team.map(buffers.iter_mut().zip(&mut parts), |(entries, part)| {
                entries.clear();
                part.for_each(|node| node_rows(nodes.start + node, entries));
                // The layout may cut through a node.
                let before = |row| entries.partition_point(|entry: &Entry| entry.row < row);
                &entries[before(owned.start)..before(owned.end)]
            });
            outcome = filled.into_iter().try_for_each(|entries| sink.take(entries));
        }
        context.communicator().agree(outcome)
    }
}

impl std::str::FromStr for Problem {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.splitn(3, ':');
        let name = words.next().unwrap_or_default();
        let names = || Problem::names().collect::<Vec<_>>().join(", ");
        let kind = KINDS.iter().find(|kind| kind.name == name);
        let kind = kind.ok_or_else(|| invalid!("`{name}` is not a built-in problem: choose from {}", names()))?;
        let side = words.next().and_then(|side| side.parse().ok()).filter(|&side: &usize| side > 0);
        let side = side
            .ok_or_else(|| invalid!("`{text}` needs the grid's side as a whole number from 1, as in `{name}:100`"))?;
        if side.checked_pow(kind.dimensions as u32).is_none_or(|nodes| nodes > limits::NODES / kind.slenderness) {
            return Err(limits::past_limit(format!("`{text}` is past the limit of 2^48 grid points")));
        }
        let parameter = match (words.next(), &kind.parameter) {
            (None, parameter) => parameter.as_ref().map_or(0.0, |parameter| parameter.default),
            (Some(_), None) => return Err(invalid!("`{name}` takes only the grid's side, as in `{name}:100`")),
            (Some(word), Some(Parameter { meaning, range, .. })) => {
                let refusal =
                    || invalid!("the {meaning} in `{text}` must be from {:e} to {:e}", range.start(), range.end());
                word.parse().ok().filter(|value| range.contains(value)).ok_or_else(refusal)?
            }
        };
        let height = if kind.dimensions == 3 { kind.slenderness * side } else { 1 };
        let lattice = Lattice { side, height, dimensions: kind.dimensions };
        Ok(Problem { kind, lattice, parameter, block_size: kind.unknowns_per_node() })
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.kind.name, self.lattice.side)?;
        match self.kind.parameter {
            Some(Parameter { default, .. }) if default != self.parameter => write!(f, ":{}", self.parameter),
            _ => Ok(()),
        }
    }
}

impl std::fmt::Debug for Problem {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Problem({self})")
    }
}
