use super::*;

const EXPECTED: [[f64; 3]; 3] = [[1.5, 0.0, -4.0], [0.0, 300.0, 0.0], [-0.25, 0.0, 5.0]];
const VALUES: &str = " 1.500E+00-2.500E-01 3.000E+02\n-4.000E+00 5.000E+00\n";

/// `rest` starts with the formats.
fn file(code: &str, sizes: [usize; 4], rest: &str) -> String {
    let sizes = sizes.map(|size| format!("{size:14}")).concat();
    format!("{:72}{:8}\n{:14}{:14}{:14}{:14}\n{code:14}{sizes}\n{rest}", "A title", "KEY", 4, 1, 1, 2)
}

fn with_values(format: &str, values: &str) -> String {
    file("RUA", [3, 3, 5, 0], &format!("(4I2)           (5I1)           {format}\n 1 3 4 6\n13213\n{values}"))
}

fn clean() -> String {
    with_values("(3E10.3)", VALUES)
}

fn with_vectors(line: &str, rest: &str) -> String {
    with_values(&format!("(3E10.3)            (4F4.1)\n{line}"), &format!("{VALUES}{rest}"))
}

fn elements(code: &str, count: usize, rest: &str) -> String {
    file(code, [3, 2, 4, count], &format!("(9I2) (9I2) (9F3.0) (9F3.0)\n{rest}"))
}

fn supplement(line: &str, rest: &str) -> String {
    format!("{:72}KEY\n{line}\n{rest}", "A title")
}

pub(super) fn samples() -> Vec<String> {
    vec![
        with_vectors("FGX 1 0", " 1.0 2.0 3.0\n"),
        with_vectors("M 2 3", " 1 2 4\n213\n 7.0 8.0 9.0\n"),
        with_values("(1P,2(1X,D9.2))", "  1.50D+00 -2.50D-01\n  3.00+002 -4.00D+00\n  5.00D 00\n"),
        elements("RSE", 6, "M 1\n 1 3 5\n 1 2 3 2\n 1. 2. 3. 4. 5. 6.\n 1. 2. 3. 4.\n"),
        elements("PZE", 0, " 1 3 5\n 1 2 3 2\n"),
        elements("CRE", 2, " 1 2 3 4 5\n 1 2 3 2\n 1. 2. 3. 4.\n"),
        supplement("rhsrs case     r 3 2 2", "(3I2) (2I2) (2F4.1)\n 1 2 3\n 3 1\n 7.0 8.0\n"),
    ]
}

#[test]
fn formats_are_read_as_programs_write_them() {
    let sequenced = VALUES.lines().map(|line| format!("{line:72}KEY   01\n")).collect::<String>();
    let variants = [
        clean(),
        clean().to_lowercase(),
        clean().replace('\n', "\r\n"),
        clean().replace('\n', "   \n\n"),
        clean().replace("A title", "       ").replace("KEY", ""),
        clean().replace("A title", "1 2 3"),
        format!("\u{feff}{}", clean().trim_end()),
        with_values("(1P3D10.3)", &VALUES.replace('E', "D")),
        with_values("( 1P, 3ES10.3E2 )", VALUES),
        with_values("(3(1PE10.3))", &VALUES.replace("E+", "E ")),
        with_values("(3E10.3)", &VALUES.replace("E+", "+0").replace("E-", "-0")),
        with_values("(3E10.3)", &sequenced),
        with_values("(3E10.3)", &VALUES.replace("5.000E+00", "5.000E+00 0.000E+00")),
        with_values("(5(1X,G5.2))", "   1.5  -.25  300.   -4.    5.\n"),
        with_values("(5F5.2)", "  150  -2530000 -400   5.\n"),
        with_values("(1P5F6.1)", "  15.0  -2.53000.0 -40.0  50.0\n"),
        // Narrower than stated, as from SciPy; and not in columns at all.
        with_values("(3E11.3)", VALUES),
        with_values("(4E20.12)", "1.5\t-0.25\n300\n-4 5\n"),
        with_values("(*)", "1.5 -0.25 300 -4 5\n"),
        with_values("(60000(60000(60000(1P))),E9.1)", "1.5 -0.25 300 -4 5\n"),
    ];
    for text in variants {
        for bytes in [gzipped(&text), text.clone().into()] {
            assert_eq!(dense(&matrix::<f64>(bytes).expect(&text)), EXPECTED, "{text}");
        }
    }
}

#[test]
fn every_type_is_read() {
    let c = |(re, im): (i8, i8)| Complex::new(f64::from(re), f64::from(im));
    let cases = [
        ("ISA", " 4 3 5", [[(4, 0), (3, 0)], [(3, 0), (5, 0)]]),
        ("RUA", " 4 3 5", [[(4, 0), (0, 0)], [(3, 0), (5, 0)]]),
        ("RZA", " 0 3 0", [[(0, 0), (-3, 0)], [(3, 0), (0, 0)]]),
        ("PSA", "", [[(1, 0), (1, 0)], [(1, 0), (1, 0)]]),
        ("QUA", "", [[(1, 0), (0, 0)], [(1, 0), (1, 0)]]),
        ("CSA", " 4 0 3 1 5 2", [[(4, 0), (3, 1)], [(3, 1), (5, 2)]]),
        ("CHA", " 4 0 3 1 5 0", [[(4, 0), (3, -1)], [(3, 1), (5, 0)]]),
    ];
    for (code, values, expected) in cases {
        let text = file(code, [2, 2, 3, 0], &format!("(3I2) (3I2) (6I2)\n 1 3 4\n 1 2 2\n{values}\n"));
        assert_eq!(dense(&matrix::<Complex<f64>>(text).unwrap()), expected.map(|row| row.map(c)), "{code}");
    }
    let wide = file("rra", [1, 2, 1, 0], "(3I2) (3I2) (3I2)\n 1 1 2\n 1\n 7\n");
    assert_eq!(dense(&matrix::<f64>(wide).unwrap()), [[0.0, 7.0]]);
}

#[test]
fn elements_are_assembled() {
    let cases = [
        ("RUE", 8, " 1. 2. 3. 4. 5. 6. 7. 8.", [[1, 3, 0], [2, 12, 6], [0, 7, 5]]),
        ("RSE", 6, " 1. 2. 3. 4. 5. 6.", [[1, 2, 0], [2, 9, 5], [0, 5, 4]]),
        ("RZE", 2, " 2. 5.", [[0, -2, 0], [2, 0, 5], [0, -5, 0]]),
        ("RZE", 6, " 0. 2. 0. 0. 5. 0.", [[0, -2, 0], [2, 0, 5], [0, -5, 0]]),
        ("PSE", 0, "", [[1, 1, 0], [1, 1, 1], [0, 1, 1]]),
    ];
    for (code, count, values, expected) in cases {
        let text = elements(code, count, &format!(" 1 3 5\n 1 2 3 2\n{values}\n"));
        assert_eq!(dense(&matrix::<f64>(text).unwrap()), expected.map(|row| row.map(f64::from)), "{code}");
    }
    let collapsed = elements("RSE", 6, " 1 3 5\n 1 1 2 3\n 1. 2. 3. 0. 0. 0.\n");
    assert_eq!(dense(&matrix::<f64>(collapsed).unwrap())[0], [8.0, 0.0, 0.0]);
    let rectangular = elements("RRE", 2, " 1 2 3 4 5\n 1 2 3 2\n 7. 8.\n");
    assert_eq!(dense(&matrix::<f64>(rectangular).unwrap()), [[0.0, 7.0, 0.0], [0.0; 3], [0.0, 8.0, 0.0]]);
    assert_refused(matrix::<f64>(elements("RUE", 6, " 1 3 5\n 1 2 3 2\n")), &["need 8 values", "promises 6"]);
}

#[test]
fn right_hand_sides_are_read() {
    let stored = |text: String| system::<f64>(text).map(|[_, vectors]| vectors);
    let full = with_vectors("FGX 2 0", " 1.0 2.0 3.0 4.0\n 5.0 6.0\n 9.0 9.0 9.0 9.0\n");
    assert_eq!(stored(full).unwrap(), [[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]);
    assert_eq!(stored(samples().remove(1)).unwrap(), [[0.0, 7.0, 0.0], [8.0, 0.0, 9.0]]);
    assert_eq!(stored(samples().remove(3)).unwrap(), [[1.0, 6.0, 3.0]]);
    assert!(stored(with_vectors("F 0 0", "")).unwrap().is_empty());
    for (line, words) in [("F 1", "0 of 3 values"), ("F 999999999", "more than a file"), ("Y 1", "line 5")] {
        assert_refused(stored(with_vectors(line, "")), &[words]);
        assert_eq!(dense(&matrix::<f64>(with_vectors(line, "")).unwrap()), EXPECTED);
    }
    let apart = supplement("rhsrd          r 2 2 4", "(4F4.1)\n 1.0 2.0 3.0 4.0\n");
    assert_eq!(vectors::<f64>(apart).unwrap(), [[1.0, 2.0], [3.0, 4.0]]);
    let ordering = supplement("ords  case     i 3 1", "(3I2)\n 3 1 2\n");
    assert_eq!(vectors::<f64>(ordering).unwrap(), [[3.0, 1.0, 2.0]]);
    assert_eq!(open(&alone(1), &samples()[0]).unwrap().left_out().unwrap(), "its guesses or solutions");
    assert_eq!(open(&alone(1), &samples()[1]).unwrap().left_out(), None);
    assert_eq!(vectors::<f64>(samples().remove(6)).unwrap(), [[0.0, 0.0, 7.0], [8.0, 0.0, 0.0]]);
}

#[test]
fn further_matrices_give_a_warning() {
    assert!(open(&alone(1), clean()).unwrap().warnings().is_empty());
    let file = open(&alone(1), clean().repeat(2)).unwrap();
    assert!(file.warnings()[0].contains("further matrices"));
    assert_eq!(dense(&file.read_matrix::<f64>().unwrap()), EXPECTED);
}

#[test]
fn faults_are_named() {
    let cases: [(String, &[&str]); 13] = [
        (clean().replace("RUA                        3", "RUA -3"), &["line 3", "negative"]),
        (clean().replace("RUA", "RXA"), &["line 3", "RXA"]),
        (clean().replace("RUA", "RSA"), &["line 6", "both triangles"]),
        (clean().replace("RUA", "RZA"), &["row 1", "skew"]),
        (clean().replace("RUA", "CUA"), &["line 8", "5 of 10"]),
        (clean().replace("(3E10.3)", ""), &["line 4", "3 formats"]),
        (clean().replace(" 1 3 4 6", " 0 2 3 5"), &["line 5", "counts from 1"]),
        (clean().replace(" 1 3 4 6", " 1 4 3 6"), &["line 5", "pointer 3"]),
        (clean().replace(" 1 3 4 6", " 1 3 4 5"), &["line 5", "promises 5"]),
        (clean().replace("13213", "13413"), &["line 6", "outside 1 to 3"]),
        (clean().replace("3.000E+02", "      NaN"), &["row 2, column 2", "not finite"]),
        (clean().replace("5.000", "5,000"), &["line 8", "decimal comma"]),
        (file("RUA", [3, 3, 9_999_999_999, 0], "(4I2) (5I1) (5I1)\n"), &["more than a file of this size"]),
    ];
    for (text, words) in cases {
        assert_refused(matrix::<Complex<f64>>(text), words);
    }
    let one_element =
        file("PUE", [1, 1, 30_000, 0], &format!("(2I6) (30I1)\n1 30001\n{}", ("1".repeat(30) + "\n").repeat(1000)));
    assert_refused(matrix::<f64>(one_element), &["900000000 entries", "limit"]);
    assert_truncations_refused(clean().trim_end().as_bytes());
}

#[test]
fn ranks_read_a_boeing_system() {
    assert_system_on_ranks(samples()[0].as_bytes(), EXPECTED, [1.0, 2.0, 3.0]);
}
