//! The checks of ILU(0) and IC(0).

use super::samples::Sample;
use super::solvers::named;
use super::trial::{Number, Trial};
use krylith::{Matrix, Method, Op, Operator, Preconditioner, PreconditionerKind as Pc, Result};

fn factored<T: Number>(a: &Matrix<T>, pc: Pc) -> Result<Preconditioner<T>> {
    Preconditioner::new(a, &named(Method::Gmres, pc))
}

pub fn incomplete<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let rows = trial.rows;
    trial.tolerance = 1000.0 * T::ROUNDING;
    for (name, sample, block, pc) in [
        ("stencil", Sample::stencil(rows), 1, Pc::Ic0),
        ("uneven rows", Sample::uneven(rows), 1, Pc::Ic0),
        ("uneven rows", Sample::uneven(rows), 1, Pc::Ilu0),
        ("blocks", Sample::blocked(rows), 3, Pc::Ilu0),
        ("sparse blocks", Sample::stencil(rows / 2 * 2), 2, Pc::Ilu0),
        ("large blocks", Sample::pivoting(&[18; 3]), 18, Pc::Ilu0),
    ] {
        let what = format!("{pc} of {name}");
        let x = trial.sample(sample.width, 1)?;
        let mut a = sample.matrix(&trial.context)?.with_block_size(block)?;
        let mut factors = factored(&a, pc)?;
        let mut y = x.zeros_like()?;
        factors.apply_op(Op::Adjoint, &x, &mut y)?;
        trial.note(&what, &y)?;
        let mut stronger = sample;
        stronger.scale_diagonal(1.5);
        a.set_values(&stronger.values)?;
        factors.refresh(&a)?;
        trial.note_forms(&format!("{what} with new values"), &factors, &x)?;
    }
    subdomains(trial)?;
    shifts(trial)?;
    faults(trial)
}

fn subdomains<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let a = Sample::stencil(trial.rows).matrix(&trial.context)?;
    let mut options = named(Method::Gmres, Pc::Schwarz);
    options.pc.schwarz.subdomains = 3;
    options.pc.overlap = 0;
    let mut y = a.zero_vector()?;
    Preconditioner::new(&a, &options)?.apply(&trial.sample(trial.rows, 1)?, &mut y)?;
    trial.note("ilu0 of three subdomains", &y)
}

/// The note has the size of the shift.
fn shifts<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let mut weak = Sample::<T>::stencil(36);
    weak.scale_diagonal(0.4);
    let notes = factored(&weak.matrix(&trial.context)?, Pc::Ic0)?.notes();
    trial.note_message("note on the shift of ic0", notes.first())
}

/// The error has the first bad row, and its cause.
fn faults<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let mut cleared = Sample::<T>::stencil(90);
    [70, 40].into_iter().for_each(|row| cleared.clear_row(row));
    let hollow = Sample::pivoting(&[1, 1, 2, 2]);
    for (name, sample, block, pc) in [
        ("a zero row", &cleared, 1, Pc::Ilu0),
        ("a zero row in a block", &cleared, 3, Pc::Ilu0),
        ("a zero row", &cleared, 1, Pc::Ic0),
        ("a missing diagonal entry", &hollow, 1, Pc::Ilu0),
    ] {
        let fault = factored(&sample.matrix(&trial.context)?.with_block_size(block)?, pc).err();
        trial.note_message(&format!("error of {pc} with {name}"), fault)?;
    }
    Ok(())
}
