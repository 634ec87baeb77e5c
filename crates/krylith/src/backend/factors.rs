//! Incomplete factors without fill. The host forms them, and the executor's device applies them.

use super::array::Array;
use super::columns::same_columns;
use super::cpu::triangle::Grain;
use super::cpu::triangle::ldu::Ldu;
use super::entries::Entries;
use super::executor::{Device, Executor};
use super::product::{Extent, Finish, Product, product};
use super::triangle::{Form, Side, Substitution, substitution};
use crate::base::csr::Csr;
use crate::base::error::Result;
use crate::base::forms::Forms;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Factorisation {
    /// ILU(0), on the blocks of this size that hold any entry, and on all diagonal ones.
    Lu { block: usize },
    /// IC(0) as L D Lᴴ, from the lower triangle. A pivot that loses the sign of its diagonal entry
    /// fails with [`IndefiniteMatrix`](crate::Reason::IndefiniteMatrix).
    Cholesky,
}

/// The factors by scalar rows, for the kernels that every device has.
struct Expanded<T> {
    lower: Box<dyn Substitution<T>>,
    inverses: Box<dyn Product<T>>,
    upper: Box<dyn Substitution<T>>,
    between: Mutex<Array<T>>,
}

impl<T: Scalar> Expanded<T> {
    /// Reuses the analysis of `earlier` factors on the same pattern.
    fn new(executor: &Arc<Executor>, host: &Ldu<T>, earlier: Option<Self>) -> Result<Self> {
        let [lower, inverses, upper] = host.to_csr()?.map(|csr| Entries::new(executor, csr));
        Ok(match earlier {
            Some(earlier) => Expanded {
                lower: earlier.lower.with_values(&lower)?,
                inverses: earlier.inverses.with_values(&inverses)?,
                upper: earlier.upper.with_values(&upper)?,
                between: earlier.between,
            },
            None => Expanded {
                lower: substitution(&lower, &Form::local(Side::Lower, true))?,
                inverses: product(&inverses, Extent { width: host.rows(), skipped: &[], block_size: host.block() })?,
                upper: substitution(&upper, &Form::local(Side::Upper, true))?,
                between: Mutex::new(Array::zeroed(executor, host.rows())?),
            },
        })
    }

    fn solve(&self, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let between = &mut *lock(&self.between);
        between.set_columns(x.columns())?;
        self.lower.solve(T::ONE, Some(x), between)?;
        self.inverses.apply(between, Finish::Store, y)?;
        self.upper.solve(T::ONE, None, y)
    }
}

/// The factors, their transpose or their adjoint.
struct Triangles<T> {
    host: Ldu<T>,
    device: Option<Expanded<T>>,
}

impl<T: Scalar> Triangles<T> {
    fn upload(&mut self, executor: &Arc<Executor>) -> Result<()> {
        if executor.device != Device::Cpu {
            self.device = Some(Expanded::new(executor, &self.host, self.device.take())?);
        }
        Ok(())
    }

    fn copy_transposed(&mut self, executor: &Arc<Executor>, from: &Self, conjugate: bool) -> Result<()> {
        self.host.copy_transposed(&executor.team, &from.host, conjugate);
        self.upload(executor)
    }
}

pub(crate) struct Factors<T> {
    executor: Arc<Executor>,
    kind: Factorisation,
    forms: Forms<Triangles<T>>,
}

impl<T: Scalar> Factors<T> {
    /// Analyses the pattern of a square matrix with sorted rows. [`factor`](Self::factor) comes next.
    pub fn analyse(executor: &Arc<Executor>, a: &Csr<T>, kind: Factorisation) -> Result<Self> {
        let team = &executor.team;
        let grain = Grain::for_team(team);
        let host = match kind {
            Factorisation::Lu { block } => Ldu::for_lu(team, a.pattern(), block, grain)?,
            Factorisation::Cholesky => Ldu::for_cholesky(team, a.pattern(), grain)?,
        };
        Ok(Factors { executor: executor.clone(), kind, forms: Forms::new(Triangles { host, device: None }) })
    }

    /// Factors a matrix with the analysed pattern. Cholesky first multiplies the diagonal by
    /// 1 + `shift`. An error carries the smallest local row that failed.
    pub fn factor(&mut self, a: &Csr<T>, shift: f64) -> Result<()> {
        let (plain, others) = self.forms.split_mut();
        match self.kind {
            Factorisation::Lu { .. } => plain.host.factor_lu(&self.executor.team, a)?,
            Factorisation::Cholesky => plain.host.factor_cholesky(&self.executor.team, a, shift)?,
        }
        for (op, form) in others {
            form.copy_transposed(&self.executor, plain, op == Op::Adjoint)?;
        }
        plain.upload(&self.executor)
    }

    fn form(&self, op: Op) -> Result<&Triangles<T>> {
        let op = op.for_scalar::<T>();
        let plain = self.forms.plain();
        if self.kind == Factorisation::Cholesky && op == Op::Adjoint.for_scalar::<T>() {
            return Ok(plain);
        }
        self.forms.get_or_make(op, || {
            let team = &self.executor.team;
            let mut form = Triangles { host: plain.host.for_transpose(team, Grain::for_team(team))?, device: None };
            form.copy_transposed(&self.executor, plain, op == Op::Adjoint)?;
            Ok(form)
        })
    }

    /// Solves op(L D U) y = x in each column. The first transposed or adjoint solve stores those factors.
    pub fn solve(&self, op: Op, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let columns = same_columns(x, y)?;
        let Triangles { host, device } = self.form(op)?;
        if let Some(device) = device {
            return device.solve(x, y);
        }
        host.solve(&self.executor, columns, x.host()?, y.host_mut()?);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Reference, alone, assert_close, for_each_scalar, values};

    fn expansion_agrees<T: Scalar>() {
        let context = alone(1);
        let (executor, matrix) = (context.executor(), Reference::<T>::random(60, 6, 1).matrix(&context));
        let (a, x) = (matrix.local().unwrap(), Array::from_vec(executor, values(60, 2)));
        for kind in [Factorisation::Cholesky, Factorisation::Lu { block: 1 }, Factorisation::Lu { block: 3 }] {
            let (mut factors, mut expanded) = (Factors::analyse(executor, a, kind).unwrap(), None);
            for shift in [0.0, 1.0] {
                let [mut expected, mut found] = [(); 2].map(|()| Array::zeroed(executor, 60).unwrap());
                factors.factor(a, shift).unwrap();
                factors.solve(Op::Plain, &x, &mut expected).unwrap();
                let renewed = Expanded::new(executor, &factors.forms.plain().host, expanded.take()).unwrap();
                expanded.insert(renewed).solve(&x, &mut found).unwrap();
                assert_close(found.host().unwrap(), expected.host().unwrap(), 20.0 * T::EPSILON);
            }
        }
    }

    #[test]
    fn the_form_for_devices_solves_as_the_host_does() {
        for_each_scalar!(expansion_agrees());
    }
}
