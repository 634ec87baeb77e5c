//! The names of the columns, and what they give away about them.

use super::cells::{is_failed_formula, parse, starts_with_number};
use crate::base::error::{Result, ensure};

/// Values that went wrong, which must not be dropped as a heading.
const MISSING: [&str; 5] = ["na", "n/a", "null", "none", "-"];
const ROW_NUMBERS: [&str; 16] = [
    "i", "id", "idx", "index", "n", "no", "nr", "num", "number", "row", "node", "nodeid", "point", "vertex", "dof",
    "unnamed0",
];

pub(super) struct Heading {
    /// Their letters and digits, in lower case.
    names: Vec<String>,
    /// Where the record ends.
    pub end: u64,
    first_unnamed: bool,
}

impl Heading {
    /// `None` if the cells are meant as numbers.
    pub fn of(cells: &[&[u8]], end: u64, is_later: bool) -> Option<Self> {
        let is_value = |cell: &&[u8]| {
            parse(cell).is_some()
                || MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()))
                || is_failed_formula(cell)
        };
        let first = String::from_utf8_lossy(cells[0]);
        // Below another heading, a lone cell with a digit is more likely a damaged value.
        let is_damaged = first.trim_start_matches('−').starts_with(char::is_numeric)
            || (is_later && cells.len() == 1 && first.contains(char::is_numeric));
        let first_unnamed = cells[0].is_empty();
        // A data frame without names numbers its columns.
        let is_numbered = first_unnamed && cells[1..].iter().zip(0..).all(|(cell, at)| parse(cell) == Some(at.into()));
        let name = |cell: &&[u8]| {
            cell.iter()
                .filter(|byte| byte.is_ascii_alphanumeric())
                .map(|byte| byte.to_ascii_lowercase() as char)
                .collect()
        };
        (is_numbered || !(is_damaged || starts_with_number(cells[0]) || cells.iter().any(is_value))).then(|| Heading {
            names: cells.iter().map(name).collect(),
            end,
            first_unnamed,
        })
    }

    pub fn len(&self) -> usize {
        self.names.len()
    }

    /// As pandas and R write the rows' numbers.
    pub fn is_first_unnamed(&self) -> bool {
        self.first_unnamed
    }

    /// Refuses columns that are probably not vectors. `first_counts` if the first is 0, 1, … or 1, 2, ….
    pub fn check(&self, first_counts: bool) -> Result<()> {
        ensure!(
            first_counts || !self.first_unnamed,
            "the first column has no name, but does not number the rows in order either: name it, or remove it"
        );
        let first = &*self.names[0];
        ensure!(
            self.len() == 1 || !ROW_NUMBERS.contains(&first),
            "the column `{first}` may number the rows, or hold values: remove it, or give it another name"
        );
        let has = |names: &[&str]| self.names.iter().any(|name| names.contains(&&**name));
        ensure!(
            !(has(&["re", "real"]) && has(&["im", "imag", "imaginary"])),
            "the columns are named as the parts of complex values, but CSV holds real vectors: use .mtx or .npy"
        );
        Ok(())
    }
}
