//! Fortran's formats, and its ways to write a number.

/// The columns of one number on a line.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Field {
    pub start: usize,
    pub end: usize,
    /// Of an `F` field: the digits after a point that is left out, and the power of ten that `P` has put in. Other
    /// fields are always written with both, unless by a C program that means neither.
    pub decimals: i32,
    pub scale: i32,
}

/// The fields of a line; none if the format gives no widths or is not understood, and blanks must part the numbers.
#[derive(Clone, Debug, Default)]
pub(super) struct Format {
    pub fields: Vec<Field>,
}

impl Format {
    /// The formats on a line, wherever they stand.
    pub fn all_on(line: &[u8]) -> Vec<Format> {
        const MOST_FORMATS: usize = 4;
        let mut formats = Vec::new();
        let mut text = Vec::new();
        let mut depth = 0usize;
        for &byte in line.iter().filter(|byte| !byte.is_ascii_whitespace()) {
            depth += usize::from(byte == b'(');
            text.extend((depth > 0).then_some(byte.to_ascii_uppercase()));
            if byte == b')' && depth > 0 {
                depth -= 1;
                if depth == 0 && formats.len() < MOST_FORMATS {
                    formats.push(Format::parse(&std::mem::take(&mut text)));
                }
            }
        }
        formats
    }

    fn parse(text: &[u8]) -> Format {
        const MOST_BYTES: usize = 80;
        const MOST_STEPS: usize = 1 << 12;
        let mut parser = Parser { fields: Vec::new(), column: 0, scale: 0, steps_left: MOST_STEPS };
        let is_understood = text.len() <= MOST_BYTES && parser.item(text).is_some();
        Format { fields: if is_understood { parser.fields } else { Vec::new() } }
    }
}

struct Parser {
    fields: Vec<Field>,
    column: usize,
    scale: i32,
    /// Bounds the work of nested repeats.
    steps_left: usize,
}

/// Takes a number off the text, if a short one comes next.
fn count(text: &mut &[u8]) -> Option<usize> {
    let len = text.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number = u16::try_from(whole_number(&text[..len])?).ok()?;
    *text = &text[len..];
    Some(number.into())
}

/// Takes a prefix off the text, if it is there.
fn take(text: &mut &[u8], prefix: &[u8]) -> bool {
    text.strip_prefix(prefix).map(|rest| *text = rest).is_some()
}

impl Parser {
    fn step(&mut self) -> Option<()> {
        self.steps_left = self.steps_left.checked_sub(1)?;
        Some(())
    }

    /// Takes in one descriptor or group, and gives the text after it.
    fn item<'a>(&mut self, mut text: &'a [u8]) -> Option<&'a [u8]> {
        self.step()?;
        let sign = if take(&mut text, b"-") { -1 } else { 1 };
        let repeat = count(&mut text);
        let (&letter, mut rest) = text.split_first()?;
        match letter {
            b',' => (),
            b'P' => self.scale = sign * repeat? as i32,
            b'X' => self.column += repeat.unwrap_or(1),
            b'(' => {
                let group = rest;
                for _ in 0..repeat.unwrap_or(1) {
                    self.step()?;
                    rest = group;
                    while !take(&mut rest, b")") {
                        rest = self.item(rest)?;
                    }
                }
            }
            b'I' | b'F' | b'E' | b'D' | b'G' => {
                let _ = take(&mut rest, b"S") || take(&mut rest, b"N");
                let width = count(&mut rest).filter(|&width| width > 0)?;
                let decimals = if take(&mut rest, b".") { count(&mut rest)? } else { 0 };
                if take(&mut rest, b"E") {
                    count(&mut rest)?;
                }
                let kind = match letter {
                    b'F' => Field { decimals: decimals as i32, scale: self.scale, ..Field::default() },
                    _ => Field::default(),
                };
                for _ in 0..repeat.unwrap_or(1) {
                    self.step()?;
                    self.fields.push(Field { start: self.column, end: self.column + width, ..kind });
                    self.column += width;
                }
            }
            _ => return None,
        }
        Some(rest)
    }
}

#[inline]
pub(super) fn whole_number(word: &[u8]) -> Option<usize> {
    let digits = word.strip_prefix(b"+").unwrap_or(word);
    if !(1..=18).contains(&digits.len()) {
        return None;
    }
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| 10 * number + usize::from(digit - b'0')))
}

/// Correctly rounded.
#[inline]
pub(super) fn real_number(word: &[u8], field: &Field) -> Option<f64> {
    let (number, len) = fast_float2::parse_partial(word).ok()?;
    if len == word.len() && field.decimals == 0 && field.scale == 0 { Some(number) } else { respelt(word, field) }
}

/// A number such as `1.5D+02`, `1.5E 02` or `1.5-100`, or one whose field implies a power of ten.
fn respelt(word: &[u8], field: &Field) -> Option<f64> {
    const MOST_DIGITS: usize = 100;
    let len = 1 + word[1..].iter().take_while(|&&byte| byte.is_ascii_digit() || byte == b'.').count();
    let (mantissa, exponent) = word.split_at(len);
    let exponent = match exponent {
        [b'E' | b'e' | b'D' | b'd' | b'Q' | b'q', signed @ ..] | signed @ [b'+' | b'-', ..] => match signed {
            [b'-', digits @ ..] => -(whole_number(digits.trim_ascii_start())? as i64),
            [b'+', digits @ ..] | digits => whole_number(digits.trim_ascii_start())? as i64,
        },
        [] => -i64::from(field.scale),
        _ => return None,
    };
    let implied = if mantissa.contains(&b'.') { 0 } else { i64::from(field.decimals) };
    let mut digits = itoa::Buffer::new();
    let exponent = digits.format(exponent - implied).as_bytes();
    let mut buffer = [b'e'; MOST_DIGITS];
    let text = buffer.get_mut(..len + 1 + exponent.len())?;
    text[..len].copy_from_slice(mantissa);
    text[len + 1..].copy_from_slice(exponent);
    fast_float2::parse(text).ok()
}
