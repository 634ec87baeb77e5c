//! The lines of a file, and the numbers of one section.

use super::fortran::{self, Field, Format};
use crate::base::error::{Error, Result, ensure, invalid};
use crate::io::limits::LINE_BYTES;
use crate::io::read_failed;
use crate::io::source::{Contents, Reader};
use crate::io::text::{likely_cause, quoted, too_long};
use std::io::{BufRead, BufReader, Read};

/// A punched card had its sequence number after this column.
const CARD_COLUMNS: usize = 72;

/// The start of a line, and the lines before it.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub byte: u64,
    pub line: usize,
}

pub(super) struct Cards {
    stream: BufReader<Reader>,
    /// The current line, with its end.
    pub text: Vec<u8>,
    /// After it.
    pub place: Place,
}

impl Cards {
    pub fn new(contents: &Contents, place: Place) -> Self {
        Cards { stream: contents.buffered(place.byte), text: Vec::new(), place }
    }

    /// Moves to the next line that is not blank, if there is one.
    pub fn advance(&mut self) -> Result<bool> {
        loop {
            self.text.clear();
            let mut limited = (&mut self.stream).take(LINE_BYTES as u64 + 1);
            let len = limited.read_until(b'\n', &mut self.text).map_err(read_failed)?;
            if len == 0 {
                return Ok(false);
            }
            self.place.byte += len as u64;
            self.place.line += 1;
            ensure!(len <= LINE_BYTES, "line {}: {}", self.place.line, too_long());
            if !self.text.trim_ascii_end().is_empty() {
                return Ok(true);
            }
        }
    }

    pub fn fault(&self, cause: impl std::fmt::Display) -> Error {
        invalid!("line {}: {cause}", self.place.line)
    }
}

pub(super) fn words(line: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty())
}

/// The numbers in a word. A minus sign after the digits of a lettered exponent can only start the next.
fn touching_numbers(mut word: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let digits = word.iter().position(u8::is_ascii_alphabetic).map(|letter| letter + 2);
        let minus = digits.and_then(|digits| Some(digits + word.get(digits..)?.iter().position(|&byte| byte == b'-')?));
        word.split_off(..minus.unwrap_or(word.len())).filter(|number| !number.is_empty())
    })
}

pub(super) trait Number: Copy + Default {
    const NAME: &str;

    fn parse(word: &[u8], field: &Field) -> Option<Self>;
}

impl Number for usize {
    const NAME: &str = "a whole number from 0 up";

    #[inline]
    fn parse(word: &[u8], _: &Field) -> Option<Self> {
        fortran::whole_number(word)
    }
}

impl Number for f64 {
    const NAME: &str = "a number";

    #[inline]
    fn parse(word: &[u8], field: &Field) -> Option<Self> {
        fortran::real_number(word, field)
    }
}

/// A known count of numbers, from the start of a line on.
///
/// Fortran lets numbers touch, so a line is first cut by its format. Other programs often miss the widths that they
/// state, so a line that does not fit is cut at its blanks.
pub(super) struct Section<'a, N> {
    pub cards: Cards,
    fields: &'a [Field],
    what: &'static str,
    count: usize,
    /// The numbers on later lines.
    left: usize,
    line: Vec<N>,
    taken: usize,
    /// Whether every line so far was full, and fitted the format.
    is_regular: bool,
}

impl<'a, N: Number> Section<'a, N> {
    pub fn new(contents: &Contents, start: Place, format: &'a Format, count: usize, what: &'static str) -> Self {
        let cards = Cards::new(contents, start);
        Section {
            cards,
            fields: &format.fields,
            what,
            count,
            left: count,
            line: Vec::new(),
            taken: 0,
            is_regular: true,
        }
    }

    #[inline]
    pub fn next(&mut self) -> Result<N> {
        if self.taken == self.line.len() {
            self.next_line()?;
        }
        self.taken += 1;
        Ok(self.line[self.taken - 1])
    }

    /// Reads on to the start of the next section.
    pub fn end(mut self) -> Result<Place> {
        while self.left > 0 {
            self.next_line()?;
        }
        Ok(self.cards.place)
    }

    fn next_line(&mut self) -> Result<()> {
        let Section { what, count, left, .. } = *self;
        if !self.cards.advance()? {
            let cause = "it is truncated, or the heading is wrong";
            return Err(self
                .cards
                .fault(format_args!("the file ends after {} of {count} {what}: {cause}", count - left)));
        }
        self.taken = 0;
        if self.cut_by_format().is_none() {
            self.cut_at_blanks()?;
            self.is_regular = false;
        }
        self.is_regular &= self.line.len() == self.fields.len();
        self.left -= self.line.len();
        Ok(())
    }

    fn cut_by_format(&mut self) -> Option<()> {
        let text = self.cards.text.trim_ascii_end();
        self.line.clear();
        let mut end = 0;
        for field in self.fields.iter().take(self.left).take_while(|field| field.start < text.len()) {
            let word = text.get(field.start..field.end)?.trim_ascii_start();
            text[end..field.start].iter().all(|&byte| byte == b' ').then_some(())?;
            self.line.push(if word.is_empty() { N::default() } else { N::parse(word, field)? });
            end = field.end;
        }
        // Fortran ignores the rest of a line. Here it must not be a sign of numbers that are out of step.
        let rest = &text[end..];
        let is_last = self.line.len() == self.left && self.is_regular && matches!(rest, [b' ' | b'-', ..]);
        let is_sequence_number = end <= CARD_COLUMNS
            && text.len() == 80
            && text[end..CARD_COLUMNS].trim_ascii().is_empty()
            && !rest.trim_ascii().iter().all(|byte| byte.is_ascii_digit() || b" .+-EeDd".contains(byte));
        (!self.line.is_empty() && (rest.is_empty() || is_last || is_sequence_number)).then_some(())
    }

    fn cut_at_blanks(&mut self) -> Result<()> {
        let Section { what, count, .. } = *self;
        let field = Field { decimals: 0, ..self.fields.first().copied().unwrap_or_default() };
        self.line.clear();
        for word in words(&self.cards.text).flat_map(touching_numbers) {
            let number = N::parse(word, &field).ok_or_else(|| {
                self.cards.fault(format_args!(
                    "among the {what}, {} is not {}{}",
                    quoted(word),
                    N::NAME,
                    likely_cause(word)
                ))
            })?;
            self.line.push(number);
        }
        if self.line.len() > self.left {
            return Err(self
                .cards
                .fault(format_args!("there are more {what} than the {count} that the heading promises")));
        }
        // A file whose other lines fit their format has been cut within its last number.
        if self.is_regular && self.left < count && !self.cards.text.ends_with(b"\n") {
            return Err(self.cards.fault("the file ends within a number: it is truncated"));
        }
        Ok(())
    }
}
