use super::*;

const EXPECTED: [[f64; 3]; 3] = [[4.0, 0.0, -1.0], [0.0, 5.0, 0.0], [-2.0, 0.0, 6.0]];
pub(super) const MATRIX: &str = "0 2 0 2\n0 0 4\n0 2 -1\n1 1 5\n2 2 6\n2 0 -2\n";
pub(super) const VECTOR: &str = "1 3\n1 7.00000000000000e+00\n2 8.00000000000000e+00\n3 9.00000000000000e+00\n";
/// From four ranks, of which two own nothing.
const PARTS: [(&str, &str); 4] = [
    ("A.00000", "0 -1 0 -1\n"),
    ("A.00001", "0 1 0 0\n0 0 4\n0 2 -1\n1 1 5\n"),
    ("A.00002", "2 1 1 0\n"),
    ("A.00003", "2 2 1 2\n2 2 6\n2 0 -2\n"),
];

fn read(files: &[(&str, impl AsRef<[u8]>)], name: &str) -> Result<Vec<Vec<f64>>> {
    Matrix::read(&alone(1), folder_with(files).path().join(name)).map(|a| dense(&a))
}

#[test]
fn one_part_is_told_by_its_content() {
    let from_one = "1 3 1 3\n1 1 4\n1 3 -1\n2 2 5\n3 3 6\n3 1 -2\n";
    let messy = format!("\u{feff}# from a run\n{}", MATRIX.replace('\n', " \r\n\r\n"));
    for text in [MATRIX, from_one, &messy, MATRIX.trim_end()] {
        assert_eq!(dense(&matrix::<f64>(text).unwrap()), EXPECTED);
        assert_eq!(dense(&matrix::<f64>(gzipped(text)).unwrap()), EXPECTED);
    }
    assert!(open(&alone(1), MATRIX.trim_end()).unwrap().warnings()[0].contains("truncated"));
    assert_eq!(vectors::<f64>(VECTOR).unwrap(), [[7.0, 8.0, 9.0]]);
    // The corners of a triangle.
    assert_eq!(vectors::<f64>("0 1\n0 0\n1 0\n").unwrap(), [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]);
}

#[test]
fn any_part_or_their_common_name_gives_the_whole() {
    for name in ["A", "A.00000", "A.00003"] {
        assert_eq!(read(&PARTS, name).unwrap(), EXPECTED);
    }
    let names = PARTS.map(|(name, _)| format!("{name}.gz"));
    let packed: Vec<_> = names.iter().zip(PARTS).map(|(name, (_, text))| (&**name, gzipped(text))).collect();
    assert_eq!(read(&packed, "A.00000.gz").unwrap(), EXPECTED);
    assert_eq!(read(&packed, "A").unwrap(), EXPECTED);
}

#[test]
fn missing_stale_and_faulty_parts_are_named() {
    assert_refused(read(&PARTS[..3], "A"), &["part A.00001: line 3", "is a part missing"]);
    assert_refused(read(&PARTS[1..], "A.00001"), &["A.00000 is missing"]);
    assert_refused(read(&[PARTS[0], PARTS[1], PARTS[3]], "A"), &["A.00002 is missing"]);
    assert_refused(read(&[("A.00000", MATRIX), PARTS[3]], "A"), &["A.00001 is missing"]);
    assert_refused(read(&[("A.00007", "1\n2\n")], "A"), &["no such file"]);
    assert_refused(read(&PARTS[1..], "A"), &["A.00000 is missing"]);
    assert_refused(matrix::<f64>("0 0 0 0\n0 0 1.0 , 2.0\n"), &["line 2", "complex"]);
    assert_refused(read(&[("A.00000", MATRIX), PARTS[1]], "A"), &["part A.00001: line 1", "another run"]);
    assert_refused(read(&[("A.00000", MATRIX), ("A.00001", "3 2\n")], "A"), &["of a vector"]);
    assert_refused(read(&[("A.00000.bin", "\u{1}\0\0\0")], "A.00000.bin"), &["HYPRE_IJMatrixPrint"]);
    assert_refused(matrix::<f64>(MATRIX.replace("1 1 5", "1 1")), &["line 4", "2 numbers instead of 3"]);
    assert_refused(matrix::<f64>(MATRIX.replace("0 2 0 2", "0 99999999999 0 2")), &["limit"]);
    assert_refused(vectors::<f64>(VECTOR.replace("1 3", "1 99999999999")), &["line 1", "truncated"]);
}

#[test]
fn vectors_are_read_with_each_heading() {
    let read = |parts: &[&str]| {
        let files: Vec<_> = ["b.00000", "b.00001"].into_iter().zip(parts).collect();
        read(&files, "b").map(|rows| rows.concat())
    };
    let whole = [
        ["0 \n1 \n0 7\n1 8\n", "2 \n2 \n2 9\n"],
        ["0 2\n0 7\n1 8\n", "2 3\n2 9\n"],
        ["3 \n1 3 \n1 7\n2 8\n", "3 \n3 4 \n3 9\n"],
        ["3 \n0 0 \n", "3 \n0 3 \n0 7\n1 8\n2 9\n"],
        // With additions to the other part's rows.
        ["0 1\n1 8\n0 5\n2 4\n", "2 2\n2 5\n0 2\n"],
    ];
    for parts in whole {
        assert_eq!(read(&parts).unwrap(), [7.0, 8.0, 9.0], "{parts:?}");
    }
    assert_refused(read(&whole[2][..1]), &["2 of 3 rows", "missing"]);
    assert_refused(read(&["0 1\n0 7\n", "2 3\n2 9\n3 9\n"]), &["first part truncated"]);
    assert_refused(read(&["0 1\n0 7\n1 8\n", "2 3\n2 9\n"]), &["part b.00001", "truncated"]);
    let file = open(&alone(1), VECTOR.replace("1 3", "1 4")).unwrap();
    assert_eq!(file.shape(), (3, 1));
    assert!(file.warnings()[0].contains("may be lost"));
}

#[test]
fn no_output_replaces_a_part() {
    let folder = folder_with(&PARTS);
    let path = |name| folder.path().join(name);
    std::fs::hard_link(path("A.00002"), path("x.mtx")).unwrap();
    let output = |name| crate::OutputFile::create(&alone(1), path(name)).unwrap();
    for input in ["A", "A.00000", "A.00002"] {
        assert!(output("x.mtx").replaces(path(input)).unwrap());
        assert!(!output("A.mtx").replaces(path(input)).unwrap());
    }
}

#[test]
fn ranks_read_hypre_parts() {
    let vector = [("b.00000", "0 0\n0 7\n"), ("b.00001", "1 2\n1 8\n2 9\n")];
    on_ranks(|context| {
        let folder = folder_with(&[&PARTS[..], &vector].concat());
        let a = Matrix::<f64>::read(context, folder.path().join("A")).unwrap();
        assert_eq!(dense(&a), EXPECTED[a.layout().owned()]);
        assert_eq!(
            collect(&Vector::<f64>::read(context, a.layout(), folder.path().join("b")).unwrap()),
            [7.0, 8.0, 9.0]
        );
        let opened = InputFile::open(context, folder.path().join("A")).unwrap();
        std::fs::remove_file(folder.path().join("A.00003")).unwrap();
        assert_refused(opened.read_matrix::<f64>(), &["part A.00003", "cannot open"]);
    });
}
