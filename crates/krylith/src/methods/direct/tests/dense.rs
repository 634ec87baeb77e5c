//! Plain dense eliminations with complete pivoting, in complex double precision.

use super::*;

/// A smaller share of the largest entry counts as zero.
const NOISE: f64 = 1e-12;

type Rows = Vec<Vec<Complex64>>;

/// What a dense elimination finds. The inverse and the determinant need a full rank.
pub struct Dense {
    rows: Rows,
    inverse: Rows,
    pub nullity: usize,
    pub phase: Complex64,
    pub logarithm: f64,
}

/// The place and the size of the largest entry in some rows and columns.
fn largest(a: &Rows, rows: &[usize], columns: &[usize]) -> (usize, usize, f64) {
    let mut best = (0, 0, -1.0);
    for &i in rows {
        for &j in columns {
            let size = a[i][j].re.abs() + a[i][j].im.abs();
            if size > best.2 {
                best = (i, j, size);
            }
        }
    }
    best
}

fn add_row(a: &mut Rows, to: usize, factor: Complex64, from: usize) {
    if factor != Complex64::ZERO {
        let [to, from] = a.get_disjoint_mut([to, from]).unwrap();
        to.iter_mut().zip(from).for_each(|(out, value)| *out += factor * *value);
    }
}

fn norm_1(a: &Rows) -> f64 {
    (0..a.len()).map(|j| a.iter().map(|row| row[j].norm()).sum()).fold(0.0, f64::max)
}

impl Dense {
    /// Gauss and Jordan's elimination of [A I].
    pub fn new<T: Scalar>(reference: &Reference<T>) -> Self {
        let n = reference.0.len();
        let mut rows = vec![vec![Complex64::ZERO; n]; n];
        entries(reference).for_each(|(i, j, value)| rows[i][j] = value.cast());
        let unit = |i: usize| (0..n).map(move |j| Complex64::from(f64::from(i == j)));
        let mut a: Rows = (0..n).map(|i| rows[i].iter().copied().chain(unit(i)).collect()).collect();
        let mut left: Vec<usize> = (0..n).collect();
        let noise = NOISE * largest(&a, &left, &left).2;
        let mut phase = Complex64::ONE;
        let mut logarithm = 0.0;
        while let (i, j, size) = largest(&a, &left, &left)
            && size > noise.max(0.0)
        {
            a.swap(i, j);
            let pivot = a[j][j];
            phase *= pivot / if i == j { pivot.norm() } else { -pivot.norm() };
            logarithm += pivot.norm().ln();
            a[j].iter_mut().for_each(|value| *value /= pivot);
            for row in (0..n).filter(|&row| row != j) {
                let factor = -a[row][j];
                add_row(&mut a, row, factor, j);
            }
            left.retain(|&line| line != j);
        }
        let inverse = a.iter().map(|row| row[n..].to_vec()).collect();
        Dense { rows, inverse, nullity: left.len(), phase, logarithm }
    }

    pub fn condition(&self) -> f64 {
        norm_1(&self.rows) * norm_1(&self.inverse)
    }

    pub fn inverse_norm(&self) -> f64 {
        norm_1(&self.inverse)
    }

    pub fn inverse_diagonal(&self) -> Vec<Complex64> {
        (0..self.rows.len()).map(|i| self.inverse[i][i]).collect()
    }

    pub fn solve<T: Scalar>(&self, op: Op, b: &[T]) -> Vec<T> {
        let entry = |i: usize, j: usize| match op {
            Op::Plain => self.inverse[i][j],
            Op::Transpose => self.inverse[j][i],
            Op::Adjoint => self.inverse[j][i].conj(),
        };
        let product = |i: usize| (0..b.len()).map(|j| entry(i, j) * b[j].cast::<Complex64>()).sum::<Complex64>();
        (0..b.len()).map(product).map(|value| T::from_parts(value.re, value.im)).collect()
    }

    /// The numbers of positive, negative and zero eigenvalues by Sylvester's law, if it is Hermitian.
    pub fn inertia(&self) -> Option<[usize; 3]> {
        let n = self.rows.len();
        let mut a = self.rows.clone();
        let mut left: Vec<usize> = (0..n).collect();
        if (0..n).any(|i| (0..=i).any(|j| a[i][j] != a[j][i].conj())) {
            return None;
        }
        let noise = NOISE * largest(&a, &left, &left).2;
        let mut counts = [0; 2];
        while let (i, j, size) = largest(&a, &left, &left)
            && size > noise.max(0.0)
        {
            if i != j {
                // This congruence brings twice the entry's size to the diagonal.
                let factor = a[i][j] / a[i][j].norm() * (a[i][i].re + a[j][j].re).signum();
                add_row(&mut a, i, factor, j);
                for row in &mut a {
                    row[i] = row[i] + factor.conj() * row[j];
                }
            }
            counts[usize::from(a[i][i].re < 0.0)] += 1;
            left.retain(|&line| line != i);
            for &row in &left {
                let factor = -a[row][i] / a[i][i];
                add_row(&mut a, row, factor, i);
            }
        }
        Some([counts[0], counts[1], left.len()])
    }
}
