//! The checks of vectors and grid fields.

use super::trial::{Number, Trial};
use krylith::grid::{Batch, Field, Grid, Statistic};
use krylith::{Complex, Reduce, Reductions, Result, Vector};

/// More than one kernel takes at a time.
const MANY: usize = 19;

pub fn updates<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let (x, mut y, mut out) =
        (trial.sample(trial.rows, 1)?, trial.sample(trial.rows, 2)?, trial.sample(trial.rows, 3)?);
    let (alpha, beta, zero) = (T::new(1.5, -0.25), T::new(0.75, 0.5), T::new(0.0, 0.0));
    let many: Vec<_> = (0..MANY).map(|k| (T::new(1.0 / (k + 1) as f64, 0.125), [&x, &y][k % 2])).collect();
    let mut check = |what: &str, update: &dyn Fn(&mut Vector<T>) -> Result<()>| {
        update(&mut out)?;
        trial.note(what, &out)
    };
    check("scale", &|out| out.scale(alpha))?;
    check("axpby", &|out| out.axpby(alpha, &x, beta))?;
    check("axpbypcz", &|out| out.axpbypcz(alpha, &x, beta, &y, alpha))?;
    check("many-vector axpy", &|out| out.axpy_many(&many))?;
    check("conjugate", &Vector::conjugate)?;
    check("fill", &|out| out.fill(T::new(f64::NAN, 1.0)))?;
    check("overwriting NaN", &|out| out.waxpy(alpha, &x, &y))?;
    check("copy", &|out| out.copy_from(&x))?;
    check("product", &|out| out.pointwise_product(&x, &y))?;
    check("quotient", &|out| out.pointwise_quotient(&x, &y))?;
    check("quotient by zero", &|out| out.pointwise_quotient(&x, &x.zeros_like()?))?;
    check("a zero coefficient", &|out| out.scale(zero))?;
    check("random fill", &|out| out.fill_random(7))?;
    out.swap(&mut y)?;
    trial.note("swap", &out)?;
    trial.note("swap's other vector", &y)?;

    let mut narrow = Vector::<Complex<f32>>::zeros(&trial.context, x.layout())?;
    narrow.convert_from(&x)?;
    let narrow: Vec<T> = narrow.as_slice()?.iter().map(|value| T::new(value.re.into(), value.im.into())).collect();
    trial.note_values("conversion", &narrow);

    let mut ghosted = Vector::with_ghosts(&trial.context, x.layout(), &[trial.rows - 1, 0, 5, 0])?;
    ghosted.copy_from(&x)?;
    ghosted.end_update(ghosted.begin_forward()?)?;
    ghosted.end_update(ghosted.begin_reverse(Reduce::Sum)?)?;
    trial.note_values("ghost updates", ghosted.as_ghosted_slice()?);
    Ok(())
}

pub fn reductions<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    // Squares of these leave the range of the type.
    let extreme = if T::ROUNDING < 1e-10 { 1e200 } else { 1e30 };
    let cases = [("plain", 1.0), ("huge", extreme), ("tiny", 1.0 / extreme), ("NaN", f64::NAN)];
    for (len, (case, factor)) in [0, 1, 77, trial.rows].into_iter().flat_map(|len| cases.map(|case| (len, case))) {
        let (mut x, y) = (trial.sample(len, 1)?, trial.sample(len, 2)?);
        let changed = x.as_mut_slice()?.iter_mut().skip(if factor.is_nan() { len / 2 } else { 0 });
        changed.take(if factor.is_nan() { 1 } else { len }).for_each(|entry| *entry *= T::new(factor, 0.0));
        let all = Reductions::new().dot(&x, &y).sum(&x).norm1(&x).norm2(&x).norm_inf(&x).dot_unconjugated(&x, &y);
        let all = if T::IS_REAL { all.minimum(&x).maximum(&x) } else { all };
        let names = ["dot", "sum", "norm1", "norm2", "norm_inf", "unconjugated dot", "minimum", "maximum"];
        for (name, value) in names.into_iter().zip(all.begin()?.finish()?) {
            trial.note_values(format!("{name} of {len} {case} entries"), &[value]);
        }
    }
    let others = (0..MANY).map(|seed| trial.sample(trial.rows, seed)).collect::<Result<Vec<_>>>()?;
    trial.note_values("many dots", &others[0].dot_many(&others.iter().collect::<Vec<_>>())?);
    Ok(())
}

/// These sums and copies are exact, so they must have the CPU's bits.
pub fn grids<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    use Statistic::*;
    let (context, shape) = (trial.context.clone(), [trial.rows / 35, 5, 7]);
    let (len, inner) = (shape.iter().product(), [1..shape[0], 1..4, 2..6]);
    let mut statistics = vec![Count, Sum, Mean, Norm1, Norm2, Norm3, Norm4, NormInf];
    statistics.extend([Minimum, Maximum].into_iter().filter(|_| T::IS_REAL));
    let weights = Vector::from_vec(&context, (0..len).map(|at| (at % 5) as f32 / 3.0).collect())?;
    let mask: Vec<u8> = (0..len).map(|at| u8::from(at != 44)).collect();
    trial.tolerance = 0.0;
    for special in [1.0, f64::INFINITY, f64::NAN] {
        let mut x = trial.sample(len, 1)?;
        for (at, entry) in x.as_mut_slice()?.iter_mut().enumerate() {
            let factor = (-3f64).powi((at * at % 101) as i32 - 50);
            *entry = if at == 44 { T::new(special, 0.0) } else { *entry * T::new(factor, 0.0) };
        }
        let boxed = Field::in_box(&context, &x, &shape, &inner);
        let weighted = boxed.clone().weighted(Field::in_box(&context, &weights, &shape, &inner));
        let masked = Field::array(&context, &x).weighted(Field::array(&context, &mask));
        for (what, field) in [("box", boxed), ("weighted box", weighted), ("masked array", masked)] {
            for (statistic, value) in statistics.iter().zip(Batch::new().statistics(&field, &statistics).run()?) {
                trial.note_values(format!("{statistic} of a {what} with an entry {special}"), &[value.to()?]);
            }
        }
    }
    let bad = Vector::from_vec(&context, vec![1.0, 0.0, -1.0, f64::NAN])?;
    let refusal = Field::array(&context, &bad).weighted(Field::array(&context, &bad)).reduce::<f64, 1>([Sum]);
    trial.note_count("the first bad weight", refusal.err().and_then(|fault| fault.to_string().find("point 3")));
    ghosts(trial)
}

/// Faces, edges and corners, a direction that is not periodic, and ghost layers wider than the grid.
fn ghosts<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    for (shape, widths, periodic) in [
        (&[trial.rows / 35, 5, 7][..], &[1, 2, 1][..], &[true; 3][..]),
        (&[4, 3, 2, 5], &[1, 0, 3, 1], &[false, true, true, true]),
        (&[3], &[7], &[true]),
    ] {
        let grid = Grid::builder(&trial.context, shape).ghosts(widths).periodic(periodic).build()?;
        // A kernel writes the copy, so it is on the device.
        let mut field = trial.sample(grid.local_len(), 1)?.duplicate()?;
        grid.exchange(&mut field)?;
        trial.note(format!("ghosts of a grid of shape {shape:?}"), &field)?;
    }
    Ok(())
}
