//! PETSc files of which each rank reads or writes its own rows.

use super::binary::{MATRIX, VECTOR, object};
use super::*;
use crate::OutputFile;
use crate::testing::{Reference, bits, collect, on_ranks, on_threads_as_ranks, spread, uneven, values};
use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

/// Runs `test` on a path in rank 0's folder, which holds these bytes.
fn with_shared_file<R>(context: &Context, bytes: &[u8], test: impl FnOnce(&Path) -> R) -> R {
    let ranks = context.communicator();
    let folder = tempfile::tempdir().unwrap();
    let own = folder.path().join("sample.petsc");
    std::fs::write(&own, bytes).unwrap();
    let path = PathBuf::from(OsString::from_vec(ranks.broadcast(own.into_os_string().into_vec(), 0).unwrap()));
    let outcome = test(&path);
    ranks.barrier().unwrap();
    outcome
}

/// What `work` gives, and the bytes that all ranks have sent to each other in it.
fn with_bytes_sent<R>(context: &Context, work: impl FnOnce() -> R) -> (R, usize) {
    let before = context.counters();
    let outcome = work();
    let sent = context.counters().since(&before).message_bytes();
    (outcome, context.communicator().total(sent as usize).unwrap())
}

#[test]
fn ranks_write_and_read_their_own_rows_of_a_shared_file() {
    const ROWS: usize = 600;
    let whole = Reference::<Complex<f64>>::laplacian(&[3, ROWS / 3], 0.5);
    let columns = [1, 2].map(|seed| values::<Complex<f64>>(ROWS, seed));
    let write = |context: &Context, path: &Path| {
        let layout = uneven(context, ROWS, 1, 5);
        let a = whole.spread(context, &layout);
        let b = columns.each_ref().map(|column| spread(context, &layout, column));
        with_bytes_sent(context, || OutputFile::create(context, path).unwrap().write_system(&a, &b).unwrap()).1
    };
    let expected = with_shared_file(&alone(1), b"", |path| {
        write(&alone(1), path);
        std::fs::read(path).unwrap()
    });
    on_ranks(|context| {
        with_shared_file(context, b"earlier", |path| {
            let sent = write(context, path);
            assert_eq!(sent == 0, context.communicator().size() == 1 || may_share_output(path));
            assert!(std::fs::read(path).unwrap() == expected);
            assert_eq!(std::fs::read_dir(path.parent().unwrap()).unwrap().count(), 1);

            let read = || InputFile::open(context, path).unwrap().read_system::<Complex<f64>>().unwrap();
            let ((a, b), sent) = with_bytes_sent(context, read);
            assert!(sent < 400, "{sent} bytes are more than the plan of a halo");
            assert!(a.layout().owned().all(|row| a.row(row).unwrap().eq(whole.0[row].clone())));
            assert_eq!(bits(&b.iter().flat_map(collect).collect::<Vec<_>>()), bits(&columns.concat()));
        });
    });
}

fn may_share_output(path: &Path) -> bool {
    crate::io::sharing::keeps_ranges_apart(&std::fs::File::open(path).unwrap())
}

#[test]
fn ranks_read_their_own_rows_of_a_dense_matrix() {
    let entries: Vec<f64> = (1..=15).map(f64::from).collect();
    on_ranks(|context| {
        with_shared_file(context, &object(8, &[MATRIX, 5, 3, -1], &entries), |path| {
            let a = Matrix::<f64>::read(context, path).unwrap();
            assert_eq!(dense(&a).concat(), entries[3 * a.layout().owned().start..3 * a.layout().owned().end]);
        });
    });
}

#[test]
fn ranks_find_the_first_fault_of_a_shared_file() {
    let matrix = |lengths: [i64; 4], columns: [i64; 4], values: [f64; 4]| {
        object(4, &[&[MATRIX, 4, 4, 4][..], &lengths, &columns].concat(), &values)
    };
    let vector = |values: [f64; 4]| object(4, &[VECTOR, 4], &values);
    let sound = matrix([1; 4], [0, 1, 2, 3], [1.0; 4]);
    let damaged = [
        (matrix([1, -1, 9, 1], [0, 1, 2, 3], [1.0; 4]), "row 2 has the length -1"),
        (matrix([1, 1, 3, 1], [0, 1, 2, 3], [1.0; 4]), "row 3 has the length 3, but 2 of 4"),
        (matrix([1, 0, 1, 1], [0, 1, 2, 3], [1.0; 4]), "add up to 3"),
        (matrix([1, 1, 1, 2], [0, 7, 2, 3], [1.0; 4]), "row 2: the column index 7"),
        (matrix([1; 4], [0, 1, 2, 3], [1.0, 1.0, f64::NAN, f64::NAN]), "row 3, column 3"),
        ([sound, vector([1.0, 1.0, 1.0, f64::NAN]), vector([f64::NAN; 4])].concat(), "row 4, column 1"),
    ];
    on_ranks(|context| {
        for (bytes, cause) in &damaged {
            let fault = with_shared_file(context, bytes, |path| {
                let file = InputFile::open_as(context, path, crate::PetscScalar::RealDouble).unwrap();
                file.read_system::<f64>().unwrap_err().to_string()
            });
            assert!(fault.contains(cause), "{fault}");
        }
    });
}

#[test]
fn a_file_that_is_not_rank_zeros_is_neither_read_nor_written() {
    let folders = [(); 3].map(|()| tempfile::tempdir().unwrap());
    let paths = folders.each_ref().map(|folder| folder.path().join("x.petsc"));
    let contents = |value: f64| object(4, &[VECTOR, 6], &[value; 6]);
    std::fs::write(&paths[0], contents(1.0)).unwrap();
    std::fs::write(&paths[1], contents(2.0)).unwrap();
    assert!(std::process::Command::new("mkfifo").arg(&paths[2]).status().unwrap().success());
    on_threads_as_ranks(3, |context| {
        let path = &paths[context.communicator().rank()];
        let mut x = Vector::<f64>::read(context, &Layout::even(context.communicator(), 6, 1).unwrap(), path).unwrap();
        assert_eq!(x.as_slice().unwrap(), [1.0; 2]);
        x.scale(3.0).unwrap();
        x.write(path).unwrap();
    });
    assert_eq!([0, 1].map(|rank| std::fs::read(&paths[rank]).unwrap()), [contents(3.0), contents(2.0)]);
    assert!(folders.iter().all(|folder| std::fs::read_dir(folder.path()).unwrap().count() == 1));
}
