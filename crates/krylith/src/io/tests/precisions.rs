use super::binary::{MATRIX, VECTOR, object};
use super::*;
use crate::PetscScalar::{self, *};
use crate::testing::values;

type Value = Complex<f64>;

const ALL: [PetscScalar; 6] = [RealSingle, RealDouble, RealQuad, ComplexSingle, ComplexDouble, ComplexQuad];

/// A normal double or zero, in quadruple precision.
fn quad(number: f64) -> u128 {
    let modulus = if number == 0.0 { 0 } else { (u128::from(number.abs().to_bits()) << 60) + ((16383 - 1023) << 112) };
    modulus | (u128::from(number < 0.0) << 127)
}

/// The bytes, and the values that they hold.
fn encoded(scalar: PetscScalar, values: &[Value]) -> (Vec<u8>, Vec<Value>) {
    let parts = if matches!(scalar, RealSingle | RealDouble | RealQuad) { 1 } else { 2 };
    let mut bytes = Vec::new();
    let mut stored = Vec::new();
    for value in values {
        let mut kept = [0.0; 2];
        for (kept, part) in kept.iter_mut().zip([value.re, value.im]).take(parts) {
            *kept = if matches!(scalar, RealSingle | ComplexSingle) { f64::from(part as f32) } else { part };
            match scalar {
                RealSingle | ComplexSingle => bytes.extend((part as f32).to_be_bytes()),
                RealDouble | ComplexDouble => bytes.extend(part.to_be_bytes()),
                RealQuad | ComplexQuad => bytes.extend(quad(part).to_be_bytes()),
            }
        }
        stored.push(Value::new(kept[0], kept[1]));
    }
    (bytes, stored)
}

fn vector_file(scalar: PetscScalar, values: &[Value]) -> (Vec<u8>, Vec<Value>) {
    let (bytes, stored) = encoded(scalar, values);
    ([object(4, &[VECTOR, values.len() as i64], &[]), bytes].concat(), stored)
}

fn vector_as(scalar: PetscScalar, bytes: &[u8]) -> Result<Vec<Value>> {
    let context = alone(1);
    let mut file = tempfile::Builder::new().suffix("sample").tempfile().unwrap();
    file.write_all(bytes).unwrap();
    let file = InputFile::open_as(&context, file.path(), scalar)?;
    let layout = Layout::even(context.communicator(), file.shape().0, 1)?;
    file.read_vectors(&layout)?.remove(0).into_vec()
}

/// The `families` with so few bits that they make plain doubles too.
const SHORT: std::ops::RangeInclusive<usize> = 6..=9;

/// Kinds of numbers that systems have.
fn families(len: usize) -> Vec<Vec<f64>> {
    let random = values::<f64>(len, len as u64);
    let kinds: [fn(f64, f64) -> f64; 11] = [
        |x, _| x / 3.0,
        |x, _| f64::from((x / 3.0) as f32),
        |x, _| x * 1e-17,
        |x, at| x * 10f64.powf(at % 13.0 - 6.0),
        |x, _| (x * 1e4).round() / 100.0,
        |x, _| (x * 1e6).round(),
        |_, at| at + 1.0,
        |x, _| (x * 40.0).round() / 4.0 + 0.0,
        |_, at| [4.0, -1.0][at as usize % 2],
        |_, at| [2.0, -1.0][at as usize % 2],
        |_, at| (at % 7.0 - 3.5) / 51.0 / 51.0,
    ];
    kinds.iter().map(|kind| random.iter().zip(0..).map(|(&x, at)| kind(x, f64::from(at))).collect()).collect()
}

#[test]
fn every_type_of_system_is_told_by_its_content() {
    let n = 40;
    let thirds = |seed| values::<Value>(n as usize, seed).iter().map(|value| value / 3.0).collect::<Vec<_>>();
    let indices: Vec<_> = [MATRIX, n, n, n].into_iter().chain((0..n).map(|_| 1)).chain(0..n).collect();
    for (scalar, width) in ALL.into_iter().flat_map(|scalar| [(scalar, 4), (scalar, 8)]) {
        let (matrix_bytes, diagonal) = encoded(scalar, &thirds(1));
        let (vector_bytes, rhs) = encoded(scalar, &thirds(2));
        let bytes = [object(width, &indices, &[]), matrix_bytes, object(width, &[VECTOR, n], &[]), vector_bytes];
        let file = open(&alone(1), bytes.concat()).unwrap();
        assert_eq!(file.is_single_precision(), matches!(scalar, RealSingle | ComplexSingle));
        assert_eq!(file.warnings().len(), usize::from(matches!(scalar, RealQuad | ComplexQuad)));
        let (a, b) = file.read_system::<Value>().unwrap();
        assert_eq!(a.diagonal().unwrap().as_slice().unwrap(), diagonal, "{scalar}");
        assert_eq!(b[0].as_slice().unwrap(), rhs, "{scalar}");
    }
}

#[test]
fn doubles_are_always_read_and_no_type_is_misread_silently() {
    for (family, parts) in [20, 100, 3000].into_iter().flat_map(|len| families(len).into_iter().enumerate()) {
        let real: Vec<_> = parts.iter().map(|&re| Value::new(re, 0.0)).collect();
        let complex: Vec<_> = parts.iter().zip(parts.iter().rev()).map(|(&re, &im)| Value::new(re, im)).collect();
        for (scalar, values) in ALL.into_iter().flat_map(|scalar| [(scalar, &real), (scalar, &complex)]) {
            let (bytes, stored) = vector_file(scalar, values);
            let case = format!("{scalar}, {} of family {family}", parts.len());
            match vectors::<Value>(&bytes) {
                Ok(read) if read[0] == stored => {}
                Ok(_) => {
                    let warnings = open(&alone(1), &bytes).unwrap().warnings().concat();
                    assert!(warnings.contains(&format!("--petsc-scalar {scalar}")), "{case}");
                    assert!(matches!(scalar, ComplexSingle | RealQuad) && SHORT.contains(&family), "{case}");
                }
                Err(fault) => {
                    assert!(matches!(scalar, ComplexSingle | RealQuad), "{case}: {fault}");
                    assert!(fault.to_string().contains(&format!("--petsc-scalar {scalar}")), "{case}: {fault}");
                }
            }
            assert!(vector_as(scalar, &bytes).unwrap() == stored, "{case}");
        }
    }
}

/// A matrix whose every row is a stencil, wrapped around.
fn stencil_file(scalar: PetscScalar, centre: Value, neighbour: f64, len: usize) -> (Vec<u8>, Value) {
    let n = len as i64;
    let entries = (0..len * len).map(|at| if at % (len + 1) == 0 { centre } else { neighbour.into() });
    let (bytes, stored) = encoded(scalar, &entries.collect::<Vec<_>>());
    let indices = [MATRIX, n, n, n * n].into_iter().chain((0..n).map(|_| n)).chain((0..n * n).map(|at| at % n));
    ([object(4, &indices.collect::<Vec<_>>(), &[]), bytes].concat(), stored[0])
}

#[test]
fn plain_vectors_of_doubles_are_read_unchanged() {
    let powers = || (-100..=100).map(|exponent| 2f64.powi(exponent));
    let mut cases: Vec<_> = powers().map(|power| vec![power; 3]).collect();
    cases.extend(powers().step_by(5).map(|power| vec![1.0, 0.0, power]));
    cases.extend([0.01, 0.1, 9.81, 1e-30, 1.6e-19].map(|single: f32| vec![single.into()]));
    cases.push(powers().collect());
    cases.push(vec![1.0, 2f64.powi(100), 1.0 / 3.0]);
    cases.push(vec![1.000_000_5_f32.into(), 1.000_000_2_f32.into()]);
    cases.push((1..20).map(|count| (1..=count).map(f64::from).product()).collect());
    cases.push(values::<f64>(500, 1).iter().map(|x| (x * 1_048_576.0).round() / 1_048_576.0).collect());
    for (parts, scalar) in cases.iter().flat_map(|parts| [(parts, RealDouble), (parts, ComplexDouble)]) {
        let (bytes, stored) = vector_file(scalar, &parts.iter().map(Value::from).collect::<Vec<_>>());
        let read = vectors::<Value>(&bytes).unwrap_or_else(|fault| panic!("{parts:?}: {fault}"));
        assert_eq!(read, [stored], "{scalar}");
    }
}

#[test]
fn stencils_are_read_if_double_and_never_misread() {
    let scales = (0..12).map(|level| 4f64.powi(level)).chain([9.0, 100.0, 2601.0, 1.0 / 3.0]);
    let shifts = [Value::new(0.0, 0.0), Value::new(0.0, 0.5), Value::new(-0.01, -0.005)];
    for (scale, len) in scales.flat_map(|scale| [3, 5, 7].map(|len| (scale, len))) {
        for (scalar, shift) in ALL.into_iter().flat_map(|scalar| shifts.map(|shift| (scalar, shift))) {
            let (bytes, centre) = stencil_file(scalar, (shift + (len - 1) as f64) * scale, -scale, len);
            let case = format!("{scalar}, {len} points times {scale}, shifted by {shift}");
            match open(&alone(1), bytes).and_then(InputFile::read_matrix::<Value>) {
                Ok(a) => assert_eq!(a.diagonal().unwrap().as_slice().unwrap()[0], centre, "{case}"),
                Err(fault) => {
                    assert!(!matches!(scalar, RealDouble | ComplexDouble), "{case}: {fault}");
                    assert!(fault.to_string().contains(&format!("--petsc-scalar {scalar}")), "{case}: {fault}");
                }
            }
        }
    }
}

#[test]
fn a_few_long_fractions_outweigh_many_that_could_be_singles() {
    let mut parts: Vec<_> = (0..200).map(|at| f64::from(1_000_001 + 4 * at) / 2f64.powi(at % 30)).collect();
    parts.extend([125_641.06, 502_564.12]);
    assert_eq!(vectors::<f64>(object(4, &[VECTOR, parts.len() as i64], &parts)).unwrap(), [parts]);
}

#[test]
fn what_is_plain_in_both_types_is_double_with_a_warning() {
    let (bytes, _) = vector_file(ComplexSingle, &[Value::new(1.0, 0.0); 3]);
    assert_eq!(vectors::<f64>(&bytes).unwrap(), [[1.0 / 128.0; 3]]);
    let warnings = open(&alone(1), &bytes).unwrap().warnings().concat();
    assert!(warnings.contains("taken as real-double") && warnings.contains("--petsc-scalar complex-single"));
}

#[test]
fn a_named_type_settles_a_doubt_but_must_fit() {
    let (bytes, stored) = vector_file(ComplexSingle, &[Value::new(4.0, 0.0), Value::new(-1.0, 0.0)]);
    assert_refused(vectors::<Value>(&bytes), &["--petsc-scalar real-double", "--petsc-scalar complex-single"]);
    assert_eq!(vector_as(ComplexSingle, &bytes).unwrap(), stored);
    assert_eq!(vector_as(RealDouble, &bytes).unwrap(), [Value::new(512.0, 0.0), Value::new(-1.0 / 128.0, 0.0)]);
    assert_refused(vector_as(RealQuad, &bytes), &["real-quad", "truncated"]);
    assert_refused(vector_as(RealSingle, &bytes), &["real-single", "no PETSc object"]);
}

#[test]
fn quadruple_precision_is_rounded_to_the_nearest_double() {
    let read = |bits: u128| {
        let bytes = [object(4, &[VECTOR, 1], &[]), bits.to_be_bytes().into()].concat();
        vector_as(RealQuad, &bytes).map(|values| values[0].re)
    };
    let half = 1 << 59;
    let power = |exponent: i32| ((16383 + exponent) as u128) << 112;
    let cases = [
        (quad(1.0) + half, 1.0),
        (quad(1.0) + half + 1, 1f64.next_up()),
        (quad(1.0) + 3 * half, 1f64.next_up().next_up()),
        (quad(-2.0) - 1, -2.0),
        (quad(f64::MAX) + half - 1, f64::MAX),
        (power(-1023), f64::MIN_POSITIVE / 2.0),
        (power(-1075) + 1, 5e-324),
        (power(-1075), 0.0),
        (1, 0.0),
    ];
    for (bits, expected) in cases {
        assert_eq!(read(bits).unwrap(), expected, "{bits:x}");
    }
    assert_refused(read(quad(f64::MAX) + half), &["row 1", "too large for double"]);
    assert_refused(read(power(16384)), &["not finite"]);
}
