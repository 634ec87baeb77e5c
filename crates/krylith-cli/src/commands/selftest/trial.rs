//! The results of one check in one context, and their comparison.

use krylith::grid::Element;
use krylith::{Complex, Context, Error, ErrorKind, Op, Operator, Result, Scalar, Vector};

pub trait Number: Scalar + Element {
    const ROUNDING: f64;
    const IS_REAL: bool;
    /// A real type drops `im`.
    fn new(re: f64, im: f64) -> Self;
    fn wide(self) -> Complex<f64>;
}

macro_rules! numbers {
    ($($real:ty),*) => {$(
        impl Number for $real {
            const ROUNDING: f64 = <$real>::EPSILON as f64;
            const IS_REAL: bool = true;
            fn new(re: f64, _: f64) -> Self {
                re as $real
            }
            fn wide(self) -> Complex<f64> {
                f64::from(self).into()
            }
        }

        impl Number for Complex<$real> {
            const ROUNDING: f64 = <$real>::EPSILON as f64;
            const IS_REAL: bool = false;
            fn new(re: f64, im: f64) -> Self {
                Complex::new(re as $real, im as $real)
            }
            fn wide(self) -> Complex<f64> {
                Complex::new(self.re.into(), self.im.into())
            }
        }
    )*};
}
numbers!(f32, f64);

struct Finding<T> {
    what: String,
    values: Vec<T>,
    tolerance: f64,
}

pub struct Trial<T> {
    pub context: Context,
    pub rows: usize,
    /// For the results noted from now on, as a share of the largest finite entry.
    pub tolerance: f64,
    findings: Vec<Finding<T>>,
}

impl<T: Number> Trial<T> {
    pub fn new(context: &Context, rows: usize) -> Self {
        Trial { context: context.clone(), rows, tolerance: 100.0 * T::ROUNDING, findings: Vec::new() }
    }

    pub fn note_values(&mut self, what: impl Into<String>, values: &[T]) {
        self.findings.push(Finding { what: what.into(), values: values.to_vec(), tolerance: self.tolerance });
    }

    pub fn note(&mut self, what: impl Into<String>, vector: &Vector<T>) -> Result<()> {
        vector.as_slice().map(|values| self.note_values(what, values))
    }

    /// Counts and rows, which must agree exactly.
    pub fn note_count(&mut self, what: impl Into<String>, count: Option<usize>) {
        let digits = count.map_or([-1.0; 2], |count| [(count >> 16) as f64, (count & 0xffff) as f64]);
        let values = digits.map(|digit| T::new(digit, 0.0)).to_vec();
        self.findings.push(Finding { what: what.into(), values, tolerance: 0.0 });
    }

    /// A note or an error, which must be there, and agree letter by letter.
    pub fn note_message(&mut self, what: &str, message: Option<impl ToString>) -> Result<()> {
        let missing = || Error::new(ErrorKind::Device, format!("there is no {what} on {}", self.context.device()));
        let text = message.ok_or_else(missing)?.to_string();
        let values = text.bytes().map(|letter| T::new(letter.into(), 0.0)).collect();
        self.findings.push(Finding { what: format!("{what} (\"{text}\")"), values, tolerance: 0.0 });
        Ok(())
    }

    /// The images of a vector under a square operator, its transpose and its adjoint.
    pub fn note_forms(&mut self, what: &str, operator: &dyn Operator<T>, x: &Vector<T>) -> Result<()> {
        for op in [Op::Plain, Op::Transpose, Op::Adjoint] {
            let mut y = self.vector_of(x.layout().local_len(), |_| T::new(f64::NAN, 0.0))?;
            operator.apply_op(op, x, &mut y)?;
            self.note(format!("{what} ({op:?})"), &y)?;
        }
        Ok(())
    }

    pub fn vector_of(&self, len: usize, entry: impl Fn(usize) -> T) -> Result<Vector<T>> {
        Vector::from_vec(&self.context, (0..len).map(entry).collect())
    }

    /// The number of results, or the first difference.
    pub fn compare_with(&self, cpu: &Self) -> Result<usize, String> {
        assert_eq!(self.findings.len(), cpu.findings.len());
        for (found, Finding { what, values, tolerance }) in self.findings.iter().zip(&cpu.findings) {
            let sizes = values.iter().map(|value| value.wide().l1_norm());
            let allowed = tolerance * sizes.filter(|size| size.is_finite()).fold(0.0, f64::max);
            let agree =
                |a: Complex<f64>, b: Complex<f64>| a == b || (a.is_nan() && b.is_nan()) || (a - b).l1_norm() <= allowed;
            if found.values.len() != values.len() {
                return Err(format!("{what}: {} entries, but {} on the CPU", found.values.len(), values.len()));
            }
            if let Some(at) = (0..values.len()).find(|&at| !agree(found.values[at].wide(), values[at].wide())) {
                return Err(format!("{what}: entry {} is {}, but {} on the CPU", at + 1, found.values[at], values[at]));
            }
        }
        Ok(self.findings.len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rounding_is_forgiven() {
        let context = Context::builder().threads(1).build().unwrap();
        let agree = |found: &[f64], expected: &[f64]| {
            let [mut device, mut cpu] = [(); 2].map(|()| Trial::new(&context, 0));
            device.note_values("x", found);
            cpu.note_values("x", expected);
            device.compare_with(&cpu).is_ok()
        };
        assert!(agree(&[1.0 + 1e-15, f64::NAN, f64::INFINITY], &[1.0, f64::NAN, f64::INFINITY]));
        assert!(!agree(&[1.0 + 1e-10, f64::INFINITY], &[1.0, f64::INFINITY]));
        assert!(!agree(&[f64::NAN], &[1.0]) && !agree(&[1.0], &[f64::NAN]) && !agree(&[], &[1.0]));
    }
}
