//! The kernels that read a matrix's CSR row by row, for set-up and verification.

use super::array::Array;
use super::cpu;
use super::cpu::sparse::values;
use super::entries::Entries;
use super::gpu::launch::Kind;
use crate::base::error::Result;
use crate::base::scalar::Scalar;

/// One value for each row.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum RowSummary {
    /// The entry in the row's own column, or zero.
    Diagonal,
    /// The reciprocal of the largest modulus, at most the type's largest number; 1 for a row of zeros.
    InverseLargest,
    /// How many of the diagonal's two sides lack a [strong](STRONG) entry; but 3 if the diagonal is not stored,
    /// or no other entry is nonzero.
    Detachment,
    /// 1 if the diagonal entry is the only nonzero, 2 if there is none, and else 0.
    Isolation,
    /// The reciprocal of the diagonal entry if that is the only nonzero, and else 0.
    FixingInverse,
    /// The modulus of the diagonal entry if that is above the [strong](STRONG) share, and else 0.
    StrongDiagonal,
    /// The number of stored entries.
    Length,
    /// The sum of the entries, in their order.
    Sum,
}

/// An entry of at least this share of its row's largest can tie two unknowns together. `rows.c` has it too.
pub(crate) const STRONG: f64 = 1e-4;

impl<T: Scalar> Entries<T> {
    pub fn summarise(&self, summary: RowSummary, out: &mut Array<T>) -> Result<()> {
        if let Some(gpu) = &self.executor().gpu {
            let (pattern, values) = (self.device_pattern(gpu)?, self.device_values(gpu)?);
            return pattern.summarise(gpu, Kind::of::<T>(), values, summary, out.device_output(gpu, pattern.rows)?);
        }
        cpu::rows::summarise(&self.executor().team, self.host()?, summary, out.host_mut()?);
        Ok(())
    }

    /// `out = |A| |x|`, each row summed in an order of its own. Columns from `owned` on are entries of `ghosts`.
    pub fn magnitude_product(&self, x: &Array<T>, owned: usize, ghosts: &Array<T>, out: &mut Array<T>) -> Result<()> {
        if let Some(gpu) = &self.executor().gpu {
            let (pattern, inputs) = (self.device_pattern(gpu)?, (x.device(gpu)?, owned, ghosts.device(gpu)?));
            let (values, out) = (self.device_values(gpu)?, out.device_output(gpu, pattern.rows)?);
            return pattern.magnitude_product(gpu, Kind::of::<T>(), values, inputs, out);
        }
        let (team, x) = (&self.executor().team, &x.host()?[..owned]);
        cpu::rows::magnitude_product(team, self.host()?, x, ghosts.host()?, out.host_mut()?);
        Ok(())
    }

    /// Lowers each `wanted` column's item of `least` to the least of its rows' `tops` over the modulus of their entry.
    pub fn lower_to_quotients(&self, tops: &Array<T>, wanted: &[bool], least: &mut [f64]) -> Result<()> {
        let mut lower = |column: usize, quotient: f64| least[column] = least[column].min(quotient);
        if self.executor().gpu.is_some() {
            let quotients = self.on_device()?.least_quotients(tops)?.into_iter().enumerate();
            quotients.filter(|found| wanted[found.0]).for_each(|(column, quotient)| lower(column, quotient));
            return Ok(());
        }
        let a = self.host()?;
        for (row, top) in tops.host()?.iter().enumerate().take(a.rows()) {
            for (column, value) in a.pairs(row).filter(|entry| wanted[entry.0 as usize]) {
                lower(column as usize, top.real() / value.modulus());
            }
        }
        Ok(())
    }

    /// `out = b − A x` as if it were summed in twice double precision. No `b` means zero. `inputs` are as for
    /// [`magnitude_product`](Self::magnitude_product).
    pub fn compensated_residual(
        &self,
        b: Option<&Array<T>>,
        (x, owned, ghosts): (&Array<T>, usize, &Array<T>),
        out: &mut Array<T>,
    ) -> Result<()> {
        if let Some(gpu) = &self.executor().gpu {
            let pattern = self.device_pattern(gpu)?;
            let b = b.map(|b| b.device(gpu)).transpose()?;
            let inputs = (x.device(gpu)?, owned, ghosts.device(gpu)?);
            let out = out.device_output(gpu, pattern.rows)?;
            return pattern.compensated_residual(gpu, Kind::of::<T>(), self.device_values(gpu)?, b, inputs, out);
        }
        let b = b.map(Array::host).transpose()?;
        cpu::rows::compensated_residual(
            self.team(),
            self.host()?,
            b,
            &x.host()?[..owned],
            ghosts.host()?,
            out.host_mut()?,
        );
        Ok(())
    }

    /// The first row with a value that is NaN or infinite.
    pub fn first_not_finite(&self) -> Result<Option<usize>> {
        match self.device_only() {
            Some(_) => self.on_device()?.first_not_finite(),
            None => Ok(values::first_not_finite(self.team(), self.host()?)),
        }
    }
}
