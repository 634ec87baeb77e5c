//! A preconditioner that is stored and applied in single precision, which halves the bytes that it reads.

use crate::base::error::Result;
use crate::base::lock;
use crate::base::scalar::{Op, Scalar, power_of_two_near};
use crate::comm::layout::Layout;
use crate::data::matrix::Matrix;
use crate::data::operator::{Node, Operator, square_operator};
use crate::data::pool::Pool;
use crate::data::vector::Vector;
use std::sync::Mutex;

/// The size that right-hand sides are scaled to. It errs on the large side, because subnormal numbers are slow.
const LIFT: f64 = (1 << 20) as f64;
const PLACE: &str = "in single precision";

/// Sets the powers of two that bring each column of `b` well into the range of single precision. Collective, unless the
/// columns are known to have a size near one.
pub(super) fn choose_scales<T: Scalar>(b: &Vector<T>, is_normalised: bool, scales: &mut Vec<f64>) -> Result<()> {
    scales.clear();
    scales.resize(b.columns(), 1.0);
    if !is_normalised {
        b.column_norms_inf(scales)?;
    }
    for scale in scales {
        *scale = LIFT / power_of_two_near(*scale).max(2f64.powi(-1000));
    }
    Ok(())
}

pub(crate) struct Rounded<T: Scalar> {
    layout: Layout,
    inner: Node<T::Single>,
    work: Mutex<(Pool<T::Single>, Vec<f64>)>,
}

impl<T: Scalar> Rounded<T> {
    /// Collective.
    pub fn new(a: &Matrix<T>, build: impl FnOnce(&Matrix<T::Single>) -> Result<Node<T::Single>>) -> Result<Self> {
        let work = Mutex::new((Pool::new(a.context(), a.layout()), Vec::new()));
        Ok(Rounded {
            layout: a.layout().clone(),
            inner: build(&a.converted(1.0)?).map_err(|error| error.within(PLACE))?,
            work,
        })
    }

    fn apply_scaled(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>, is_normalised: bool) -> Result<()> {
        let (pool, scales) = &mut *lock(&self.work);
        let [load, solution] = pool.take_columns(b.columns())?;
        choose_scales(b, is_normalised, scales)?;
        load.convert_scaled(b, scales)?;
        self.inner.apply_op(op, load, solution)?;
        scales.iter_mut().for_each(|scale| *scale = scale.recip());
        x.convert_scaled(solution, scales)
    }
}

impl<T: Scalar> Operator<T> for Rounded<T> {
    square_operator!(|this| &this.layout);

    fn apply_op(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.apply_scaled(op, b, x, false)
    }

    fn apply_normalised(&self, op: Op, b: &Vector<T>, x: &mut Vector<T>) -> Result<()> {
        self.apply_scaled(op, b, x, true)
    }

    fn refresh(&mut self, a: &Matrix<T>) -> Result<()> {
        self.inner.refresh(&a.converted(1.0)?).map_err(|error| error.within(PLACE))
    }

    /// Rounding is not linear enough for GMRES to form its solution at the end.
    fn varies(&self) -> bool {
        true
    }

    fn notes(&self) -> Vec<String> {
        self.inner.notes()
    }
}
