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
        let fits =
            |column: &Self| layout.check_same(column.layout(), "a column").and(column.check_one_column("a column"));
        let count = columns.iter().try_for_each(fits).map(|()| columns.len());
        context.communicator().agree_on_columns(count, "the vector")?;
        let mut all = Self::from_zeros(context, layout)?;
        all.set_columns(columns.len())?;
        all.pack_slice(columns)?;
        Ok(all)
    }

    /// A copy of each column. Collective.
    pub fn to_columns(&self) -> Result<Vec<Self>> {
        let mut columns = Self::zero_columns(&self.context, &self.layout, self.columns(), "the vector")?;
        self.unpack_slice(&mut columns)?;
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
        if columns > self.array.most_columns() {
            // No rank keeps the room unless all have it, or they would differ on who must agree next time.
            self.array = self.context.communicator().agree(self.array.zeros_with(columns))?;
        }
        self.array.set_columns(columns)
    }

    /// Copies single columns into its first ones, and zeros into the rest.
    pub(crate) fn pack(&mut self, sources: &[&Self]) -> Result<()> {
        columns::pack(&|column| sources[column].array(), sources.len(), &mut self.array)
    }

    /// Copies its first columns out.
    pub(crate) fn unpack(&self, targets: &mut [&mut Self]) -> Result<()> {
        columns::unpack(&self.array, self.layout.local_len(), &mut targets.iter_mut().map(|target| target.array_mut()))
    }

    /// [`pack`](Self::pack) for vectors that lie together.
    pub(crate) fn pack_slice(&mut self, sources: &[Self]) -> Result<()> {
        columns::pack(&|column| sources[column].array(), sources.len(), &mut self.array)
    }

    /// [`unpack`](Self::unpack) for vectors that lie together.
    pub(crate) fn unpack_slice(&self, targets: &mut [Self]) -> Result<()> {
        columns::unpack(&self.array, self.layout.local_len(), &mut targets.iter_mut().map(Self::array_mut))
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

#[cfg(test)]
pub(crate) mod tests {
    use super::*;
    use crate::backend::testing::{COLUMN_COUNTS, assert_same, sample_columns};
    use crate::testing::{Reference, alone, for_each_scalar, on_ranks, spread, uneven};
    use crate::{Context, Op, Operator, PointBlockJacobi, Triangle, TriangularSolve};

    fn square_operators<T: Scalar>(context: &Context, rows: usize) -> [Box<dyn Operator<T>>; 3] {
        let a = Reference::<T>::random(rows, 7, 3).spread(context, &uneven(context, rows, 3, 5));
        let upper = TriangularSolve::new(&a, Triangle::Upper).unwrap();
        let blocks = PointBlockJacobi::new(&a, 3).unwrap();
        [Box::new(a), Box::new(upper), Box::new(blocks)]
    }

    /// Each column gets the bits that it gets alone, and all together take the messages of one.
    pub(crate) fn operators_take_columns<T: Scalar>(context: &Context) {
        const ROWS: usize = 240;
        for operator in square_operators::<T>(context, ROWS) {
            assert!(operator.takes_columns());
            let single = |whole: &Vec<T>| spread(context, operator.domain().unwrap(), whole);
            let samples = sample_columns::<T>(ROWS, 1);
            let messages_of = |x: &Vector<T>, y: &mut Vector<T>| {
                operator.apply_op(Op::Adjoint, x, y).unwrap();
                let before = context.counters();
                operator.apply_op(Op::Adjoint, x, y).unwrap();
                let used = context.counters().since(&before);
                (used.messages(), used.collectives())
            };
            let mut alone = samples.each_ref().map(single);
            let messages: Vec<_> = samples.iter().zip(&mut alone).map(|(x, y)| messages_of(&single(x), y)).collect();
            for count in COLUMN_COUNTS.into_iter().chain([2]) {
                let singles: Vec<_> = samples.iter().cycle().take(count).map(single).collect();
                let mut y = Vector::from_columns(&singles).unwrap();
                assert_eq!(messages_of(&Vector::from_columns(&singles).unwrap(), &mut y), messages[0]);
                for (found, expected) in y.to_columns().unwrap().iter().zip(alone.iter().cycle()) {
                    assert_same(found.as_slice().unwrap(), expected.as_slice().unwrap());
                }
            }
        }
    }

    #[test]
    fn ranks_apply_operators_to_all_columns_at_once() {
        on_ranks(|context| for_each_scalar!(operators_take_columns(context)));
    }

    #[test]
    fn other_numbers_of_columns_are_errors() {
        let context = alone(1);
        let ones = |count| {
            let singles: Vec<_> = (0..count).map(|_| Vector::from_vec(&context, vec![1.0; 6]).unwrap()).collect();
            Vector::from_columns(&singles).unwrap()
        };
        for operator in square_operators::<f64>(&context, 6) {
            let error = operator.apply(&ones(3), &mut ones(2)).unwrap_err();
            assert_eq!(error.to_string(), "the vector for the result has 2 columns, but 3 are needed");
        }
    }
}
