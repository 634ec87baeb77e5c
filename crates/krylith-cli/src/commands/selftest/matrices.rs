//! The checks of the kernels that read a matrix.

use super::samples::Sample;
use super::trial::{Number, Trial};
use krylith::{
    Device, DeviceMemory, Matrix, Op, Operator, PointBlockJacobi, Result, Triangle, TriangularSolve, Vector,
};

pub fn products<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let rows = trial.rows;
    for (what, sample) in
        [("stencil", Sample::stencil(rows)), ("blocks", Sample::blocked(rows)), ("uneven rows", Sample::uneven(rows))]
    {
        let (mut a, mut x) = (sample.matrix(&trial.context)?, trial.sample(sample.width, 1)?);
        trial.note_forms(what, &a, &x)?;
        trial.note(format!("diagonal of {what}"), &a.diagonal()?)?;
        // The NaN must reach the rows that hold its column, and no others.
        x.as_mut_slice()?[33] = T::new(f64::NAN, 0.0);
        a.set_values(&sample.other_values())?;
        trial.note_forms(&format!("{what} with new values"), &a, &x)?;
    }
    let a = Sample::wide(rows).matrix(&trial.context)?;
    let mut y = trial.sample(rows, 2)?;
    a.apply(&trial.sample(a.shape().1, 1)?, &mut y)?;
    trial.note("wide matrix", &y)
}

pub fn blocks<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let mixed = (0..trial.rows / 6).map(|block| 1 + block * 7 % 11).collect();
    // Above 16 rows a group inverts a block. From 2100 rows on, one has more rows than the group has threads.
    let large = vec![17, 16, 3, 20, (trial.rows / 7).min(300), 33];
    for sizes in [vec![1; trial.rows], vec![3; trial.rows / 3], vec![8; trial.rows / 8], mixed, vec![18; 5], large] {
        let (what, mut sample) = (format!("blocks of {}, {}, ... rows", sizes[0], sizes[1]), Sample::pivoting(&sizes));
        let mut inverse = PointBlockJacobi::with_sizes(&sample.matrix(&trial.context)?, &sizes)?;
        trial.note_forms(&what, &inverse, &trial.sample(sample.width, 1)?)?;
        [50, 80].into_iter().for_each(|row| sample.clear_row(row));
        let singular = inverse.refresh(&sample.matrix(&trial.context)?).err();
        trial.note_count(format!("first singular of the {what}"), singular.and_then(|fault| fault.row()));
    }
    Ok(())
}

pub fn triangles<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    use Triangle::*;
    let (rows, x) = (trial.rows, trial.sample(trial.rows, 1)?);
    let (stencil, mut uneven) = (Sample::stencil(rows), Sample::uneven(rows));
    for (name, sample, triangles) in
        [("stencil", &stencil, &[Lower][..]), ("uneven rows", &uneven, &[Upper, UnitLower])]
    {
        let mut a = sample.matrix(&trial.context)?;
        for &triangle in triangles {
            let (what, mut solver) = (format!("{triangle:?} of {name}"), TriangularSolve::new(&a, triangle)?);
            trial.note_count(format!("levels in {what}"), Some(solver.levels()));
            trial.note_count(format!("longest row in {what}"), Some(solver.longest_row()));
            trial.note_forms(&what, &solver, &x)?;
            a.set_values(&sample.other_values())?;
            solver.refresh(&a)?;
            let mut y = x.duplicate()?;
            y.as_mut_slice()?[rows / 2] = T::new(f64::NAN, 0.0);
            solver.solve_in_place(Op::Plain, T::new(0.5, 2.0), &mut y)?;
            trial.note(format!("{what} with new values, in place, with a NaN"), &y)?;
        }
    }
    [70, 40].into_iter().for_each(|row| uneven.clear_row(row));
    for (what, sample) in [("zero", uneven), ("missing", Sample::pivoting(&[1, 1, 2, 2]))] {
        let fault = TriangularSolve::new(&sample.matrix(&trial.context)?, Lower).err();
        trial.note_count(format!("first {what} pivot"), fault.as_ref().and_then(|fault| fault.row()));
        trial.note_count(format!("cause of the {what} pivot"), fault.and_then(|fault| fault.to_string().find(what)));
    }
    Ok(())
}

/// Each operator on several columns at once, which must get the bits that they get alone.
pub fn columns<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let rows = trial.rows / 3 * 3;
    let a = Sample::uneven(rows).matrix(&trial.context)?;
    let operators: [(&str, &dyn Operator<T>); 3] = [
        ("product", &a),
        ("blocks", &PointBlockJacobi::new(&a, 3)?),
        ("triangle", &TriangularSolve::new(&a, Triangle::Lower)?),
    ];
    for count in [3, 17] {
        let mut singles = (0..count).map(|column| trial.sample(rows, 1 + column)).collect::<Result<Vec<_>>>()?;
        singles[1].as_mut_slice()?[33] = T::new(f64::NAN, 0.0);
        let x = Vector::from_columns(&singles)?;
        let mut y = Vector::from_columns(&singles)?;
        let mut alone = a.zero_vector()?;
        for (name, operator) in operators {
            operator.apply(&x, &mut y)?;
            trial.note(format!("{name} on {count} columns"), &y)?;
            let mut differences = 0;
            for (single, found) in singles.iter().zip(y.to_columns()?) {
                operator.apply(single, &mut alone)?;
                let pairs = found.as_slice()?.iter().zip(alone.as_slice()?);
                differences += pairs.filter(|(a, b)| a != b && !(a.wide().is_nan() && b.wide().is_nan())).count();
            }
            trial.note_count(format!("entries of the {name} that {count} columns change"), Some(differences));
        }
    }
    Ok(())
}

/// Names a vector's memory as `len` items of any type, to be used in the order of a caller's stream.
///
/// # Safety
/// They fit, and the vector is left alone while the result is in use.
unsafe fn memory_of<I, T: Number>(vector: &mut Vector<T>, len: usize) -> Result<DeviceMemory<I>> {
    let context = vector.context().clone();
    let stream = if context.device() == Device::Cuda { Some(0) } else { context.stream() };
    // SAFETY: the caller's promise, and both streams belong to the context.
    Ok(unsafe { DeviceMemory::new(vector.device_address_mut()?, len, stream) })
}

pub fn device_memory<T: Number>(trial: &mut Trial<T>) -> Result<()> {
    let (context, sample) = (trial.context.clone(), Sample::uneven(trial.rows));
    let (mut x, mut y, others) = (trial.sample(trial.rows, 1)?, trial.sample(trial.rows, 2)?, sample.other_values());
    let (mut a, mut changed);
    if context.device() == Device::Cpu {
        a = sample.matrix(&context)?;
        changed = a.clone();
        changed.set_values(&others)?;
        a.apply(&x, &mut y)?;
    } else {
        // Vectors carry the indices there as bit patterns, counting from 1.
        let mut starts =
            Vector::from_vec(&context, sample.starts.iter().map(|start| f64::from_bits(start + 1)).collect())?;
        let mut columns =
            Vector::from_vec(&context, sample.columns.iter().map(|column| f32::from_bits(column + 1)).collect())?;
        let [mut values, mut others] =
            [Vector::from_vec(&context, sample.values)?, Vector::from_vec(&context, others)?];
        let (rows, entries) = (trial.rows, sample.columns.len());
        // SAFETY: the sizes are the vectors' own, and none is used again before its memory is done with.
        unsafe {
            let (starts, columns) =
                (memory_of::<u64, _>(&mut starts, rows + 1)?, memory_of::<u32, _>(&mut columns, entries)?);
            a = Matrix::from_device_csr(&context, rows, &starts, &columns, &memory_of(&mut values, entries)?)?;
            changed = a.clone();
            changed.set_device_values(&memory_of(&mut others, entries)?)?;
            let taken = Vector::from_device_memory(&context, memory_of(&mut x, rows)?, ())?;
            Vector::with_device_memory(&context, a.layout(), &memory_of(&mut y, rows)?, |y| a.apply(&taken, y))??;
        }
    }
    trial.note("product into borrowed memory", &y)?;
    trial.note_forms("matrix with new values from device memory", &changed, &x)?;
    let mut lower = TriangularSolve::new(&a, Triangle::Lower)?;
    lower.refresh(&Sample::uneven(trial.rows).matrix(&context)?)?;
    lower.apply(&x, &mut y)?;
    a.set_values(&Sample::uneven(trial.rows).other_values())?;
    trial.note("its triangle", &y)?;
    trial.note("its diagonal with values from the host", &a.diagonal()?)
}
