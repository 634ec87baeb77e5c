//! What factors of any scalar type tell, in the caller's arrays.

use crate::arguments::{Array, invalid};
use crate::factors::{KRYLITH_DIAGONAL, KRYLITH_LOWER, KRYLITH_UPPER, KrylithFactor};
use krylith::memory::collected;
use krylith::{Factors, Matrix, Op, Result, Scalar, Vector};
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

fn check_base(base: c_int) -> Result<()> {
    if (0..=1).contains(&base) { Ok(()) } else { Err(invalid(format!("`base` is {base}, but must be 0 or 1"))) }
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

fn own_entries<T: Scalar>(matrix: &Matrix<T>) -> Result<usize> {
    matrix.layout().owned().map(|row| Ok(matrix.row(row)?.len())).sum()
}

/// # Safety
/// The arrays are writable.
unsafe fn store_csr<T: Scalar>(matrix: &Matrix<T>, base: i64, [starts, columns, values]: [Array; 3]) -> Result<()> {
    let count = own_entries(matrix)?;
    if values.rows() != count {
        return Err(invalid(format!("`entries` is {}, but the factor has {count}", values.rows())));
    }
    let mut at = 0;
    // SAFETY: the caller's promise.
    unsafe {
        starts.store_at(0, &[base])?;
        for (line, row) in matrix.layout().owned().enumerate() {
            for (column, value) in matrix.row(row)? {
                columns.store_at(at, &[column as i64 + base])?;
                values.store_at(at, &[value])?;
                at += 1;
            }
            starts.store_at(line + 1, &[at as i64 + base])?;
        }
    }
    Ok(())
}

/// Overwrites `x` with the images of the columns of `b`, in the layout of `a`. Collective.
///
/// # Safety
/// `x` is writable.
unsafe fn store_images<T: Scalar>(
    a: &Matrix<T>,
    [b, x]: [Array; 2],
    map: impl Fn(&Vector<T>, &mut Vector<T>) -> Result<()>,
) -> Result<()> {
    let columns = b.vectors(a, "`b`")?;
    for (first, group) in (0..).step_by(GROUP).zip(columns.chunks(GROUP)) {
        let group = Vector::from_columns(group)?;
        let mut images = group.zeros_like()?;
        map(&group, &mut images)?;
        for (column, image) in (first..).zip(images.to_columns()?) {
            let stored = image.as_slice().and_then(|items| {
                // SAFETY: the caller's promise; b has been copied.
                unsafe { x.store_at(column * items.len(), items) }
            });
            a.context().communicator().agree(stored)?;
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
            Query::Csr(factor, base, [starts, columns, values]) => {
                check_factor(factor).and(check_base(base))?;
                if starts.rows() != rows + 1 {
                    let given = starts.rows() as i64 - 1;
                    return Err(invalid(format!("`rows` is {given}, but the matrix has {rows}")));
                }
                starts.check::<i64>(rows + 1)?;
                columns.check::<i64>(values.rows()).and(values.check::<T>(values.rows()))
            }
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
                    ranks.agree(store_csr(&copy_of(factors, factor)?, base.into(), arrays))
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
                    store_images(a, arrays, |b, x| substitute(factors, op, b, x))
                }
            }
        }
    }
}
