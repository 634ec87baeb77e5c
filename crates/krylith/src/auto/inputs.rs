//! What a caller gives besides b, and its checks.

use super::options::{FactorPrecision, Options};
use super::own::Custom;
use crate::base::error::{Error, Result, ensure, invalid};
use crate::base::scalar::Scalar;
use crate::comm::collectives::digest;
use crate::comm::layout::Layout;
use crate::data::context::Context;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator};
use crate::data::vector::Vector;
use crate::methods::direct::{self, Precision, Watcher};
use crate::methods::edges::Edges;
use crate::methods::hints::{Coordinates, Hints};
use crate::methods::krylov::control::Interrupt;
use crate::methods::krylov::null_space::NullSpace;
use crate::methods::partition::Repartition;
use std::sync::Arc;

pub(super) enum Map<T: Scalar> {
    Entries(Matrix<T>),
    Free(Node<T>),
}

pub(super) struct Inputs<T: Scalar> {
    pub context: Context,
    pub layout: Layout,
    pub a: Map<T>,
    /// Reports share them.
    pub options: Arc<Options>,
    pub pc_matrix: Option<Matrix<T>>,
    pub custom: Option<Custom<T>>,
    pub null_space: Option<NullSpace<T>>,
    pub hints: Hints<T>,
    /// Until the checks join it with the coordinates.
    pub gradient: Option<Matrix<T>>,
    pub interrupt: Option<Arc<Interrupt>>,
    /// Is told the share of a factorisation that is done.
    pub progress: Option<Arc<dyn Fn(f64) + Send + Sync>>,
    /// What has led here from the caller's rows, if these are not those.
    pub repartition: Option<Arc<Repartition>>,
}

impl<T: Scalar> Map<T> {
    pub fn operator(&self) -> &dyn Operator<T> {
        match self {
            Map::Entries(matrix) => matrix,
            Map::Free(operator) => &**operator,
        }
    }
}

impl<T: Scalar> Inputs<T> {
    pub fn new(context: &Context, layout: &Layout, a: Map<T>) -> Self {
        Inputs {
            context: context.clone(),
            layout: layout.clone(),
            a,
            options: Arc::default(),
            pc_matrix: None,
            custom: None,
            null_space: None,
            hints: Hints::default(),
            gradient: None,
            interrupt: None,
            progress: None,
            repartition: None,
        }
    }

    pub fn matrix(&self) -> Option<&Matrix<T>> {
        if let Map::Entries(matrix) = &self.a { Some(matrix) } else { None }
    }

    /// The matrix that preconditioners are built from.
    pub fn source(&self) -> Option<&Matrix<T>> {
        self.pc_matrix.as_ref().or(self.matrix())
    }

    /// Replaces those that are given.
    pub fn take_matrices(&mut self, a: Option<&Matrix<T>>, pc_matrix: Option<&Matrix<T>>) {
        if let Some(a) = a {
            self.a = Map::Entries(a.clone());
        }
        self.pc_matrix = pc_matrix.cloned().or(self.pc_matrix.take());
    }

    /// An error about these rows, as one about the caller's. Collective.
    pub fn in_given_rows(&self, error: Error) -> Error {
        match &self.repartition {
            Some(repartition) => repartition.migration.error_in_given_rows(error),
            None => error,
        }
    }

    pub fn watcher(&self) -> Option<Watcher> {
        let interrupt = self.interrupt.clone();
        let progress = self.progress.clone();
        (interrupt.is_some() || progress.is_some()).then(|| -> Watcher {
            Arc::new(move |share| {
                progress.iter().for_each(|progress| progress(share));
                interrupt.as_ref().is_some_and(|interrupt| interrupt())
            })
        })
    }

    /// For the direct method, if it may take so many operations.
    pub fn direct_settings(&self, most_flops: f64) -> direct::Settings {
        let precision = match self.options.factor_precision {
            FactorPrecision::Auto => Precision::Auto,
            FactorPrecision::Single => Precision::Single,
            FactorPrecision::Double => Precision::Double,
        };
        direct::Settings {
            most_bytes: self.options.memory_budget() as f64,
            most_flops,
            precision,
            keeps_tiny_pivots: self.options.keep_tiny_pivots,
            watcher: self.watcher(),
        }
    }

    /// Declares the block size on the matrices, so that their products are stored once.
    pub fn set_block_size(&mut self, size: usize) -> Result<()> {
        let own = if let Map::Entries(matrix) = &mut self.a { Some(matrix) } else { None };
        for matrix in own.into_iter().chain(&mut self.pc_matrix).filter(|matrix| matrix.block_size() != size) {
            *matrix = matrix.clone().with_block_size(size)?;
        }
        Ok(())
    }

    pub fn check_matrix(&self, matrix: &Matrix<T>, what: &str) -> Result<()> {
        matrix.check_square()?;
        ensure!(matrix.context().device() == self.context.device(), "{what} is on another device than the solver");
        self.layout.check_same(matrix.layout(), what)
    }

    pub fn check_vector(&self, vector: &Vector<T>, what: &str) -> Result<()> {
        self.layout.check_same(vector.layout(), what)?;
        vector.check_one_column(what)
    }

    /// Checks all that was given, and settles the block size. Collective.
    pub fn check(&mut self, null_vectors: Vec<Vector<T>>) -> Result<()> {
        self.context.check(&self.layout)?;
        self.check_ranks_agree(&null_vectors)?;
        self.options.validate()?;
        ensure!(
            !self.options.project_rhs || !null_vectors.is_empty(),
            "project_rhs is set, but no null space is given"
        );
        match &self.a {
            Map::Entries(matrix) => matrix.check_square()?,
            Map::Free(operator) => {
                let mut layouts = operator.domain().into_iter().chain(operator.range());
                layouts.try_for_each(|layout| self.layout.check_same(layout, "the operator"))?;
            }
        }
        self.pc_matrix.iter().try_for_each(|matrix| self.check_matrix(matrix, "the preconditioner's matrix"))?;
        null_vectors.iter().try_for_each(|vector| self.check_vector(vector, "a null-space vector"))?;
        self.hints.near_null.iter().try_for_each(|vector| self.check_vector(vector, "a near-null vector"))?;
        self.check_lengths()?;
        self.settle_edges()?;

        let declared = self.options.block_size.or(self.source().map(Matrix::block_size).filter(|&size| size > 1));
        declared.into_iter().try_for_each(|size| self.layout.check_block_size(size))?;
        let block_size = self.settle_coordinates(declared)?;
        Arc::make_mut(&mut self.options).block_size = block_size;
        if !null_vectors.is_empty() {
            self.hints.null_space = self.null_space.insert(NullSpace::new(null_vectors)?).basis().clone();
        }
        Ok(())
    }

    fn check_ranks_agree(&self, null_vectors: &[Vector<T>]) -> Result<()> {
        let ranks = self.context.communicator();
        if ranks.size() == 1 {
            return Ok(());
        }
        let given = [
            self.interrupt.is_some(),
            self.hints.fields.is_some(),
            self.hints.block_sizes.is_some(),
            self.gradient.is_some(),
        ];
        let text = self.options.to_toml();
        ensure!(
            ranks.alike(digest(text.bytes().map(usize::from).chain(given.map(usize::from))))?,
            "the ranks have different options"
        );
        let dimension = self.hints.coordinates.as_ref().map_or(0, |coordinates| coordinates.dimension);
        ranks.agree_on_columns(Ok(null_vectors.len()), "the null space")?;
        ranks.agree_on_columns(Ok(self.hints.near_null.len()), "the near-null space")?;
        ranks.agree_on_columns(Ok(dimension), "the coordinates")
    }

    fn check_lengths(&self) -> Result<()> {
        let ranks = self.context.communicator();
        let rows = self.layout.local_len();
        if let Some(labels) = &self.hints.fields {
            let misfit = ranks.any(labels.len() != rows)?;
            let count = ranks.total(labels.len())?;
            let all_rows = self.layout.global_len();
            ensure!(
                !misfit,
                "there are {count} field labels, but each of the {all_rows} unknowns needs one, on the rank that owns it"
            );
        }
        if let Some(sizes) = &self.hints.block_sizes {
            ranks.agree(crate::methods::point_block::check_sizes(sizes, rows))?;
        }
        Ok(())
    }

    /// With a gradient, the coordinates are those of its columns.
    fn settle_edges(&mut self) -> Result<()> {
        let Some(gradient) = self.gradient.take() else { return Ok(()) };
        let vertices = self.hints.coordinates.take();
        let vertices = vertices.ok_or_else(|| invalid!("a gradient needs the coordinates of its vertices too"))?;
        self.context.communicator().agree(check_coordinates(&vertices))?;
        ensure!(
            gradient.context().device() == self.context.device(),
            "the gradient is on another device than the solver"
        );
        self.layout.check_same(gradient.layout(), "the gradient, which has a row for each unknown,")?;
        self.hints.edges = Some(Edges::new(gradient, vertices)?);
        Ok(())
    }

    /// Reduces the coordinates to one point for each node. Gives the block size, which they show if it is not `declared`.
    fn settle_coordinates(&mut self, declared: Option<usize>) -> Result<Option<usize>> {
        let Some(coordinates) = &mut self.hints.coordinates else { return Ok(declared) };
        let ranks = self.context.communicator();
        ranks.agree(check_coordinates(coordinates))?;
        let own_points = coordinates.values.len() / coordinates.dimension;
        let points = ranks.total(own_points)?;
        let rows = self.layout.global_len();
        ensure!(
            points > 0 && rows.is_multiple_of(points),
            "the coordinates have {points} rows, which is not one per node or per unknown of the {rows}"
        );
        let per_point = rows / points;
        ensure!(
            !ranks.any(own_points * per_point != self.layout.local_len())?,
            "the ranks' coordinates are not those of their own rows"
        );
        let size = match declared {
            Some(size) => size,
            None if per_point == 1 => coordinates.unknowns_per_point(ranks)?,
            None => per_point,
        };
        ensure!(
            per_point == 1 || per_point == size,
            "the coordinates have {points} rows, but with a block size of {size} there are {} nodes",
            rows / size
        );
        if per_point < size {
            *coordinates = coordinates.thinned(size);
        }
        Ok(Some(size))
    }
}

fn check_coordinates(&Coordinates { ref values, dimension }: &Coordinates) -> Result<()> {
    ensure!((1..=3).contains(&dimension), "coordinates need 1 to 3 columns, not {dimension}");
    ensure!(values.len().is_multiple_of(dimension), "{} coordinates do not make rows of {dimension}", values.len());
    ensure!(values.iter().all(|value| value.is_finite()), "a coordinate is not finite");
    Ok(())
}
