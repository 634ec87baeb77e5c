//! Makes factors in single precision act as those in double do, by iterative refinement.

use super::factors::Factors;
use super::substitution::Part;
use crate::backend::cpu::memory;
use crate::backend::cpu::sparse::residual::{row_residual, size};
use crate::backend::cpu::sparse::transpose::transpose;
use crate::backend::cpu::supernodal::Double;
use crate::backend::cpu::team::Team;
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::random::uniform;
use crate::base::scalar::{Op, larger};
use crate::methods::ordering::PIECE;

/// Backward errors that rounding explains: in every row, and beside the largest row.
const FLOOR: f64 = 4.0 * f64::EPSILON;
/// A step that divides the error by less has met the floor, or shows that the factors will not do.
const LEAST_GAIN: f64 = 4.0;
const MOST_STEPS: usize = 20;

/// Vectors that it keeps, so that a solve allocates nothing.
#[derive(Default)]
pub(super) struct Refinement<T> {
    residual: Vec<T>,
    correction: Vec<T>,
    solution: Vec<T>,
    /// For each piece of the rows.
    errors: Vec<Backward>,
    /// Of the present values, and whether it is conjugated.
    transposed: Option<(Csr<T>, bool)>,
}

/// The largest of each over some rows, with the rows scaled.
#[derive(Clone, Copy, Default)]
struct Backward {
    /// |r| / (|A||x| + |b|).
    componentwise: f64,
    residual: f64,
    magnitude: f64,
}

impl Backward {
    fn merged(self, other: Backward) -> Backward {
        Backward {
            componentwise: larger(self.componentwise, other.componentwise),
            residual: larger(self.residual, other.residual),
            magnitude: larger(self.magnitude, other.magnitude),
        }
    }
}

impl<T: Double> Refinement<T> {
    pub fn new(size: usize) -> Result<Self> {
        Ok(Refinement {
            residual: memory::zeroed(size)?,
            correction: memory::zeroed(size)?,
            solution: memory::zeroed(size)?,
            errors: vec![Backward::default(); size.div_ceil(PIECE)],
            transposed: None,
        })
    }

    /// Sets the residual.
    fn measure(&mut self, team: &Team, a: &Csr<T>, scales: &[f64], b: impl Fn(usize) -> T + Sync) -> Backward {
        let x = self.solution.as_chunks::<1>().0;
        team.for_pieces_with_results(&mut self.residual, PIECE, &mut self.errors, |rows, residual| {
            let mut error = Backward::default();
            let mut is_finite = true;
            for (row, out) in rows.zip(residual) {
                let ([r], [magnitude]) = row_residual(a, row, [b(row)], x);
                let magnitude = magnitude + size(b(row));
                error.componentwise = error.componentwise.max(size(r) / magnitude);
                error.residual = error.residual.max(size(r) * scales[row]);
                error.magnitude = error.magnitude.max(magnitude * scales[row]);
                is_finite &= r.finite();
                *out = r;
            }
            Backward { residual: if is_finite { error.residual } else { f64::NAN }, ..error }
        });
        self.errors.iter().copied().fold(Backward::default(), Backward::merged)
    }

    /// The share of a known solution that one substitution gets wrong, with the columns scaled.
    pub fn contraction(&mut self, team: &Team, a: &Csr<T>, factors: &mut Factors<T>) -> Result<f64> {
        let scales = &factors.plan.scaling;
        // A constant plus noise has much of every smooth mode, and some of any other.
        let known = |row: usize| uniform::<T>(0x5eed, row) + T::from_real(0.5);
        team.fill(&mut self.solution, |row| known(row).times(scales.columns[row]));
        self.measure(team, a, &scales.rows, |_| T::ZERO);
        factors.solve(team, Part::Whole, Op::Plain, 1, &self.residual, &mut self.correction)?;
        let errors = self.solution.iter().zip(&self.correction).zip(&factors.plan.scaling.columns);
        Ok(errors.fold(0.0, |most, ((&known, &found), scale)| larger(most, size(known + found) / scale)))
    }

    /// Solves for the entries of `b` that `at` picks, and says whether the result is as good as double
    /// precision gives. Gives the substitutions that it took too.
    pub fn solve(
        &mut self,
        team: &Team,
        a: &Csr<T>,
        factors: &mut Factors<T>,
        op: Op,
        b: impl Fn(usize) -> T + Sync,
    ) -> Result<(bool, usize)> {
        let conjugates = op == Op::Adjoint;
        if op != Op::Plain && self.transposed.as_ref().is_none_or(|kept| kept.1 != conjugates) {
            self.transposed = None;
            self.transposed = Some((transpose(team, a, conjugates)?, conjugates));
        }
        let transposed = self.transposed.take();
        let a = transposed.as_ref().filter(|_| op != Op::Plain).map_or(a, |kept| &kept.0);
        self.solution.fill(T::ZERO);
        team.fill(&mut self.residual, &b);
        let mut last = [f64::INFINITY; 2];
        let mut steps = 0;
        let is_accurate = loop {
            factors.solve(team, Part::Whole, op, 1, &self.residual, &mut self.correction)?;
            self.solution.iter_mut().zip(&self.correction).for_each(|(x, &step)| *x += step);
            steps += 1;
            let scaling = &factors.plan.scaling;
            let error = self.measure(team, a, if op == Op::Plain { &scaling.rows } else { &scaling.columns }, &b);
            let normwise = if error.residual == 0.0 { 0.0 } else { error.residual / error.magnitude };
            let gains =
                LEAST_GAIN * normwise < last[0] || (normwise <= FLOOR && LEAST_GAIN * error.componentwise < last[1]);
            if (error.componentwise <= FLOOR && normwise <= FLOOR) || !gains || steps == MOST_STEPS {
                break normwise <= 4.0 * FLOOR;
            }
            last = [normwise, error.componentwise];
        };
        self.transposed = transposed;
        Ok((is_accurate, steps))
    }

    pub fn solution(&self) -> &[T] {
        &self.solution
    }
}
