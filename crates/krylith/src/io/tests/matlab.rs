use super::*;
use crate::ErrorKind;

const EXPECTED: [[f64; 2]; 2] = [[1.0, 2.0], [0.0, 3.0]];
const SPARSE: u32 = 5;
const DOUBLE: u32 = 6;
const SINGLE: u32 = 7;
const LOGICAL: u32 = 0x200;
const COMPLEX: u32 = 0x800;

#[derive(Clone, Copy)]
struct Writer {
    big_endian: bool,
    compressed: bool,
}

const PLAIN: Writer = Writer { big_endian: false, compressed: false };
const PACKED: Writer = Writer { compressed: true, ..PLAIN };
const WRITERS: [Writer; 4] =
    [PLAIN, PACKED, Writer { big_endian: true, ..PLAIN }, Writer { big_endian: true, ..PACKED }];

impl Writer {
    fn ordered<const N: usize>(self, mut little_endian: [u8; N]) -> [u8; N] {
        if self.big_endian {
            little_endian.reverse();
        }
        little_endian
    }

    fn words(self, words: &[u32]) -> Vec<u8> {
        words.iter().flat_map(|word| self.ordered(word.to_le_bytes())).collect()
    }

    fn element(self, kind: u32, data: &[u8]) -> Vec<u8> {
        let len = data.len() as u32;
        let tag = if (1..=4).contains(&len) { self.words(&[len << 16 | kind]) } else { self.words(&[kind, len]) };
        let mut bytes = [&tag, data].concat();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes
    }

    fn integers(self, integers: &[u32]) -> Vec<u8> {
        self.element(5, &self.words(integers))
    }

    fn doubles(self, values: &[f64]) -> Vec<u8> {
        self.element(9, &values.iter().flat_map(|value| self.ordered(value.to_le_bytes())).collect::<Vec<_>>())
    }

    fn array(self, name: &str, flags: u32, sizes: &[u32], body: &[Vec<u8>]) -> Vec<u8> {
        let flags = self.element(6, &self.words(&[flags, 0]));
        self.element(14, &[flags, self.integers(sizes), self.element(1, name.as_bytes()), body.concat()].concat())
    }

    fn dense(self, name: &str, sizes: [u32; 2], values: &[f64]) -> Vec<u8> {
        self.array(name, DOUBLE, &sizes, &[self.doubles(values)])
    }

    /// With the pattern of `EXPECTED`, and room for one more entry.
    fn sparse_with(self, name: &str, flags: u32, values: Vec<u8>) -> Vec<u8> {
        self.array(name, SPARSE | flags, &[2, 2], &[self.integers(&[0, 0, 1, 9]), self.integers(&[0, 1, 3]), values])
    }

    fn sparse(self, name: &str) -> Vec<u8> {
        self.sparse_with(name, 0, self.doubles(&[1.0, 2.0, 3.0, f64::NAN]))
    }

    fn text(self, name: &str) -> Vec<u8> {
        self.array(name, 4, &[1, 5], &[self.element(16, b"title")])
    }

    fn structure(self, name: &str, fields: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let names: String = fields.iter().map(|(name, _)| format!("{name:\0<8}")).collect();
        let values = fields.iter().flat_map(|field| field.1.clone()).collect();
        self.array(name, 2, &[1, 1], &[self.integers(&[8]), self.element(1, names.as_bytes()), values])
    }

    fn problem(self, b: Vec<u8>) -> Vec<u8> {
        let aux = self.structure("", &[("coord", self.dense("", [2, 2], &[1.0, 2.0, 3.0, 4.0]))]);
        let empty = self.element(14, &[]);
        let fields = [
            ("name", self.text("")),
            ("Zeros", self.sparse("")),
            ("A", self.sparse("")),
            ("notes", empty),
            ("b", b),
            ("aux", aux),
        ];
        self.file(&[self.structure("Problem", &fields)])
    }

    fn file(self, variables: &[Vec<u8>]) -> Vec<u8> {
        let mut bytes = format!("{:124}", "MATLAB 5.0 MAT-file").into_bytes();
        bytes.extend(self.ordered([0, 1]));
        bytes.extend(self.ordered(*b"IM"));
        for variable in variables {
            if self.compressed {
                let mut packer = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
                packer.write_all(variable).unwrap();
                let packed = packer.finish().unwrap();
                bytes.extend(self.words(&[15, packed.len() as u32]));
                bytes.extend(packed);
            } else {
                bytes.extend(variable);
            }
        }
        bytes
    }
}

pub(super) fn samples() -> Vec<Vec<u8>> {
    let w = PLAIN;
    let complex = w.sparse_with("K", COMPLEX, [w.doubles(&[1.0; 3]), w.element(1, &[1, 2, 3])].concat());
    let mut samples = WRITERS.map(|w| w.problem(w.dense("", [2, 1], &[5.0, 6.0]))).to_vec();
    samples.push(w.file(&[complex, w.sparse_with("b", LOGICAL, w.element(9, &[1; 3]))]));
    samples
}

#[test]
fn each_kind_of_array_is_read_in_either_byte_order() {
    for w in WRITERS {
        let read = |variable: Vec<u8>| dense(&matrix::<f64>(w.file(&[variable])).unwrap());
        assert_eq!(read(w.sparse("K")), EXPECTED);
        assert_eq!(read(w.dense("K", [2, 2], &[1.0, 0.0, 2.0, 3.0])), EXPECTED);
        assert_eq!(read(w.array("narrow", DOUBLE, &[2, 2, 1], &[w.element(2, &[1, 0, 2, 3])])), EXPECTED);
        for tag in [2, 9] {
            assert_eq!(read(w.sparse_with("L", LOGICAL, w.element(tag, &[1; 3]))), [[1.0, 1.0], [0.0, 1.0]]);
        }
        assert_eq!(dense(&matrix::<f64>(gzipped(w.file(&[w.sparse("K")]))).unwrap()), EXPECTED);

        let complex =
            w.sparse_with("Z", COMPLEX, [w.doubles(&[1.0, 2.0, 3.0]), w.element(1, &[0xff, 0xfe, 0xfd])].concat());
        let expected = EXPECTED.map(|row| row.map(|re| Complex::new(re, -re)));
        assert_eq!(dense(&matrix::<Complex<f64>>(w.file(&[complex])).unwrap()), expected);

        let single = w.file(&[w.array("x", SINGLE, &[1, 2], &[w.element(7, &w.words(&[0.5, 2.0].map(f32::to_bits)))])]);
        assert!(open(&alone(1), &single).unwrap().is_single_precision());
        assert_eq!(dense(&matrix::<f32>(single).unwrap()), [[0.5, 2.0]]);
    }
}

#[test]
fn a_problem_comes_with_its_right_hand_side() {
    for w in WRITERS {
        for sizes in [[2, 1], [1, 2]] {
            let [a, b] = system::<f64>(w.problem(w.dense("", sizes, &[5.0, 6.0]))).unwrap();
            assert_eq!(a, EXPECTED);
            assert_eq!(b, [[5.0, 6.0]]);
        }
        assert_eq!(system::<f64>(w.problem(w.sparse(""))).unwrap()[1], [[1.0, 0.0], [2.0, 3.0]]);
    }
    let w = PACKED;
    let complex = w.array("", DOUBLE | COMPLEX, &[2, 1], &[w.doubles(&[1.0; 2]), w.doubles(&[2.0; 2])]);
    assert!(open(&alone(1), w.problem(complex.clone())).unwrap().is_complex());
    for (b, words) in
        [(w.dense("", [3, 1], &[1.0; 3]), "`Problem.b` has 3 rows"), (w.text(""), "text"), (complex, "complex")]
    {
        assert_refused(system::<f64>(w.problem(b.clone())), &[words]);
        assert_eq!(dense(&matrix::<f64>(w.problem(b)).unwrap()), EXPECTED);
    }
}

#[test]
fn the_matrix_is_found_among_variables_or_named() {
    let w = PACKED;
    let square = |name| w.dense(name, [2, 2], &[7.0; 4]);
    let load = |name| w.dense(name, [2, 1], &[5.0, 6.0]);
    let found = [
        vec![w.sparse_with("M", 0, w.doubles(&[7.0; 3])), w.sparse("A")],
        vec![square("xy"), w.sparse("K"), w.text("title"), w.dense("b", [1, 1], &[7.0])],
        vec![load("f"), w.dense("K", [2, 2], &[1.0, 0.0, 2.0, 3.0])],
        vec![w.structure("s", &[("K", w.sparse(""))]), w.text("title")],
    ];
    for variables in found {
        let [a, b] = system::<f64>(w.file(&variables)).unwrap();
        assert_eq!(a, EXPECTED);
        assert!(b.is_empty());
    }
    let several = w.file(&[w.sparse("K"), w.sparse("M"), load("f"), w.text("title")]);
    assert_refused(matrix::<f64>(&several), &["`K`, `M`, `f`", "FILE:K"]);
    assert_eq!(dense(&open_member(&alone(1), &several, "M").unwrap().read_matrix::<f64>().unwrap()), EXPECTED);
    assert_eq!(member_columns(&several, "f").unwrap(), [[5.0, 6.0]]);
    assert_refused(member_columns(&several, "g"), &["no `g`", "`K`"]);
    assert_refused(member_columns(&several, "title"), &["text"]);
    assert_refused(vectors::<f64>(w.file(&[w.sparse("K"), load("f")])), &["FILE:f"]);
    assert_refused(matrix::<f64>(w.file(&[w.text("title")])), &["no matrix"]);
    assert_eq!(member_columns(&w.problem(load("")), "Problem.aux.coord").unwrap(), [[1.0, 2.0], [3.0, 4.0]]);
    assert_eq!(open_member(&alone(1), b"1\n2\n", "b").unwrap_err().kind(), ErrorKind::Io);
}

#[test]
fn a_row_is_a_column_only_where_vectors_are_needed() {
    let w = PLAIN;
    let row = w.file(&[w.dense("x", [1, 3], &[1.0, 2.0, 3.0])]);
    assert_eq!(dense(&matrix::<f64>(&row).unwrap()), [[1.0, 2.0, 3.0]]);
    assert_eq!(open(&alone(1), &row).unwrap().with_row_as_column().shape(), (3, 1));
    on_ranks(|context| {
        let layout = Layout::even(context.communicator(), 3, 1).unwrap();
        let read = open(context, &row).unwrap().read_vectors::<f64>(&layout).unwrap();
        assert_eq!(read.iter().map(collect).collect::<Vec<_>>(), [[1.0, 2.0, 3.0]]);
    });
    let [a, b] =
        system::<f64>(w.file(&[w.dense("A", [1, 2], &[1.0, 2.0]), w.dense("b", [1, 2], &[5.0, 6.0])])).unwrap();
    assert_eq!(a, [[1.0, 2.0]]);
    assert_eq!(b, [[5.0], [6.0]]);
}

#[test]
fn a_doubtful_choice_and_the_variables_left_out_are_named() {
    let w = PLAIN;
    let column = |name| w.dense(name, [2, 1], &[5.0, 6.0]);
    let cases = [
        (vec![column("A"), w.sparse("K")], Some("be `K`"), Some("`A`")),
        (vec![w.dense("A", [2, 2], &[7.0; 4]), w.sparse("K")], Some("be `A`"), Some("`K`")),
        (vec![column("f"), w.structure("s", &[("K", w.sparse(""))])], Some("be `f`"), Some("`s`")),
        (vec![w.sparse("A"), column("b"), column("x")], None, Some("`x`")),
        (vec![w.sparse("A"), w.dense("b", [3, 1], &[1.0; 3])], None, Some("`b`")),
        (
            vec![w.structure("Problem", &[("A", w.sparse("")), ("x", column(""))]), column("y")],
            None,
            Some("`Problem.x`, `y`"),
        ),
        (vec![w.sparse("A"), column("b")], None, None),
    ];
    for (variables, warning, left_out) in cases {
        let file = open(&alone(1), w.file(&variables)).unwrap();
        assert_eq!(file.warnings().first().map(|text| &text[text.len() - 6..]), warning);
        assert_eq!(file.left_out().as_deref(), left_out);
    }
}

#[test]
fn no_output_replaces_the_file_of_a_named_variable() {
    let folder = folder_with(&[("data", PLAIN.file(&[PLAIN.sparse("K")]))]);
    let output = crate::OutputFile::create(&alone(1), folder.path().join("data")).unwrap();
    assert!(output.replaces(folder.path().join("data:K")).unwrap());
    assert!(InputFile::open(&alone(1), folder.path().join("data:K")).unwrap().is_part_of_more());
}

#[test]
fn damaged_files_and_false_sizes_are_refused() {
    const HUGE: u32 = i32::MAX as u32;
    for w in [PLAIN, PACKED] {
        let sparse = |sizes: [u32; 2], rows: &[u32], starts: &[u32]| {
            w.array("A", SPARSE, &sizes, &[w.integers(rows), w.integers(starts), w.doubles(&[1.0; 2])])
        };
        let cases = [
            (sparse([2, 2], &[0, 2], &[0, 1, 2]), "index 2"),
            (sparse([2, 2], &[0, 1], &[0, 3, 2]), "column 1"),
            (sparse([2, 2], &[0, 1], &[0, 1, HUGE]), "row indices"),
            (sparse([2, HUGE], &[0, 1], &[0, 1, 2]), "pointers"),
            (sparse([HUGE, 2], &[0, 1], &[0, 1, 2]), "limit"),
            (w.dense("A", [HUGE, HUGE], &[1.0]), "1 values"),
            (w.dense("A", [2, 1], &[1.0, f64::INFINITY]), "A: the entry in row 2"),
            (w.array("A", DOUBLE, &[1, 1, 2], &[w.doubles(&[1.0; 2])]), "no matrix"),
        ];
        for (variable, words) in cases {
            assert_refused(matrix::<f64>(w.file(&[variable])), &[words]);
        }
        let mut endless = w.sparse("A");
        endless[4..8].fill(0xf0);
        assert_refused(matrix::<f64>(w.file(&[endless])), &[]);
        assert_truncations_refused(&w.file(&[w.sparse("A")]));
    }
    let mut wrong_sum = PACKED.file(&[PACKED.dense("x", [9000, 1], &[1.0; 9000])]);
    *wrong_sum.last_mut().unwrap() ^= 1;
    assert_refused(vectors::<f64>(wrong_sum), &["damaged"]);
    let mut hdf5 = PLAIN.file(&[]);
    hdf5[125] = 2;
    assert_refused(matrix::<f64>(hdf5), &["7.3", "-v7"]);
    for (w, kind) in [(PLAIN, 0), (WRITERS[2], 1002)] {
        let old = [&w.words(&[kind, 1, 1, 0, 2])[..], b"A\0", &[0; 8]].concat();
        assert_refused(matrix::<f64>(&old), &["version 4", "-v7"]);
        assert_refused(member_columns(&old, "A"), &["version 4", "-v7"]);
    }
}

#[test]
fn ranks_read_a_matlab_system() {
    assert_system_on_ranks(&samples()[1], EXPECTED, [5.0, 6.0]);
}
