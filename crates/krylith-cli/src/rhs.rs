//! Where the right-hand sides come from.

use crate::console::Console;
use crate::outcome::Failure;
use crate::system::{Input, MatrixSource};
use krylith::{Context, Matrix, Scalar, Vector};

const MADE_UP: &str = "the matrix times ones";

/// A matrix, and the columns of `--rhs`, else the first vector that is stored with it, else A times ones.
pub struct System<T: Scalar> {
    pub a: Matrix<T>,
    pub b: Vec<Vector<T>>,
    pub rhs_origin: String,
}

/// Row by row, since a product would build the storage format outside the timed set-up.
fn times_ones<T: Scalar>(a: &Matrix<T>) -> krylith::Result<Vector<T>> {
    let mut b = a.zero_vector()?;
    for (row, sum) in a.layout().owned().zip(b.as_mut_slice()?) {
        a.row(row)?.for_each(|(_, value)| *sum += value);
    }
    Ok(b)
}

impl<T: Scalar> System<T> {
    pub fn load(
        context: &Context,
        console: &Console,
        source: MatrixSource,
        block_size: Option<usize>,
        given: Option<Input>,
    ) -> Result<Self, Failure> {
        if let Some(given) = given {
            let a = source.load(context, console, block_size)?;
            let rhs_origin = given.path.display().to_string();
            return Ok(System { b: given.vectors(console, a.layout())?, a, rhs_origin });
        }
        let (a, mut b) = source.load_with_vectors(context, console, block_size)?;
        let rhs_origin = match b.len() {
            0 => MADE_UP.into(),
            1 => "the vector stored with the matrix".into(),
            count => format!("the first of the {count} vectors stored with the matrix"),
        };
        b.truncate(1);
        if b.is_empty() {
            b.push(times_ones(&a)?);
        }
        Ok(System { a, b, rhs_origin })
    }
}

/// For a failure that has no report in which to say so.
pub fn disclose_if_made_up(console: &Console, rhs_origin: &str) {
    if rhs_origin == MADE_UP {
        console.note(format_args!("no right-hand side was given, so it is {MADE_UP}"));
    }
}
