use super::*;
use crate::testing::on_ranks;

pub const MATRIX: i64 = 1_211_216;
pub const VECTOR: i64 = 1_211_214;
const INTEGERS: [i64; 9] = [MATRIX, 2, 2, 3, 2, 1, 0, 1, 1];

pub fn object(width: usize, integers: &[i64], values: &[f64]) -> Vec<u8> {
    let integers = integers.iter().flat_map(|integer| integer.to_be_bytes()[8 - width..].to_vec());
    integers.chain(values.iter().flat_map(|value| value.to_be_bytes())).collect()
}

#[test]
fn petsc_files_of_either_width_are_read_with_their_vectors() {
    for width in [4, 8] {
        let bytes = [object(width, &INTEGERS, &[1.0, 2.0, 3.0]), object(width, &[VECTOR, 2], &[4.0, 5.0])].concat();
        for bytes in [gzipped(&bytes), bytes] {
            let (a, b) = open(&alone(1), bytes).unwrap().read_system::<f64>().unwrap();
            assert_eq!(dense(&a), [[1.0, 2.0], [0.0, 3.0]]);
            assert_eq!(b.iter().map(|b| b.as_slice().unwrap()).collect::<Vec<_>>(), [[4.0, 5.0]]);
        }
        let complex = vectors::<Complex<f64>>(object(width, &[VECTOR, 1], &[4.0, 5.0])).unwrap();
        assert_eq!(complex, [[Complex::new(4.0, 5.0)]]);
        // PETSc's own test files end with real vectors of other lengths, whatever came before.
        let mixed = [object(width, &[VECTOR, 1], &[4.0, 5.0]), object(width, &[VECTOR, 2], &[6.0, 7.0])].concat();
        assert_eq!(vectors::<Complex<f64>>(mixed).unwrap(), complex);
        let full = matrix::<f64>(object(width, &[MATRIX, 2, 2, -1], &[1.0, 2.0, 3.0, 4.0])).unwrap();
        assert_eq!(dense(&full), [[1.0, 2.0], [3.0, 4.0]]);
    }
}

#[test]
fn damaged_petsc_files_are_refused() {
    let with = |at: usize, integer| {
        let mut integers = INTEGERS;
        integers[at] = integer;
        matrix::<f64>(object(8, &integers, &[1.0, 2.0, 3.0]))
    };
    assert_refused(with(1, -2), &["negative"]);
    assert_refused(with(3, i64::MAX - 1), &["truncated"]);
    assert_refused(with(4, -1), &["row 1", "length -1"]);
    assert_refused(with(5, 0), &["add up to 2"]);
    assert_refused(with(8, 2), &["row 2", "column index 2"]);
    assert_refused(matrix::<f64>(object(4, &INTEGERS, &[1.0, f64::NAN, 3.0])), &["row 1, column 2", "not finite"]);
    assert_truncations_refused(&object(4, &INTEGERS, &[1.0, 2.0, 3.0]));
}

#[test]
fn the_largest_entry_count_stands_for_the_sum_of_the_lengths() {
    for (width, largest) in [(4, i32::MAX.into()), (8, i64::MAX)] {
        let a = object(width, &[MATRIX, 2, 2, largest, 2, 1, 0, 1, 1], &[1.0, 2.0, 3.0]);
        let bytes = [a, object(width, &[VECTOR, 2], &[4.0, 5.0])].concat();
        let (a, b) = open(&alone(1), bytes).unwrap().read_system::<f64>().unwrap();
        assert_eq!(dense(&a), [[1.0, 2.0], [0.0, 3.0]]);
        assert_eq!(b[0].as_slice().unwrap(), [4.0, 5.0]);
        assert_refused(matrix::<f64>(object(width, &[MATRIX, 2, 2, largest, 2, -1], &[])), &["row 2", "length -1"]);
    }
}

#[test]
fn a_stored_vector_is_found_past_other_objects() {
    for width in [4, 8] {
        let integers = |integers: &[i64]| object(width, integers, &[]);
        let a = object(width, &INTEGERS, &[1.0, 2.0, 3.0]);
        let decoy = object(width, &[VECTOR, 2], &[6.0, 7.0]);
        let others = [
            a.clone(),
            integers(&[1_211_218, 2, VECTOR, 2]),
            [integers(&[1_211_220]), vec![0], integers(&[1]), decoy.clone()].concat(),
            [integers(&[1_211_221]), vec![0; 5000], vec![1], decoy].concat(),
            [integers(&[1_211_223]), b"gmres".to_vec()].concat(),
        ];
        for other in others.iter().chain([&others.concat()]) {
            let bytes = [&a[..], other, &object(width, &[VECTOR, 2], &[4.0, 5.0])].concat();
            let file = open(&alone(1), bytes).unwrap();
            assert!(file.warnings().iter().any(|warning| warning.contains("further objects")));
            let (_, b) = file.read_system::<f64>().unwrap();
            assert_eq!(b.iter().map(|b| b.as_slice().unwrap()).collect::<Vec<_>>(), [[4.0, 5.0]]);
        }
    }
}

#[test]
fn ranks_agree_that_a_stored_vector_is_wrong_or_lost() {
    let a = object(4, &INTEGERS, &[1.0, 2.0, 3.0]);
    let tails = [(object(4, &[VECTOR, 1], &[4.0]), "has 1 rows, but the matrix has 2"), (a[..30].into(), "truncated")];
    on_ranks(|context| {
        for (tail, cause) in &tails {
            let file = || open(context, [&a[..], tail].concat()).unwrap();
            assert_refused(file().read_system::<f64>(), &[cause]);
            assert_eq!(file().read_matrix::<f64>().unwrap().entry_count(), 3);
        }
    });
}

#[test]
fn an_upper_triangle_gives_a_warning() {
    let warns = |rows: &[&[i64]]| {
        let columns = rows.concat();
        let lengths: Vec<_> = rows.iter().map(|row| row.len() as i64).collect();
        let header = [MATRIX, rows.len() as i64, rows.len() as i64, columns.len() as i64];
        let bytes = object(4, &[&header[..], &lengths, &columns].concat(), &vec![1.0; columns.len()]);
        open(&alone(1), bytes).unwrap().warnings().iter().any(|warning| warning.contains("SBAIJ"))
    };
    assert!(warns(&[&[0, 1], &[1, 2], &[2]]));
    assert!(warns(&[&[0, 1, 2, 3], &[0, 1, 2, 3], &[2, 3], &[2, 3]]));
    assert!(!warns(&[&[0], &[1], &[2]]));
    assert!(!warns(&[&[0, 1], &[0, 1], &[2, 3], &[2, 3]]));
    assert!(!warns(&[&[0, 1], &[0, 1, 2], &[1, 2, 3], &[2, 3]]));
}
