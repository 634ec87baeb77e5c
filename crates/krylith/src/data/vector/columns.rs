//! Several columns in one vector, side by side within each row.

use super::Vector;
use crate::backend::columns;
use crate::base::error::{Result, ensure};
use crate::base::scalar::{Scalar, larger};

impl<T: Scalar> Vector<T> {
    /// Copies vectors of one layout side by side, so that an operator reads its matrix once for all. Collective.
    ///
    /// Updates and reductions treat all its entries alike, and its slices hold row after row. Beside it, a vector
    /// of one column that is only read stands for that column repeated.
    ///
    /// ```
    /// use krylith::{Context, Vector};
    ///
    /// let context = Context::default();
    /// let first = Vector::from_vec(&context, vec![1.0, 2.0])?;
    /// let second = Vector::from_vec(&context, vec![3.0, 4.0])?;
    /// let both = Vector::from_columns(&[first, second])?;
    /// assert_eq!(both.as_slice()?, [1.0, 3.0, 2.0, 4.0]);
    /// assert_eq!(both.to_columns()?[1].as_slice()?, [3.0, 4.0]);
    /// # Ok::<(), krylith::Error>(())
    /// ```
    pub fn from_columns(columns: &[Self]) -> Result<Self> {
        ensure!(!columns.is_empty(), "a vector needs at least one column");
        let Vector { context, layout, .. } = &columns[0];
        context.communicator().agree_on_columns(Ok(columns.len()), "the vector")?;
        for column in columns {
            layout.check_same(column.layout(), "a column")?;
            column.check_one_column("a column")?;
        }
        let mut all = Self::from_zeros(context, layout)?;
        all.set_columns(columns.len())?;
        all.pack(&columns.iter().collect::<Vec<_>>())?;
        Ok(all)
    }

    /// A copy of each column. Collective.
    pub fn to_columns(&self) -> Result<Vec<Self>> {
        let mut columns = Self::zero_columns(&self.context, &self.layout, self.columns(), "the vector")?;
        self.unpack(&mut columns.iter_mut().collect::<Vec<_>>())?;
        Ok(columns)
    }

    /// The number of columns: 1 unless it comes from [`from_columns`](Self::from_columns).
    pub fn columns(&self) -> usize {
        self.array.columns()
    }

    pub(crate) fn check_one_column(&self, what: &str) -> Result<()> {
        ensure!(self.columns() == 1, "{what} must have one column, but has {}", self.columns());
        Ok(())
    }

    /// For a work vector, whose entries are lost if the number changes. Collective if it has never had so many.
    pub(crate) fn set_columns(&mut self, columns: usize) -> Result<()> {
        let grows = columns > self.array.most_columns();
        let outcome = self.array.set_columns(columns);
        if grows { self.context.communicator().agree(outcome) } else { outcome }
    }

    /// Copies single columns into its first ones, and zeros into the rest.
    pub(crate) fn pack(&mut self, sources: &[&Self]) -> Result<()> {
        columns::pack(&|column| sources[column].array(), sources.len(), &mut self.array)
    }

    /// Copies its first columns out.
    pub(crate) fn unpack(&self, targets: &mut [&mut Self]) -> Result<()> {
        columns::unpack(&self.array, &mut targets.iter_mut().map(|target| target.array_mut()))
    }

    /// Writes each column's maximum norm. Collective.
    pub(crate) fn column_norms_inf(&self, norms: &mut [f64]) -> Result<()> {
        if let [norm] = norms {
            *norm = self.norm_inf()?;
            return Ok(());
        }
        columns::peaks(&self.array, norms)?;
        self.context.communicator().fold_each(norms, None, larger)
    }

    /// `self = x` with each column times its factor, formed in double precision.
    pub(crate) fn convert_scaled<U: Scalar>(&mut self, x: &Vector<U>, factors: &[f64]) -> Result<()> {
        columns::convert(&x.array, factors, self.layout.local_len(), &mut self.array)
    }
}
