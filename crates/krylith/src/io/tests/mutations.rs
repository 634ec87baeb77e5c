//! Seeded damage to small files. `.fuzz` searches further.

use super::*;
use crate::testing::values;

const MUTANTS: usize = 4000;
/// Allowed, but slow.
const MANY_ROWS: std::ops::Range<usize> = 1 << 10..1 << 25;
const PIECES: [&[u8]; 14] = [
    b"0",
    b"1",
    b"9",
    b" ",
    b"\n",
    b"-",
    b"(",
    b")",
    b"E",
    b"\0",
    b"\x0e",
    b"\xff\xff\xff\x7f",
    b"99999999999",
    b"\x01",
];

fn mutant(sample: &[u8], seed: usize) -> Vec<u8> {
    let mut draws = values::<f64>(16, seed as u64).into_iter();
    let mut below = |len: usize| ((draws.next().unwrap() + 0.5) * len as f64) as usize;
    let mut bytes = sample.to_vec();
    for _ in 0..=below(3) {
        let at = below(bytes.len());
        let piece = PIECES[below(PIECES.len())];
        let end = bytes.len().min(at + piece.len());
        match below(5) {
            0 => bytes[at] ^= 1 << below(8),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, piece.iter().copied())),
            _ => bytes[at..end].copy_from_slice(&piece[..end - at]),
        }
    }
    bytes
}

/// Each mutant is refused by its name, or gives finite values within its shape.
fn assert_mutants_handled(samples: &[impl AsRef<[u8]>]) {
    let context = alone(1);
    let mut read = 0;
    for seed in 0..MUTANTS {
        let bytes = mutant(samples[seed % samples.len()].as_ref(), seed);
        let system = match open(&context, &bytes) {
            Ok(file) if MANY_ROWS.contains(&file.shape().0) => continue,
            opened => opened.and_then(InputFile::read_system::<Complex<f64>>),
        };
        let Ok((a, vectors)) = system else {
            assert_refused(system.map(drop), &[]);
            continue;
        };
        let (rows, columns) = a.shape();
        let mut entries = (0..rows).flat_map(|row| a.row(row).unwrap());
        assert!(entries.all(|(column, value)| column < columns && value.is_finite()), "seed {seed}");
        assert!(vectors.iter().map(collect).all(|b| b.len() == rows && b.iter().all(|value| value.is_finite())));
        read += 1;
    }
    assert!((MUTANTS / 50..MUTANTS * 9 / 10).contains(&read), "{read} were read");
}

#[test]
fn damaged_boeing_files_are_handled() {
    assert_mutants_handled(&boeing::samples());
}

#[test]
fn damaged_matlab_files_are_handled() {
    assert_mutants_handled(&matlab::samples());
}

#[test]
fn damaged_hypre_files_are_handled() {
    assert_mutants_handled(&[hypre::MATRIX, hypre::VECTOR]);
}

#[test]
fn damaged_archives_are_handled() {
    assert_mutants_handled(&[archive::sample()]);
}
