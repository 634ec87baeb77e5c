//! Says what is wrong with a line, and what probably caused it.

use super::lines::{number, whole_number, words};
use super::{Form, Grammar, Symmetry};
use crate::io::entry::unusable;
use crate::io::limits::LINE_BYTES;

/// A piece of a file, short and safe to print.
pub(in crate::io) fn quoted(text: &[u8]) -> String {
    let shown = String::from_utf8_lossy(&text[..text.len().min(40)]);
    format!("`{}{}`", shown.escape_debug(), if text.len() > 40 { "..." } else { "" })
}

pub(in crate::io) fn too_long() -> String {
    format!("the line is longer than the limit of {} MiB", LINE_BYTES >> 20)
}

/// The likely reason why a word is no number, as the end of a sentence.
pub(in crate::io) fn likely_cause(word: &[u8]) -> &'static str {
    let commas = word.iter().filter(|&&byte| byte == b',').count();
    if word.contains(&0) {
        ": the file is binary, or UTF-16 without a byte-order mark"
    } else if word.windows(2).any(|pair| pair == b".#") {
        ": that is how Windows prints a value that is not finite"
    } else if word.contains(&b'%') || word.contains(&b'#') {
        ": if a comment starts there, put a space before it"
    } else if word.contains(&b';') || commas > 1 || word.ends_with(b",") {
        ": separate numbers with spaces or tabs, and write them with a decimal point"
    } else if commas == 1 {
        ": if that is a decimal comma, write a point instead; if it separates numbers, write a space"
    } else if word.starts_with(b"(") || matches!(word, [.., b'0'..=b'9' | b'.', b'i' | b'j']) {
        ": a complex value is written as two numbers, in a Matrix Market file whose banner says `complex`"
    } else if !word.is_ascii() {
        ": it has a character that is not ASCII, such as a typographic minus or a no-break space"
    } else {
        ""
    }
}

fn index_fault(word: &[u8], name: &str, first: usize, len: usize, grammar: &Grammar) -> Option<String> {
    let sizes = grammar.preamble;
    Some(match whole_number(word) {
        Some((index, _)) if index.checked_sub(first).is_some_and(|index| index < len) => return None,
        Some((index, _)) if grammar.hypre.is_some() => format!(
            "the {name} index {index} is not among the {len} from {first} on that the parts give: is a part missing?"
        ),
        Some((0, _)) => {
            format!("the {name} index is 0, but Matrix Market counts from 1: do the file's indices count from 0?")
        }
        _ if grammar.hypre.is_none() && word.strip_prefix(b"-").unwrap_or(word).iter().all(u8::is_ascii_digit) => {
            format!("the {name} index {} is outside 1 to {len}, the range that line {sizes} gives", quoted(word))
        }
        _ => format!("the {name} index {} is not a whole number{}", quoted(word), likely_cause(word)),
    })
}

fn value_fault(word: &[u8], largest: f64) -> Option<String> {
    match number(word) {
        Some((value, _)) if value.abs() <= largest => None,
        Some((value, _)) => Some(format!("the value {} is {}", quoted(word), unusable(value))),
        None => Some(format!("{} is not a number{}", quoted(word), likely_cause(word))),
    }
}

fn count_fault(found: usize, grammar: &Grammar) -> String {
    let needed = grammar.fields();
    let cause = match (grammar.form, grammar.parts) {
        _ if grammar.hypre.is_some() && found < needed => "is it cut short?",
        _ if grammar.hypre.is_some() => "hypre's complex files, and vectors of several components, are not read",
        (Form::Table, _) => "as on the first line of numbers: is a Matrix Market banner missing?",
        (Form::Array, _) if found >= needed + 2 => "should the banner say `coordinate` instead of `array`?",
        (_, 1) if found == needed + 1 => "should the banner say `complex`?",
        (_, 0) if found > needed => "the banner says `pattern`, so entries have no values",
        (_, 2) if found + 1 == needed => "the banner says `complex`, so a value has two parts",
        _ if found < needed => "is the line cut short, or the banner wrong?",
        _ => "each entry goes on a line of its own",
    };
    let (plural, joint) = (if found == 1 { "" } else { "s" }, if grammar.form == Form::Table { "," } else { ":" });
    format!("the line has {found} number{plural} instead of {needed}{joint} {cause}")
}

/// The fault of the line that `text` starts with, which the parser has refused.
pub(super) fn fault(text: &[u8], grammar: &Grammar, largest: f64) -> String {
    let line = &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())];
    if line.len() >= LINE_BYTES {
        return too_long();
    }
    let (found, needed) = (words(line).count(), grammar.fields());
    let [first_row, first_column] = grammar.first_indices();
    let word_fault = words(line).take(needed).enumerate().find_map(|(at, word)| match at {
        _ if at >= grammar.indices() || (found < needed && number(word).is_some()) => value_fault(word, largest),
        0 => index_fault(word, "row", first_row, grammar.rows, grammar),
        _ => index_fault(word, "column", first_column, grammar.columns, grammar),
    });
    word_fault.unwrap_or_else(|| match found == needed {
        true if grammar.symmetry == Symmetry::Hermitian => {
            "the diagonal entry is not real, as in a Hermitian matrix: should the banner say `symmetric`?".into()
        }
        true => "the entry is on the diagonal, which is zero in a skew-symmetric matrix".into(),
        false => count_fault(found, grammar),
    })
}
