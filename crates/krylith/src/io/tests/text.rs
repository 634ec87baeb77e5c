use super::*;
use crate::ErrorKind;
use crate::testing::on_ranks;

const CLEAN: &str = "%%MatrixMarket matrix coordinate real general\n2 3 3\n1 1 0.5\n2 1 1\n2 3 -20\n";

fn file(banner: &str, rest: &str) -> String {
    format!("%%MatrixMarket matrix {banner}\n{rest}")
}

#[test]
fn messy_files_give_the_clean_result() {
    let variants = [
        CLEAN.into(),
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(' ', "\t"),
        CLEAN.replace('\n', "  \n\n \t"),
        CLEAN.replace('\n', "\n% a comment, 1 2 3\n"),
        CLEAN.replace("0.5", "0.5 % half"),
        CLEAN.to_uppercase(),
        CLEAN.to_lowercase(),
        CLEAN.trim_end().into(),
        CLEAN.replace("0.5", ".5").replace("2 1 1", "+2 01 +1.").replace("-20", "-2D+01"),
        file("coordinate real general", "2 3 4\n2 3 -20\n1 1 0.25\n2 1 1\n1 1 0.25\n"),
        file("array real general", "2 3\n0.5\n1\n0\n0\n0\n-20\n"),
    ];
    for text in variants {
        let utf16 = format!("\u{feff}{}", text.trim_start_matches('\u{feff}'))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();
        for bytes in [gzipped(&text), text.clone().into(), utf16] {
            assert_eq!(dense(&matrix::<f64>(bytes).unwrap()), [[0.5, 0.0, 0.0], [1.0, 0.0, -20.0]], "{text:?}");
        }
    }
}

#[test]
fn symmetries_are_expanded() {
    let c = |re: i8, im: i8| Complex::new(f64::from(re), f64::from(im));
    let cases = [
        ("coordinate integer symmetric", "2 2 2\n1 1 4\n2 1 3", [[(4, 0), (3, 0)], [(3, 0), (0, 0)]]),
        ("coordinate pattern symmetric", "2 2 1\n1 2", [[(0, 0), (1, 0)], [(1, 0), (0, 0)]]),
        ("coordinate real skew-symmetric", "2 2 1\n2 1 3", [[(0, 0), (-3, 0)], [(3, 0), (0, 0)]]),
        ("coordinate complex hermitian", "2 2 1\n2 1 3 1", [[(0, 0), (3, -1)], [(3, 1), (0, 0)]]),
        ("array complex symmetric", "2 2\n1 0\n2 1\n3 0", [[(1, 0), (2, 1)], [(2, 1), (3, 0)]]),
        ("array complex hermitian", "2 2\n1 0\n2 1\n3 0", [[(1, 0), (2, -1)], [(2, 1), (3, 0)]]),
        ("array real skew-symmetric", "2 2\n5", [[(0, 0), (-5, 0)], [(5, 0), (0, 0)]]),
    ];
    for (banner, rest, expected) in cases {
        assert_eq!(
            dense(&matrix::<Complex<f64>>(file(banner, rest)).unwrap()),
            expected.map(|row| row.map(|(re, im)| c(re, im)))
        );
    }
}

#[test]
fn faults_name_the_line_and_the_likely_cause() {
    let cases: [(String, &[&str]); 21] = [
        (CLEAN.replace("0.5", "1.#INF"), &["line 3", "not finite"]),
        (CLEAN.replace("0.5", "5%"), &["line 3", "not a number"]),
        (CLEAN.replace("general", "general symmetric"), &["line 1", "second symmetry"]),
        (format!("a.mtx{}ustar", "\0".repeat(252)), &["tar archive"]),
        ("BZh9".into(), &["bzip2"]),
        (CLEAN.replace("0.5", "0,5"), &["line 3", "decimal comma"]),
        (CLEAN.split_once('\n').unwrap().1.into(), &["line 1", "banner is missing"]),
        (CLEAN.replace("2 1 1", "1 0 1"), &["line 4", "count from 0"]),
        (CLEAN.replace("2 3 3", "2 3 2"), &["line 5", "more entries than the 2"]),
        (CLEAN.replace("2 3 3", "2 3 4"), &["line 5", "after 3 entries", "promises 4"]),
        (CLEAN.replace("2 3 3", "2 3 99999999999"), &["line 2", "more than a file of this size"]),
        (CLEAN.replace("2 3 3", "2000000000 3 3"), &["past the limit"]),
        (CLEAN.replace("2 3 -20", "3 3 -20"), &["line 5", "outside 1 to 2"]),
        (CLEAN.replace("0.5", "nan"), &["line 3", "not finite"]),
        (CLEAN.replace("0.5", "1e999"), &["line 3", "not finite"]),
        (CLEAN.replace("0.5", "0.5 1"), &["line 3", "`complex`"]),
        (CLEAN.replace(" 0.5", ""), &["line 3", "2 numbers instead of 3"]),
        (CLEAN.replace("general", "generic"), &["line 1", "generic"]),
        (file("coordinate real symmetric", "2 2 2\n2 1 1\n1 2 1"), &["line 4", "line 3", "both triangles"]),
        (file("coordinate real skew-symmetric", "2 2 1\n1 1 1"), &["line 3", "diagonal"]),
        (file("coordinate real general", "1 1 2\n1 1 1e308\n1 1 1e308"), &["row 1", "finite"]),
    ];
    for (text, words) in cases {
        assert_refused(matrix::<f64>(text), words);
    }
    assert_refused(matrix::<f32>(CLEAN.replace("0.5", "1e39")), &["line 3", "single precision"]);
    assert_refused(matrix::<f64>(file("array complex general", "1 1\n1 2")), &["complex"]);
    let unreal = file("coordinate complex hermitian", "1 1 1\n1 1 4 3");
    assert_refused(matrix::<Complex<f64>>(unreal), &["line 3", "`symmetric`"]);
    assert_refused(vectors::<f32>("1 1e-60\n1e-60 0\n"), &["column 2", "too small"]);
    assert_truncations_refused(&gzipped(CLEAN));
}

#[test]
fn plain_columns_are_vectors() {
    assert_eq!(vectors::<f64>("\u{feff}# load\r\n1\r\n\r\n.5\r\n1d1").unwrap(), [[1.0, 0.5, 10.0]]);
    assert_eq!(vectors::<f64>(gzipped("1 2\n3\t4\n")).unwrap(), [[1.0, 3.0], [2.0, 4.0]]);
    assert_eq!(vectors::<f64>("0 0 1\n1 1 1\n").unwrap().len(), 3);
    assert_refused(vectors::<f64>("1\n2,5\n"), &["line 2", "decimal comma"]);
    assert_refused(vectors::<f64>("1\r2\r"), &["line 1", "carriage return"]);
    assert_refused(vectors::<f64>("load\n"), &["line 1", "not a number"]);
    assert_refused(vectors::<f64>("2 1\n5\n6\n"), &["line 2", "banner"]);
    assert_refused(vectors::<f64>("3 1 2\n1 1 5\n3 1 6.5\n"), &["line 1", "banner is missing"]);
}

#[test]
fn gzip_that_goes_on_and_on_is_refused() {
    let endless = |start: &str, filler: String| [gzipped(start), gzipped(filler).repeat(4096)].concat();
    let start = file("coordinate real general", "9 9 9\n");
    assert_refused(matrix::<f64>(endless(&start, " ".repeat(1 << 20))), &["line 3", "limit"]);
    assert_refused(matrix::<f64>(endless(&start, "1 1 1\n".repeat(1 << 10))), &["line 12", "more entries"]);
    let promising = start.replace("9 9 9", "9 9 200000000");
    let fault = matrix::<f64>(endless(&promising, "1 1 1\n".repeat(1 << 14))).unwrap_err();
    assert!(fault.kind() == ErrorKind::OutOfMemory && fault.to_string().contains("expands past"), "{fault}");
}

#[test]
fn ranks_sum_duplicates_in_file_order_and_agree_on_a_fault() {
    // Long enough for several rounds. Only the file's order makes each row's sum 1.
    let (n, padding) = (2000, " ".repeat(150));
    let pass = |value| (1..=n).rev().map(|row| format!("{row} {} {value}{padding}\n", n + 1 - row)).collect::<String>();
    let lines = ["1", "1e17", "-1e17", "1"].map(pass).concat();
    let text = file("coordinate real general", &format!("{n} {n} {}\n{lines}", 4 * n));
    on_ranks(|context| {
        let a = open(context, &text).unwrap().read_matrix::<f64>().unwrap();
        assert!(a.layout().owned().all(|row| a.row(row).unwrap().eq([(n - 1 - row, 1.0)])));
        let faulty = open(context, text.replace("-1e17", "-1,17")).unwrap().read_matrix::<f64>();
        assert_refused(faulty, &[&format!("line {}:", 2 * n + 3)]);
    });
}
