//! What factors in double precision tell of their matrix.

use super::block::Numeric;
use super::factors::Factors;
use super::plan::Approach;
use super::solver::Solver;
use super::substitution::Part;
use crate::backend::cpu::memory;
use crate::backend::cpu::supernodal::{Double, LOWER, Symmetry, UPPER};
use crate::backend::cpu::team::Team;
use crate::base::error::{Error, Result, ensure};
use crate::base::random::hash;
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar, power_of_two_near};

/// The columns that the condition estimate carries, and its most rounds.
const PROBES: usize = 4;
const MOST_ROUNDS: usize = 5;

/// One of the matrices of P R A C Q = L D U.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Factor {
    Lower,
    Diagonal,
    Upper,
}

/// The sign of a permutation.
fn parity(order: &[u32]) -> f64 {
    let mut is_seen = vec![false; order.len()];
    let mut swaps = 0;
    for origin in 0..order.len() {
        let mut at = origin;
        while !std::mem::replace(&mut is_seen[at], true) {
            at = order[at] as usize;
            swaps += usize::from(at != origin);
        }
    }
    if swaps % 2 == 0 { 1.0 } else { -1.0 }
}

/// The number of modulus 1 in the same direction.
fn sign<T: Scalar>(value: T) -> T {
    if value == T::ZERO { T::ONE } else { value.over(T::from_real(value.modulus())) }
}

/// A block of D: its diagonal, and the entry below if it has two rows.
enum Pivot<T> {
    Single(T),
    Pair([T; 2], T),
}

impl<T: Double> Factors<T> {
    fn pivot_blocks(&self) -> impl Iterator<Item = Pivot<T>> {
        let mut lines = self.plan.blocks.iter().flat_map(|block| block.diagonal());
        std::iter::from_fn(move || match lines.next()? {
            [single, below] if below == T::ZERO => Some(Pivot::Single(single)),
            [first, below] => Some(Pivot::Pair([first, lines.next()?[0]], below)),
        })
    }
}

impl<T: Double> Solver<T> {
    /// The factors, if they are the matrix's own up to rounding.
    fn exact(&mut self) -> Result<&mut Factors<T>> {
        let factors = self.factors()?;
        if factors.pivots.perturbed > 0 {
            let message = "pivots had to be perturbed, so the factors are those of another matrix";
            return Err(Error::not_solved(Reason::ZeroPivot, message));
        }
        Ok(factors)
    }

    /// Makes sure that the factors are one L D U, and not several with entries between them.
    pub fn unite(&mut self, team: &Team) -> Result<&mut Factors<T>> {
        if self.factors()?.plan.blocks.len() > 1 {
            self.restrict(team, |approach| Approach { splits_blocks: false, ..approach })?;
        }
        self.factors()
    }

    /// The determinant's sign or phase, and the logarithm of its modulus.
    pub fn log_determinant(&mut self, team: &Team) -> Result<(T, f64)> {
        let factors = self.exact()?;
        if factors.singular_row(team)?.is_some() {
            return Ok((T::ZERO, f64::NEG_INFINITY));
        }
        let plan = &factors.plan;
        let mut phase =
            T::from_real([LOWER, UPPER].map(|side| parity(&factors.orders[factors.stored(side)])).iter().product());
        // The scaling is by powers of two, and its logarithm is exact.
        let mut exponent: f64 =
            -plan.scaling.rows.iter().chain(&plan.scaling.columns).map(|scale| scale.log2().round()).sum::<f64>();
        let mut fraction = 1.0;
        for pivot in factors.pivot_blocks() {
            let determinant = match pivot {
                Pivot::Single(value) => value,
                Pivot::Pair([first, second], below) => first * second - below * plan.symmetry.mirror(below),
            };
            phase *= sign(determinant);
            fraction *= determinant.modulus();
            let whole = fraction.log2().round();
            exponent += whole;
            fraction /= whole.exp2();
        }
        Ok((sign(phase), fraction.ln() + exponent * std::f64::consts::LN_2))
    }

    /// The numbers of positive, negative and zero eigenvalues.
    pub fn inertia(&mut self, team: &Team) -> Result<[usize; 3]> {
        let factors = self.exact()?;
        ensure!(
            factors.plan.symmetry == Symmetry::Hermitian,
            "only a Hermitian matrix has an inertia, and this is none"
        );
        let vanishing = factors.vanishing_pivots(team)?;
        let mut counts = [0; 3];
        let mut count = |value: f64, is_zero: bool| counts[if is_zero { 2 } else { usize::from(value < 0.0) }] += 1;
        let mut line = 0;
        for pivot in factors.pivot_blocks() {
            match pivot {
                Pivot::Single(value) => {
                    count(value.real(), vanishing.binary_search(&line).is_ok());
                    line += 1;
                }
                Pivot::Pair([first, second], below) => {
                    let mean = (first.real() + second.real()) / 2.0;
                    let radius = (first.real() - mean).hypot(below.modulus());
                    for value in [mean + radius, mean - radius] {
                        count(value, value.abs() <= factors.noise());
                    }
                    line += 2;
                }
            }
        }
        // Zero pivots have been replaced by positive ones.
        let zero = factors.pivots.zero;
        Ok([counts[0] - zero, counts[1], counts[2] + zero])
    }

    /// ‖A‖₁ times Higham and Tisseur's estimate of ‖A⁻¹‖₁, which is the norm of a solution and so never too large.
    pub fn condition(&mut self, team: &Team) -> Result<f64> {
        if self.exact()?.singular_row(team)?.is_some() {
            return Ok(f64::INFINITY);
        }
        let a = self.matrix.csr()?;
        let size = a.rows();
        let mut sums = memory::zeroed::<f64>(size)?;
        // With the root of the matrix's size moved from its norm to the probes, neither factor can overflow.
        let unit = power_of_two_near(a.values().iter().fold(0.0, |most, value| value.modulus().max(most)).sqrt());
        for (&column, value) in a.columns().iter().zip(a.values()) {
            sums[column as usize] += value.modulus() / unit;
        }
        let norm = sums.iter().fold(0.0, |most, &sum| sum.max(most));
        let start = |at: usize| if at.is_multiple_of(PROBES) || hash(1, at as u64) & 1 == 0 { unit } else { -unit };
        let mut x = memory::collected((0..size * PROBES).map(|at| T::from_real(start(at) / size as f64)))?;
        let mut y = memory::zeroed(size * PROBES)?;
        let mut is_tried = vec![false; size];
        let mut estimate = 0.0;
        for _ in 0..MOST_ROUNDS {
            self.solve(team, Part::Whole, Op::Plain, PROBES, &x, &mut y)?;
            let norm_of =
                |column: usize| y.iter().skip(column).step_by(PROBES).map(|value| value.modulus()).sum::<f64>();
            let found = (0..PROBES).map(norm_of).fold(0.0, f64::max);
            if found <= estimate {
                break;
            }
            estimate = found;
            y.iter_mut().for_each(|value| *value = sign(*value).times(unit));
            self.solve(team, Part::Whole, Op::Adjoint, PROBES, &y, &mut x)?;
            // The next probes are the columns of the inverse that promise most.
            for (slope, row) in sums.iter_mut().zip(x.chunks(PROBES)) {
                *slope = row.iter().fold(0.0, |most, value| value.modulus().max(most));
            }
            x.fill(T::ZERO);
            for column in 0..PROBES {
                if let Some(row) = (0..size).filter(|&row| !is_tried[row]).max_by(|&i, &j| sums[i].total_cmp(&sums[j]))
                {
                    is_tried[row] = true;
                    x[row * PROBES + column] = T::from_real(unit);
                }
            }
        }
        Ok(norm * estimate)
    }

    /// `None` if the factors' form or pattern does not give it.
    fn selected_diagonal(&mut self, team: &Team) -> Result<Option<Vec<T>>> {
        let [block] = &self.factors()?.plan.blocks[..] else { return Ok(None) };
        let Numeric::Double(fronts) = &block.numeric else { return Ok(None) };
        let bytes = fronts.inversion_bytes();
        self.admit(bytes)?;
        let plan = &self.exact()?.plan;
        let Numeric::Double(fronts) = &plan.blocks[0].numeric else { return Ok(None) };
        let partners: Vec<u32> = plan.orders[UPPER].iter().map(|&index| plan.places[LOWER][index as usize]).collect();
        let Some(found) = fronts.selected_inverse(team, &partners)? else { return Ok(None) };
        let unscaled = |index: usize| {
            found[plan.places[UPPER][index] as usize].times(plan.scaling.columns[index]).times(plan.scaling.rows[index])
        };
        memory::collected((0..found.len()).map(unscaled)).map(Some)
    }

    pub fn inverse_diagonal(&mut self, team: &Team) -> Result<Vec<T>> {
        let factors = self.exact()?;
        if let Some(row) = factors.singular_row(team)? {
            let message = format!("the matrix is singular, and has no inverse: a pivot in row {} is zero", row + 1);
            return Err(Error::not_solved(Reason::ZeroPivot, message).at_row(row));
        }
        let approach =
            Approach { splits_blocks: false, may_be_simplicial: false, omits_diagonal: false, ..factors.plan.approach };
        match self.selected_diagonal(team)? {
            Some(diagonal) => Ok(diagonal),
            None => {
                Ok(self.restricted(team, approach)?.selected_diagonal(team)?.expect("the pattern holds the diagonal"))
            }
        }
    }

    /// Gives `visit` the row, the column and the value of each nonzero of a factor.
    pub fn visit(&mut self, team: &Team, factor: Factor, visit: &mut dyn FnMut(u32, u32, T)) -> Result<()> {
        let plan = &self.unite(team)?.plan;
        let block = &plan.blocks[0];
        let mut visit = |row: u32, column: u32, value: T| {
            if value != T::ZERO {
                visit(row, column, value);
            }
        };
        if factor == Factor::Diagonal {
            for (line, [value, below]) in (0..).zip(block.diagonal()) {
                visit(line, line, value);
                visit(line + 1, line, below);
                visit(line, line + 1, plan.symmetry.mirror(below));
            }
            return Ok(());
        }
        (0..block.lines.len() as u32).for_each(|line| visit(line, line, T::ONE));
        match factor {
            Factor::Lower => block.visit(LOWER, &mut visit),
            _ => block.visit(UPPER, &mut |row, column, value| visit(column, row, value)),
        }
        Ok(())
    }
}
