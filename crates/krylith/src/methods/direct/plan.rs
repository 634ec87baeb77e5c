//! One way to factor a matrix: its scaling, its order, and the analysis that new values reuse.

use super::diagonal::WeakRows;
use super::factors::{Double, Factors, Wide};
use super::ldl::{Ldl, RealForm};
use super::limits::Limits;
use super::lu::{Lu, Pivoting};
use super::symmetry::Symmetry;
use crate::backend::cpu::sparse::transpose::transpose_pattern;
use crate::backend::cpu::team::Team;
use crate::base::csr::{Csr, Pattern};
use crate::base::error::Result;
use crate::methods::ordering::dissection::nested_dissection;
use crate::methods::ordering::elimination::Elimination;
use crate::methods::ordering::graph::{induced, stars, symmetrised, without_diagonal};
use crate::methods::ordering::inverse;
use crate::methods::ordering::matching::Matching;
use crate::methods::ordering::minimum_degree::{column_minimum_degree, minimum_degree};
use crate::methods::ordering::scaling::Scaling;

/// A pattern with this share of mirrored entries keeps its diagonal: a matching would spoil its symmetry.
const MIRRORED_ENOUGH: f64 = 0.9;
/// Up to this many multiply-adds per entry, the given order is cheaper than finding another.
const NARROW: f64 = 8.0;
/// Nested dissection is tried above this many operations per edge, where it saves more time than it takes.
const WORTH_DISSECTING: f64 = 20_000.0;
/// It seldom divides the entries by more than this, or the operations by more than its square.
const MOST_GAIN: f64 = 2.5;
/// Orders, scalings and work vectors.
const BYTES_PER_ROW: usize = 120;

/// From the cheapest to the sturdiest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Ldl(Symmetry),
    /// Pivots near the diagonal, as it is or after a matching.
    Lu {
        matched: bool,
    },
    /// Pivots anywhere, in an order of the columns that bounds the fill whatever they are.
    PartialPivoting,
}

pub(super) struct Plan<T> {
    pub kind: Kind,
    pub scaling: Scaling,
    /// The matrix's row and column at each place of the factors.
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub ordering: &'static str,
    pub multiply_adds: f64,
    pub factors: Box<dyn Factors<T>>,
}

/// Real operations per multiply-add, and bytes per entry, of the Cholesky factor of a pattern.
#[derive(Clone, Copy)]
struct Rates {
    flops: f64,
    bytes: f64,
}

impl Kind {
    /// How many times the cost of one triangle it has.
    pub fn triangles(self) -> usize {
        if self == Kind::Ldl(Symmetry::Hermitian) { 1 } else { 2 }
    }

    fn rates<T: Double>(self) -> Rates {
        let triangles = self.triangles() as f64;
        Rates { flops: triangles * if T::IS_COMPLEX { 8.0 } else { 2.0 }, bytes: triangles * size_of::<T>() as f64 }
    }
}

/// The cheapest order that is worth finding, and its name.
fn best_order(
    team: &Team,
    graph: &Pattern,
    weak: Option<&WeakRows>,
    rates: Rates,
    limits: Limits,
) -> Result<(Elimination, &'static str)> {
    let eliminate = |mut order: Vec<u32>| {
        weak.iter().for_each(|weak| weak.postpone(&mut order));
        Elimination::new(graph, &order)
    };
    let reach = |vertex: usize| graph.columns_of(vertex).iter().map(|&other| vertex.abs_diff(other as usize)).max();
    let within_band: f64 = (0..graph.rows()).map(|vertex| (reach(vertex).unwrap_or(0) as f64).powi(2) / 2.0).sum();
    if within_band <= NARROW * graph.entries() as f64 {
        return Ok((eliminate((0..graph.rows() as u32).collect()), "the given"));
    }
    let by_degree = eliminate(minimum_degree(graph)?);
    let bytes = by_degree.entries() * rates.bytes;
    let flops = by_degree.work() * rates.flops;
    limits.admit(bytes / MOST_GAIN, flops / (MOST_GAIN * MOST_GAIN), "by estimate more than")?;
    if flops > WORTH_DISSECTING * graph.entries() as f64 || 1.5 * bytes > limits.bytes {
        let dissected = eliminate(nested_dissection(team, graph)?);
        if dissected.work() < by_degree.work() {
            return Ok((dissected, "nested dissection"));
        }
    }
    Ok((by_degree, "minimum degree"))
}

impl<T: Double> Plan<T> {
    /// The cheapest that is likely to be stable.
    pub fn first(team: &Team, a: &Csr<T>, limits: Limits) -> Result<Self> {
        let scaling = Scaling::symmetric(a);
        let (symmetry, mirrored) = Symmetry::of(team, a, &scaling)?;
        let (kind, scaling) = match symmetry {
            Symmetry::General if mirrored < MIRRORED_ENOUGH => return Self::matched(team, a, limits),
            Symmetry::General => (Kind::Lu { matched: false }, Scaling::equilibrating(a)),
            _ => (Kind::Ldl(symmetry), scaling),
        };
        let weak = WeakRows::find(a, &scaling);
        if weak.as_ref().is_some_and(|weak| weak.stranded > a.rows() / 100) {
            return Self::matched(team, a, limits);
        }
        let graph = if mirrored == 1.0 { without_diagonal(a)? } else { symmetrised(a)? };
        let order = best_order(team, &graph, weak.as_ref(), kind.rates::<T>(), limits)?;
        Self::analysed(kind, a, (scaling, None), &graph, order, limits)
    }

    /// A sturdier plan, if there is one.
    pub fn next(&self, team: &Team, a: &Csr<T>, limits: Limits) -> Option<Result<Self>> {
        match self.kind {
            Kind::Ldl(_) | Kind::Lu { matched: false } => Some(Self::matched(team, a, limits)),
            Kind::Lu { matched: true } => Some(Self::partial_pivoting(team, a, limits)),
            Kind::PartialPivoting => None,
        }
    }

    fn matched(team: &Team, a: &Csr<T>, limits: Limits) -> Result<Self> {
        let kind = Kind::Lu { matched: true };
        let Matching { rows, scaling } = Matching::new(a);
        let graph = symmetrised(&induced(a, &rows, Some))?;
        let order = best_order(team, &graph, None, kind.rates::<T>(), limits)?;
        Self::analysed(kind, a, (scaling, Some(rows)), &graph, order, limits)
    }

    fn partial_pivoting(team: &Team, a: &Csr<T>, limits: Limits) -> Result<Self> {
        let order = column_minimum_degree(&transpose_pattern(team, a)?)?;
        let graph = symmetrised(&stars(a, &inverse(&order))?)?;
        let order = (Elimination::new(&graph, &order), "column minimum degree");
        // The pivots ignore the matching, but the shift of a singular matrix follows it.
        let rows = Matching::new(a).rows;
        Self::analysed(Kind::PartialPivoting, a, (Scaling::equilibrating(a), Some(rows)), &graph, order, limits)
    }

    fn analysed(
        kind: Kind,
        a: &Csr<T>,
        (scaling, matched_rows): (Scaling, Option<Vec<u32>>),
        graph: &Pattern,
        (elimination, ordering): (Elimination, &'static str),
        limits: Limits,
    ) -> Result<Self> {
        let rates = kind.rates::<T>();
        let work = elimination.work();
        let copies = (a.entries() * (2 * size_of::<T>() + 4) + a.rows() * BYTES_PER_ROW) as f64;
        limits.admit(copies + elimination.entries() * rates.bytes, work * rates.flops, "more than")?;
        let columns = elimination.order;
        let lower = Wide::triangle(graph, &columns, &inverse(&columns))?;
        let factors: Box<dyn Factors<T>> = match kind {
            Kind::Ldl(Symmetry::ComplexSymmetric) if T::IS_COMPLEX => Box::new(RealForm::<T>::new(lower)?),
            Kind::Ldl(_) => Box::new(Ldl::<T>::new(lower)?),
            Kind::Lu { .. } => Box::new(Lu::<T>::new(lower, Pivoting::Local)?),
            Kind::PartialPivoting => Box::new(Lu::<T>::new(lower, Pivoting::Partial)?),
        };
        limits.admit(copies + factors.bytes(), 0.0, "about")?;
        let rows = columns.iter().map(|&at| matched_rows.as_ref().map_or(at, |rows| rows[at as usize])).collect();
        Ok(Plan { kind, scaling, rows, columns, ordering, multiply_adds: work * kind.triangles() as f64, factors })
    }

    /// Scales new values, and says whether they still have the symmetry that the plan needs.
    pub fn adapt(&mut self, team: &Team, a: &Csr<T>) -> Result<bool> {
        self.scaling = match self.kind {
            Kind::Ldl(_) => Scaling::symmetric(a),
            Kind::Lu { matched: true } => Matching::new(a).scaling,
            Kind::Lu { matched: false } | Kind::PartialPivoting => Scaling::equilibrating(a),
        };
        let Kind::Ldl(symmetry) = self.kind else { return Ok(true) };
        Ok(Symmetry::of(team, a, &self.scaling)?.0 == symmetry)
    }

    /// The matrix that is factored.
    pub fn arranged(&self, a: &Csr<T>) -> Result<Csr<T>> {
        self.scaling.arrange(a, &self.rows, &inverse(&self.columns))
    }
}
