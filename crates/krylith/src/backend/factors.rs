//! Incomplete factors without fill, formed and applied on the executor's device.

use super::array::Array;
use super::columns::same_columns;
use super::cpu::triangle::Grain;
use super::cpu::triangle::ldu::Ldu;
use super::entries::Entries;
use super::executor::Executor;
use super::gpu::factors::DeviceFactors;
use super::triangle::bad_diagonal;
use crate::base::error::{Error, Result};
use crate::base::forms::Forms;
use crate::base::report::Reason;
use crate::base::scalar::{Op, Scalar};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Factorisation {
    /// ILU(0), on the blocks of this size that hold any entry, and on all diagonal ones.
    Lu { block: usize },
    /// IC(0) as L D Lᴴ, from the lower triangle. A pivot that loses the sign of its diagonal entry
    /// fails with [`IndefiniteMatrix`](crate::Reason::IndefiniteMatrix).
    Cholesky,
}

/// Why a row could not be factored.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fault {
    Singular,
    Overflow,
    /// IC(0) has no use for a row whose diagonal entry is zero.
    ZeroDiagonal,
    LostSign,
}

impl Fault {
    /// For the block of `size` rows that starts at `row`, whose diagonal entry the matrix has `stored` or not.
    pub fn explain(self, row: usize, size: usize, stored: bool) -> Error {
        let block = format!("the pivot block of {size} rows that starts here is singular");
        let (reason, message) = match self {
            Fault::Singular if size > 1 => (Reason::SingularBlock, &block[..]),
            Fault::Singular if stored => (Reason::ZeroPivot, "the incomplete factorisation met a zero pivot"),
            Fault::Singular => {
                (Reason::MissingDiagonal, "the diagonal entry is missing, and elimination leaves it zero")
            }
            Fault::Overflow => (Reason::NonFinite, "the incomplete factors are not finite"),
            Fault::ZeroDiagonal => return bad_diagonal(row, !stored),
            Fault::LostSign => (Reason::IndefiniteMatrix, "a pivot of the incomplete factorisation lost its sign"),
        };
        Error::not_solved(reason, message).at_row(row)
    }
}

enum Stored<T> {
    Host(Box<Forms<Ldu<T>>>),
    Device(Box<DeviceFactors<T>>),
}

pub(crate) struct Factors<T> {
    executor: Arc<Executor>,
    kind: Factorisation,
    stored: Stored<T>,
}

impl<T: Scalar> Factors<T> {
    /// Analyses the pattern of a square matrix with sorted rows. [`factor`](Self::factor) comes next.
    pub fn analyse(a: &Entries<T>, kind: Factorisation) -> Result<Self> {
        let executor = a.executor().clone();
        if let Some(gpu) = &executor.gpu {
            let stored = Stored::Device(Box::new(DeviceFactors::analyse(gpu, a, kind)?));
            return Ok(Factors { executor, kind, stored });
        }
        let team = &executor.team;
        let grain = Grain::for_team(team);
        let plain = match kind {
            Factorisation::Lu { block } => Ldu::for_lu(team, a.host()?.pattern(), block, grain)?,
            Factorisation::Cholesky => Ldu::for_cholesky(team, a.host()?.pattern(), grain)?,
        };
        Ok(Factors { executor, kind, stored: Stored::Host(Box::new(Forms::new(plain))) })
    }

    /// Factors a matrix with the analysed pattern. Cholesky first multiplies the diagonal by
    /// 1 + `shift`. An error carries the smallest local row that failed.
    pub fn factor(&mut self, a: &Entries<T>, shift: f64) -> Result<()> {
        let (plain, others) = match &mut self.stored {
            Stored::Host(forms) => forms.split_mut(),
            Stored::Device(factors) => return factors.factor(a, shift),
        };
        let team = &self.executor.team;
        match self.kind {
            Factorisation::Lu { .. } => plain.factor_lu(team, a.host()?)?,
            Factorisation::Cholesky => plain.factor_cholesky(team, a.host()?, shift)?,
        }
        others.for_each(|(op, form)| form.copy_transposed(team, plain, op == Op::Adjoint));
        Ok(())
    }

    /// Solves op(L D U) y = x in each column. The first transposed or adjoint solve stores those factors.
    pub fn solve(&self, op: Op, x: &Array<T>, y: &mut Array<T>) -> Result<()> {
        let columns = same_columns(x, y)?;
        let op = op.for_scalar::<T>();
        let is_plain = self.kind == Factorisation::Cholesky && op == Op::Adjoint.for_scalar::<T>();
        let op = if is_plain { Op::Plain } else { op };
        let forms = match &self.stored {
            Stored::Host(forms) => forms,
            Stored::Device(factors) => return factors.solve(op, x, y),
        };
        let form = forms.get_or_make(op, || {
            let team = &self.executor.team;
            let mut form = forms.plain().for_transpose(team, Grain::for_team(team))?;
            form.copy_transposed(team, forms.plain(), op == Op::Adjoint);
            Ok(form)
        })?;
        form.solve(&self.executor, columns, x.host()?, y.host_mut()?);
        Ok(())
    }
}
