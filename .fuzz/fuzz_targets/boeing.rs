//! Rutherford-Boeing and Harwell-Boeing files. The first bytes choose a type, small sizes and formats, or no heading.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((&[kind, shape, counts, formats], rest)) = bytes.split_first_chunk() else { return };
    let pick = |choice: u8, words: &[&'static str]| words[usize::from(choice) % words.len()];
    let code = [pick(kind, &["R", "C", "P"]), pick(kind / 3, &["U", "S", "H", "Z", "R"]), pick(kind / 15, &["A", "E"])];
    let sizes = format!("{} {} {} {}", shape % 4, shape / 4 % 4, counts % 8, counts / 8);
    let values = pick(formats, &["(9I1)", "(3F2.1)", "(1P,2(1X,D6.1))", "(*)"]);
    let heading = match kind / 64 {
        0 => String::new(),
        1 => format!("title\nrhsr{} case r {sizes}\n(9I1) (9I1) {values}\n", pick(kind, &["d", "s"])),
        _ => format!("title\n3 1 1 1\n{} {sizes}\n(9I1) (9I1) {values} {values}\n", code.concat()),
    };
    krylith_fuzz::check(&[heading.as_bytes(), rest].concat(), "copy.mtx");
});
