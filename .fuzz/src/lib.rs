//! What must hold for any bytes: reading them ends without a panic, an error names the file, and
//! what was read is finite, in order, and survives being written and read again.

use krylith::{Complex, Context, InputFile, Layout, Matrix, PetscScalar, Result, Vector};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;

type Value = Complex<f64>;

/// Sizes that are allowed, but would only slow the search down.
const SLOW_SIZES: std::ops::Range<usize> = 1 << 10..1 << 25;

static CONTEXT: LazyLock<Context> = LazyLock::new(|| Context::builder().threads(1).build().unwrap());
static FOLDER: LazyLock<TempDir> = LazyLock::new(|| TempDir::new().unwrap());

fn named<T>(outcome: Result<T>, path: &Path) -> Option<T> {
    outcome.inspect_err(|fault| assert!(fault.to_string().starts_with(path.to_str().unwrap()), "{fault}")).ok()
}

fn bits(value: Value) -> [u64; 2] {
    assert!(value.is_finite());
    [value.re.to_bits(), value.im.to_bits()]
}

fn entries(a: &Matrix<Value>) -> Vec<(usize, usize, [u64; 2])> {
    let row = |row| a.row(row).unwrap().map(move |(column, value)| (row, column, bits(value)));
    let entries: Vec<_> = (0..a.shape().0).flat_map(row).collect();
    assert!(entries.is_sorted_by(|a, b| (a.0, a.1) < (b.0, b.1)) && entries.iter().all(|entry| entry.1 < a.shape().1));
    entries
}

fn values(vectors: &[Vector<Value>]) -> Vec<[u64; 2]> {
    vectors.iter().flat_map(|x| x.as_slice().unwrap()).copied().map(bits).collect()
}

/// Arbitrary numbers need not show which type a PETSc file has.
fn reopened(copy: &Path) -> InputFile {
    InputFile::open_as(&CONTEXT, copy, PetscScalar::ComplexDouble).unwrap()
}

/// Reads `bytes` as a system and as vectors; copies go to a file called `copy`.
pub fn check(bytes: &[u8], copy: &str) {
    let path = FOLDER.path().join("input");
    std::fs::write(&path, bytes).unwrap();
    check_file(path, copy);
}

/// The same for a file in numbered parts.
pub fn check_parts<'a>(parts: impl Iterator<Item = &'a [u8]>, copy: &str) {
    let folder = TempDir::new_in(FOLDER.path()).unwrap();
    for (number, part) in parts.enumerate() {
        std::fs::write(folder.path().join(format!("input.{number:05}")), part).unwrap();
    }
    check_file(folder.path().join("input.00000"), copy);
}

fn check_file(path: PathBuf, copy: &str) {
    let copy = FOLDER.path().join(copy);
    let Some(file) = named(InputFile::open(&CONTEXT, &path), &path) else { return };
    let (rows, columns) = file.shape();
    if SLOW_SIZES.contains(&rows) {
        return;
    }
    if let Some((a, stored)) = named(file.read_system::<Value>(), &path) {
        a.write(&copy).unwrap();
        let again = reopened(&copy).read_matrix().unwrap();
        assert_eq!((a.shape(), entries(&a)), (again.shape(), entries(&again)));
        assert!(values(&stored).len().is_multiple_of(rows.max(1)));
    }
    if rows < SLOW_SIZES.start && !SLOW_SIZES.contains(&columns) {
        let layout = Layout::even(CONTEXT.communicator(), rows, 1).unwrap();
        let vectors = InputFile::open(&CONTEXT, &path).unwrap().read_vectors::<Value>(&layout);
        if let Some(first) = named(vectors, &path).as_ref().and_then(|vectors| vectors.get(..1)) {
            first[0].write(&copy).unwrap();
            assert_eq!(values(first), values(&reopened(&copy).read_vectors(&layout).unwrap()));
        }
    }
}
