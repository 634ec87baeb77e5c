//! A least-squares problem as an augmented system with a tall, scaled matrix.

use super::map::Map;
use crate::backend::cpu::memory;
use crate::backend::rows::RowSummary;
use crate::base::error::Result;
use crate::base::scalar::{Scalar, power_of_two_near};
use crate::data::fused::{Fused, Reduction, Slot};
use crate::data::operator::Operator;
use crate::data::vector::Vector;

/// s + C y = p, and Cᴴs − Λ²y = q.
///
/// For a tall A, C is A D and p is b, q is zero, and x is D y. For a wide one, C is AᴴD and q is D b, p is zero, and x
/// is s. Λ is `damp` D, and D is made of the powers of two that give the columns of [C; Λ] norms from 1 to 2.
pub(crate) struct Problem<T: Scalar> {
    pub a: Map<T>,
    pub adjoint: Map<T>,
    pub damp: f64,
    /// The reciprocal norms of the columns of [A; `damp` I], and 0 for an empty one.
    inverse_norms: Vector<T>,
    pub is_wide: bool,
    pub c: Map<T>,
    pub c_adjoint: Map<T>,
    /// Λ², if there is damping.
    pub damping: Option<Vector<T>>,
    /// D is `scale` times `weights`, whose largest is 1.
    pub scale: f64,
    pub weights: Vector<T>,
    pub least_weight: f64,
    /// The squared norms of the columns of [C; Λ], and 1 for an empty one.
    pub diagonal: Vector<T>,
    /// 0 for an empty column of [C; Λ], and else 1.
    pub mask: Vector<T>,
    pub empty_columns: usize,
    /// The rounding of the caller's numbers, which may be coarser than that of `T`.
    pub epsilon: f64,
}

/// How far a solution is from solving the caller's problem.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Residuals {
    /// ‖r‖₂ / ‖b‖₂
    pub relative: f64,
    /// The largest entry of Aᴴr − `damp`² x, each over its column's norm and ‖b‖₂.
    pub normal: f64,
}

/// A real vector in the layout of a matrix's rows, from a number for each. Collective.
pub(super) fn by_rows<T: Scalar>(a: &Map<T>, numbers: &[f64], entry: impl Fn(f64) -> f64) -> Result<Vector<T>> {
    let local = memory::collected(numbers.iter().map(|&number| T::from_real(entry(number))));
    Ok(Vector::from_local(a.context(), a.layout(), a.context().communicator().agree(local)?))
}

/// Multiplies a vector by another, entry by entry.
pub(super) fn weigh<T: Scalar>(vector: &mut Vector<T>, weights: &Vector<T>) -> Result<()> {
    let mut pass = Fused::new();
    let vector = pass.write(vector);
    let weights = pass.read(weights);
    pass.multiply(vector, vector, weights);
    pass.run()
}

/// Multiplies a vector by seeded numbers in [−1, 1).
pub(super) fn randomise<T: Scalar>(vector: &mut Vector<T>, seed: u64) -> Result<()> {
    let mut pass = Fused::new();
    let vector = pass.write(vector);
    let noise = pass.temporary();
    let centre = pass.temporary();
    pass.random(noise, seed);
    pass.fill(centre, T::from_parts(1.0, 1.0).cast());
    pass.combine(noise, [(2.0, noise), (-1.0, centre)]);
    pass.multiply(vector, vector, noise);
    pass.run()
}

impl<T: Scalar> Problem<T> {
    /// Collective.
    pub fn new(a: Map<T>, damp: f64, epsilon: f64) -> Result<Self> {
        let ranks = &a.context().communicator().clone();
        let adjoint = a.adjoint()?;
        let of_rows = ranks.agree(a.row_norms(damp))?;
        let of_columns = ranks.agree(adjoint.row_norms(damp))?;
        let inverse_norms = by_rows(&adjoint, &of_columns, |norm| match norm {
            0.0 => 0.0,
            _ => norm.recip().min(f64::MAX),
        })?;
        let count_filled = |norms: &[f64]| ranks.total(norms.iter().filter(|&&norm| norm > 0.0).count());
        let filled_rows = count_filled(&of_rows)?;
        let filled_columns = count_filled(&of_columns)?;
        let is_wide = filled_rows < filled_columns;
        let (tall, wide, norms) = if is_wide { (&adjoint, &a, of_rows) } else { (&a, &adjoint, of_columns) };

        let least = norms.iter().copied().filter(|&norm| norm > 0.0).fold(f64::INFINITY, f64::min);
        let least = power_of_two_near(ranks.fold(least, f64::min)?);
        let unit = |norm: f64| if norm > 0.0 { power_of_two_near(norm) } else { least };
        let d = by_rows(wide, &norms, |norm| unit(norm).recip())?;
        let weight = |norm: f64| (least / unit(norm)).max(f64::MIN_POSITIVE);
        Ok(Problem {
            c: tall.scaled(None, Some(&d))?,
            c_adjoint: wide.scaled(Some(&d), None)?,
            damping: (damp > 0.0).then(|| by_rows(wide, &norms, |norm| (damp / unit(norm)).powi(2))).transpose()?,
            scale: least.recip(),
            weights: by_rows(wide, &norms, weight)?,
            least_weight: ranks.fold(norms.iter().copied().map(weight).fold(1.0, f64::min), f64::min)?,
            diagonal: by_rows(wide, &norms, |norm| if norm > 0.0 { (norm / unit(norm)).powi(2) } else { 1.0 })?,
            mask: by_rows(wide, &norms, |norm| f64::from(norm > 0.0))?,
            empty_columns: tall.width() - filled_rows.min(filled_columns),
            a,
            adjoint,
            damp,
            inverse_norms,
            is_wide,
            epsilon,
        })
    }

    /// Zeros in the layout of y. Collective.
    pub fn zero_y(&self) -> Result<Vector<T>> {
        self.c_adjoint.zero_vector()
    }

    /// Zeros in the layout of s. Collective.
    pub fn zero_s(&self) -> Result<Vector<T>> {
        self.c.zero_vector()
    }

    /// A multiple of the identity as the scaling makes it: the squared weights over the least, up to `widest`².
    pub fn even_diagonal(&self, widest: f64) -> Result<Vector<T>> {
        let ranks = self.c.context().communicator();
        let weights = self.weights.as_slice().and_then(|all| memory::collected(all.iter().map(|weight| weight.real())));
        by_rows(&self.c_adjoint, &ranks.agree(weights)?, |weight| (weight / self.least_weight).min(widest).powi(2))
    }

    /// s = p − C y, and g = Cᴴs − Λ²y − q, which the correction of y solves (CᴴC + Λ²) d = g for.
    pub fn gradient(
        &self,
        p: Option<&Vector<T>>,
        q: Option<&Vector<T>>,
        y: &Vector<T>,
        s: &mut Vector<T>,
        g: &mut Vector<T>,
    ) -> Result<()> {
        self.c.residual(p, y, s)?;
        self.c_adjoint.residual(q, s, g)?;
        let mut pass = Fused::new();
        let g = pass.write(g);
        self.add_damping(&mut pass, g, y);
        pass.combine(g, [(-1.0, g)]);
        pass.run()
    }

    /// `out += Λ²y`
    pub fn add_damping<'a>(&'a self, pass: &mut Fused<'a, T>, out: Slot, y: &'a Vector<T>) {
        if let Some(damping) = &self.damping {
            let damping = pass.read(damping);
            let y = pass.read(y);
            let term = pass.temporary();
            pass.multiply(term, damping, y);
            pass.axpy(out, 1.0, term);
        }
    }

    /// ‖[C; Λ] y‖, given ± C y.
    pub fn image_norm(&self, y: &Vector<T>, c_y: &Vector<T>) -> Result<f64> {
        let norm = c_y.norm2()?;
        if self.damping.is_none() {
            return Ok(norm);
        }
        let mut pass = Fused::new();
        let damped = pass.temporary();
        pass.fill(damped, 0.0.into());
        self.add_damping(&mut pass, damped, y);
        let y = pass.read(y);
        pass.dot(y, damped);
        pass.values().map(|[square]| norm.hypot(square.re.sqrt()))
    }

    /// max |C y| / ‖y‖₂ after each row is divided by its largest entry, if that is known.
    pub fn scaled_image(&self, y: &Vector<T>) -> Result<f64> {
        let mut image = self.zero_s()?;
        self.c.residual(None, y, &mut image)?;
        if let Some(c) = self.c.as_matrix() {
            weigh(&mut image, &c.summarise(RowSummary::InverseLargest)?)?;
        }
        Ok(image.norm_inf()? / y.norm2()?)
    }

    /// From the caller's own matrix, for a b that is not zero. Collective.
    pub fn residuals(&self, b: &Vector<T>, x: &Vector<T>) -> Result<Residuals> {
        let b_norm = b.norm2()?;
        let mut r = self.a.zero_vector()?;
        self.a.residual(Some(b), x, &mut r)?;
        let relative = r.norm2()? / b_norm;
        let size = power_of_two_near(b_norm);
        r.scale(T::from_real(size.recip()))?;
        let mut g = self.adjoint.zero_vector()?;
        self.adjoint.residual(None, &r, &mut g)?;
        let mut pass = Fused::new();
        let g = pass.write(&mut g);
        let x = pass.read(x);
        let inverse_norms = pass.read(&self.inverse_norms);
        let damped = pass.temporary();
        pass.combine(damped, [(self.damp, x)]);
        pass.combine(damped, [(size.recip(), damped)]);
        pass.axpy(g, self.damp, damped);
        pass.multiply(g, g, inverse_norms);
        pass.reduce(Reduction::NormInf(g));
        pass.values().map(|[normal]| Residuals { relative, normal: normal.re * (size / b_norm) })
    }
}
