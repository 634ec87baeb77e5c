//! What factors of any scalar type tell, in the caller's arrays.

use crate::arguments::{Array, invalid};
use crate::conventions::check_base;
use crate::factors::{KRYLITH_DIAGONAL, KRYLITH_LOWER, KRYLITH_UPPER, KrylithFactor};
use crate::matrix::csr::{check_csr, own_entries, store_csr};
use krylith::memory::collected;
use krylith::{Context, Factors, Layout, Matrix, Op, Result, Scalar, Vector};
use std::ffi::c_int;

/// The most columns that are substituted side by side.
const GROUP: usize = 16;

/// A question, with the arrays for its answer. Indices count from the `c_int`.
pub enum Query {
    /// The sign and the logarithm.
    Slogdet([Array; 2]),
    Inertia([Array; 3]),
    Condition(Array),
    InverseDiagonal(Array),
    Entries(KrylithFactor, Array),
    /// The starts, the columns and the values.
    Csr(KrylithFactor, c_int, [Array; 3]),
    Orders(c_int, [Array; 2]),
    Scales([Array; 2]),
    /// b and x.
    Triangle(KrylithFactor, Op, [Array; 2]),
}

fn check_factor(factor: KrylithFactor) -> Result<()> {
    match factor {
        KRYLITH_LOWER | KRYLITH_DIAGONAL | KRYLITH_UPPER => Ok(()),
        _ => Err(invalid(format!("`factor` is {factor}, not KRYLITH_LOWER, KRYLITH_DIAGONAL or KRYLITH_UPPER"))),
    }
}

fn check_all<V>(arrays: &[Array], rows: usize) -> Result<()> {
    arrays.iter().try_for_each(|array| array.check::<V>(rows))
}

fn copy_of<T: Scalar>(factors: &Factors<T>, factor: KrylithFactor) -> Result<Matrix<T>> {
    match factor {
        KRYLITH_LOWER => factors.lower(),
        KRYLITH_DIAGONAL => factors.diagonal(),
        _ => factors.upper(),
    }
}

/// Overwrites `x` with the images of the columns of `b`. Collective.
///
/// # Safety
/// `x` is writable.
pub unsafe fn store_images<T: Scalar>(
    context: &Context,
    layout: &Layout,
    [b, x]: [Array; 2],
    map: impl Fn(&Vector<T>, &mut Vector<T>) -> Result<()>,
) -> Result<()> {
    let columns = b.vectors(context, layout, "the right-hand sides")?;
    for (first, group) in (0..).step_by(GROUP).zip(columns.chunks(GROUP)) {
        let group = Vector::from_columns(group)?;
        let mut images = group.zeros_like()?;
        map(&group, &mut images)?;
        for (column, image) in (first..).zip(images.to_columns()?) {
            let stored = image.as_slice().and_then(|items| {
                // SAFETY: the caller's promise; b has been copied.
                unsafe { x.store_at(column * items.len(), items) }
            });
            context.communicator().agree(stored)?;
        }
    }
    Ok(())
}

impl Query {
    /// Refuses all that can be told without the factors, so that nothing is written then.
    fn check<T>(&self, rows: usize) -> Result<()> {
        match *self {
            Query::Slogdet([sign, logarithm]) => sign.check::<T>(1).and(logarithm.check::<f64>(1)),
            Query::Inertia(counts) => check_all::<i64>(&counts, 1),
            Query::Condition(out) => out.check::<f64>(1),
            Query::InverseDiagonal(out) => out.check::<T>(rows),
            Query::Entries(factor, out) => check_factor(factor).and(out.check::<i64>(1)),
            Query::Csr(factor, base, arrays) => check_factor(factor).and(check_csr::<T>(rows, base, arrays)),
            Query::Orders(base, orders) => check_base(base).and(check_all::<i64>(&orders, rows)),
            Query::Scales(scales) => check_all::<f64>(&scales, rows),
            Query::Triangle(KRYLITH_LOWER | KRYLITH_UPPER, _, arrays) => check_all::<T>(&arrays, rows),
            Query::Triangle(factor, ..) => {
                Err(invalid(format!("`factor` is {factor}, not KRYLITH_LOWER or KRYLITH_UPPER")))
            }
        }
    }

    /// For the factors of `a`. Collective.
    ///
    /// # Safety
    /// The arrays for the answer are writable.
    pub unsafe fn answer<T: Scalar>(self, a: &Matrix<T>, factors: &Factors<T>) -> Result<()> {
        let ranks = a.context().communicator();
        ranks.agree(self.check::<T>(a.layout().local_len()))?;
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Query::Slogdet([sign, logarithm]) => {
                    let found = factors.slogdet()?;
                    sign.store(&[found.0])?;
                    logarithm.store(&[found.1])
                }
                Query::Inertia(counts) => {
                    let found = factors.inertia()?;
                    let found = [found.positive, found.negative, found.zero];
                    counts.iter().zip(found).try_for_each(|(out, count)| out.store(&[count as i64]))
                }
                Query::Condition(out) => out.store(&[factors.condition()?]),
                Query::InverseDiagonal(out) => out.store(ranks.agree(factors.inverse_diagonal()?.as_slice())?),
                Query::Entries(factor, out) => {
                    out.store(&[ranks.agree(own_entries(&copy_of(factors, factor)?))? as i64])
                }
                Query::Csr(factor, base, arrays) => {
                    ranks.agree(store_csr(&copy_of(factors, factor)?, "factor", base.into(), arrays))
                }
                Query::Orders(base, [rows, columns]) => {
                    let counted = |order: Vec<usize>| {
                        ranks.agree(collected(order.into_iter().map(|line| line as i64 + i64::from(base))))
                    };
                    rows.store(&counted(factors.row_order()?)?)?;
                    columns.store(&counted(factors.column_order()?)?)
                }
                Query::Scales([rows, columns]) => {
                    rows.store(&factors.row_scales()?)?;
                    columns.store(&factors.column_scales()?)
                }
                Query::Triangle(factor, op, arrays) => {
                    let substitute = if factor == KRYLITH_LOWER { Factors::solve_lower } else { Factors::solve_upper };
                    store_images(a.context(), a.layout(), arrays, |b, x| substitute(factors, op, b, x))
                }
            }
        }
    }
}
