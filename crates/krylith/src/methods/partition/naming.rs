//! Puts the given rows in place of the new ones, in what the methods say.

use super::Migration;
use crate::base::error::{Error, ErrorKind, OWN_ROWS, Result};
use crate::comm::numbering::Numbering;

/// The number that a text starts with, and the rest.
fn leading_number(text: &str) -> Option<(usize, &str)> {
    let rest = text.trim_start_matches(|letter: char| letter.is_ascii_digit());
    Some((text[..text.len() - rest.len()].parse().ok()?, rest))
}

/// Renumbers each "row 7" and "rows 7 to 9". `given` counts from 0. A run of rows is a block, which has moved whole.
pub(super) fn renumbered(text: &str, mut given: impl FnMut(usize) -> usize) -> String {
    let mut out = String::new();
    for line in text.split_inclusive('\n') {
        let (mut rest, of_part) = line.split_at(line.find(OWN_ROWS).unwrap_or(line.len()));
        while let Some(space) = rest.find(' ') {
            let (word, later) = rest.split_at(space + 1);
            out += word;
            rest = later;
            let names_row = matches!(word.trim_start_matches('('), "row " | "rows ");
            let Some((first @ 1.., later)) = leading_number(rest).filter(|_| names_row) else { continue };
            let new_first = given(first - 1) + 1;
            out += &new_first.to_string();
            rest = later;
            if let Some((last, later)) = rest.strip_prefix(" to ").and_then(leading_number) {
                out += &format!(" to {}", new_first + last.saturating_sub(first));
                rest = later;
            }
        }
        out += rest;
        out += &of_part.replace(OWN_ROWS, &format!("{OWN_ROWS} as repartitioned"));
    }
    out
}

impl Migration {
    /// Gives the source of any of these new rows, wherever it is. Collective.
    fn sources_of(&self, rows: Vec<usize>) -> Result<impl Fn(usize) -> usize> {
        let len = self.layout.global_len();
        let wanted = Numbering::new(&self.layout, rows.into_iter().filter(|&row| row < len));
        let fetched = wanted.halo(&self.ranks)?.fetch(&self.sources)?;
        Ok(move |row: usize| match wanted.local(row) as usize {
            _ if row >= len => row,
            local if local < wanted.owned => self.sources[local],
            local => fetched[local - wanted.owned],
        })
    }

    /// The same texts about the given rows. Collective.
    pub fn in_given_rows(&self, texts: &[String]) -> Result<Vec<String>> {
        let mut rows = Vec::new();
        for text in texts {
            renumbered(text, |row| {
                rows.push(row);
                row
            });
        }
        let source = self.sources_of(rows)?;
        Ok(texts.iter().map(|text| renumbered(text, &source)).collect())
    }

    /// The same for an error. Collective for the kinds that can name a row, which all ranks get alike.
    pub fn error_in_given_rows(&self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::NotSolved(_)) {
            return error;
        }
        let reworded = || {
            let message = self.in_given_rows(&[error.to_string()])?.remove(0);
            let source = self.sources_of(Vec::from_iter(error.row()))?;
            let row = error.row().filter(|_| !message.contains(OWN_ROWS)).map(source);
            Ok(error.reworded(message, row))
        };
        reworded().unwrap_or_else(|fault: Error| fault)
    }
}
