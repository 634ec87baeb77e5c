use super::*;

const EXPECTED: [[f64; 2]; 2] = [[4.0, 1.0], [1.0, 0.0]];
const MATRIX: &str = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 1\n";
const BOEING: &str = "title\n3 1 1 1\nisa 2 2 2 0\n(3I2) (2I2) (2I2)\n 1 3 3\n 1 2\n 4 1\n";
const LOAD: &str = "%%MatrixMarket matrix array real general\n2 1\n5\n6\n";
const COORDINATES: &str = "%%MatrixMarket matrix array real general\n2 1\n7\n8\n";

fn tar(members: &[(&str, impl AsRef<[u8]>)]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (path, bytes) in members {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.as_ref().len() as u64);
        builder.append_data(&mut header, path, bytes.as_ref()).unwrap();
    }
    builder.into_inner().unwrap()
}

fn collection(name: &str, matrix: &str, load: &str) -> Vec<u8> {
    tar(&[("a_b/a_b_b.mtx", load), ("a_b/a_b.txt", "% notes\n"), (name, matrix), ("a_b/a_b_coord.mtx", COORDINATES)])
}

pub(super) fn sample() -> Vec<u8> {
    tar(&[("a/a.rb", BOEING), ("a/a_b.mtx", LOAD)])
}

#[test]
fn the_matrix_and_its_right_hand_side_are_found() {
    let long = "long".repeat(40);
    let archives = [
        collection("a_b/a_b.mtx", MATRIX, LOAD),
        collection("a_b/a_b.rb", BOEING, LOAD),
        tar(&[("._k.mtx", "\0\u{5}\u{16}\u{7}"), ("k_b.txt", "5\n6\n"), ("k.mtx", MATRIX), ("README", "words")]),
        tar(&[(&format!("{long}/k.mtx.gz"), gzipped(MATRIX)), (&format!("{long}/k_b.mtx.gz"), gzipped(LOAD))]),
    ];
    for archive in archives {
        for bytes in [gzipped(&archive), archive] {
            let [a, b] = system::<f64>(bytes).unwrap();
            assert_eq!(a, EXPECTED);
            assert_eq!(b, [[5.0, 6.0]]);
        }
    }
    assert!(system::<f64>(tar(&[("a/a.mtx", MATRIX)])).unwrap()[1].is_empty());
}

#[test]
fn members_can_be_named() {
    let archive = collection("a_b/a_b.mtx", MATRIX, LOAD);
    assert_eq!(open(&alone(1), &archive).unwrap().left_out().unwrap(), "`a_b/a_b.txt`, `a_b/a_b_coord.mtx`");
    for name in ["a_b_coord.mtx", "a_b/a_b_coord.mtx"] {
        assert_eq!(member_columns(&archive, name).unwrap(), [[7.0, 8.0]]);
    }
    assert_refused(member_columns(&archive, "x.mtx"), &["`x.mtx`", "`a_b/a_b.txt`"]);
    assert_refused(vectors::<f64>(archive), &["FILE:a_b_b.mtx"]);
    assert_refused(matrix::<f64>(tar(&[("k.mtx", MATRIX), ("m.mtx", MATRIX)])), &["`k.mtx`, `m.mtx`", "FILE:k.mtx"]);
}

#[test]
fn faults_name_the_member() {
    assert_refused(matrix::<f64>(tar(&[("a/a.mtx", MATRIX.replace("2 1 1", "3 1 1"))])), &["a/a.mtx: line 4"]);
    let loads = [LOAD.replace('6', "x"), LOAD.replace("2 1", "3 1"), LOAD.replace("array", "list")];
    for load in loads {
        let archive = collection("a_b/a_b.mtx", MATRIX, &load);
        assert_refused(system::<f64>(&archive), &["a_b/a_b_b.mtx"]);
        assert_eq!(dense(&matrix::<f64>(archive).unwrap()), EXPECTED);
    }
    assert_refused(matrix::<f64>(tar(&[("a", "words"), ("b", "words")])), &["no matrix"]);
    assert_refused(matrix::<f64>(tar(&[("a.tar", sample())])), &["within another"]);
    assert_refused(matrix::<f64>(&sample()[..1540]), &["a/a_b.mtx", "truncated"]);
    assert_refused(matrix::<f64>(tar(&[(&"a".repeat(17 << 20), MATRIX)])), &["limit"]);
    assert_truncations_refused(&gzipped(sample()));
}

#[test]
fn ranks_read_an_archive() {
    assert_system_on_ranks(&gzipped(sample()), EXPECTED, [5.0, 6.0]);
    assert_system_on_ranks(&tar(&[("a.mtx", MATRIX), ("a_b.csv", "load\n5\n6\n")]), EXPECTED, [5.0, 6.0]);
}
