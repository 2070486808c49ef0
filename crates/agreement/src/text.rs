//! Text as a stream of numbers and of all else. CSV and JSON are read as any text is.

use std::io::{self, BufRead};
use std::ops::Range;

use crate::content::bad;
use crate::differences::Differences;

/// A longer run of letters and digits is read in parts, and holds no number.
const LONGEST_RUN: usize = 1000;
const LINE_END: &[u8] = b"\n";

/// Fails on the first NaN or infinity. A key in JSON or a heading of a table may well be `inf`.
pub fn ensure_finite(source: impl BufRead) -> io::Result<()> {
    let mut tokens = Tokens::new(source);
    let (mut has_word, mut has_number) = (false, false);
    let (mut columns, mut numbers_below) = (1, 0);
    let mut in_first_line = None;
    while tokens.advance()? {
        if tokens.line == 1 {
            has_word |= tokens.number.is_none() && tokens.text()[0].is_ascii_alphabetic();
            has_number |= tokens.number.is_some_and(f64::is_finite);
            columns += usize::from(matches!(tokens.text(), b"," | b";" | b"\t"));
        } else if tokens.line == 2 {
            numbers_below += usize::from(tokens.number.is_some());
        }
        if tokens.number.is_some_and(|number| !number.is_finite()) {
            let fault = bad(format!("its line {} holds {}", tokens.line, tokens.shown()));
            let is_listed = matches!(tokens.separator, None | Some(b',' | b';' | b'\t' | b'"'));
            if tokens.is_at_end_of_key()? {
                continue;
            }
            if tokens.line > 1 || !is_listed {
                return Err(fault);
            }
            in_first_line.get_or_insert(fault);
        }
    }
    // In `energy,nan` above `steps,5`, the words name rows.
    let is_heading = has_word && !has_number && numbers_below >= columns;
    in_first_line.filter(|_| !is_heading).map_or(Ok(()), Err)
}

pub fn compare(a: impl BufRead, b: impl BufRead, differences: &mut Differences) -> io::Result<()> {
    let (mut a, mut b) = (Tokens::new(a), Tokens::new(b));
    while !differences.is_fatal() && (a.advance()? | b.advance()?) {
        if a.spaces != b.spaces {
            differences.spacing(format_args!("line {} is spaced differently", a.line));
        }
        let is_at_end = |text: &[u8], other: &[u8]| text.is_empty() && other == LINE_END;
        if a.text() == b.text() || is_at_end(a.text(), b.text()) || is_at_end(b.text(), a.text()) {
            continue;
        }
        let line = a.line.max(b.line);
        let what =
            format_args!("line {line} has {} in one and {} in the other", a.shown(), b.shown());
        match a.number.zip(b.number) {
            Some((one, other)) => differences.numbers(one, other, what),
            None => differences.fatal(what),
        }
    }
    Ok(())
}

/// Stands at one token: a number, a word, a line end or any other sign.
struct Tokens<R> {
    source: R,
    /// The bytes between two ASCII separators, or one separator.
    run: Vec<u8>,
    /// Whether the run is a part of a longer one.
    is_part: bool,
    /// Where the token is in the run. It is empty at the end of the text.
    place: Range<usize>,
    number: Option<f64>,
    /// How many spaces stand before it.
    spaces: u64,
    /// The last separator before it, or `None` at the start of the text.
    separator: Option<u8>,
    line: u64,
}

fn is_in_run(byte: u8) -> bool {
    // After a backslash, as in JSON's "a\nan", no word starts.
    byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_.+-\\".contains(&byte)
}

impl<R: BufRead> Tokens<R> {
    fn new(source: R) -> Self {
        Self {
            source,
            run: Vec::new(),
            is_part: false,
            place: 0..0,
            number: None,
            spaces: 0,
            separator: None,
            line: 1,
        }
    }

    fn text(&self) -> &[u8] {
        &self.run[self.place.clone()]
    }

    fn shown(&self) -> impl std::fmt::Display {
        let text = self.text();
        std::fmt::from_fn(move |f| match text {
            b"" => f.write_str("the end of the file"),
            LINE_END => f.write_str("the end of the line"),
            _ => write!(f, "`{:.40}`", String::from_utf8_lossy(text)),
        })
    }

    /// Goes to the next token, and says whether there is one.
    fn advance(&mut self) -> io::Result<bool> {
        self.line += u64::from(self.text() == LINE_END);
        self.spaces = 0;
        if self.place.end == self.run.len() {
            self.read_run()?;
        }
        let start = self.place.end;
        let rest = &self.run[start..];
        let length;
        (length, self.number) = match leading_number(rest).filter(|_| !self.is_part) {
            Some((length, number)) => (length, Some(number)),
            None => (leading_word(rest), None),
        };
        self.place = start..start + length;
        Ok(length > 0)
    }

    fn read_run(&mut self) -> io::Result<()> {
        let was_cut = self.run.len() == LONGEST_RUN;
        self.run.clear();
        self.place = 0..0;
        while self.take_if(|byte| byte == b' ')?.is_some() {
            self.spaces += 1;
            self.separator = Some(b' ');
        }
        while self.run.len() < LONGEST_RUN
            && let Some(byte) = {
                // As in `1.#INF`, from Windows' old C library.
                let may_have_hash = self.run.ends_with(b"1.");
                self.take_if(|byte| is_in_run(byte) || may_have_hash && byte == b'#')?
            }
        {
            self.run.push(byte);
        }
        self.is_part = was_cut || self.run.len() == LONGEST_RUN;
        if self.run.is_empty()
            && let Some(separator) = self.take_if(|_| true)?
        {
            self.separator = Some(separator);
            self.run.push(separator);
            // Python's `csv` ends a line with two returns on Windows. Returns alone end none.
            if separator == b'\r' {
                let second = self.take_if(|byte| byte == b'\r')?;
                self.run.extend(second);
                if self.take_if(|byte| byte == b'\n')?.is_some() {
                    self.run = LINE_END.to_vec();
                }
            }
        }
        Ok(())
    }

    /// Takes the quote and the colon that follow a key in JSON, if they come next.
    fn is_at_end_of_key(&mut self) -> io::Result<bool> {
        Ok(self.place.end == self.run.len()
            && self.take_if(|byte| byte == b'"')?.is_some()
            && self.take_if(|byte| byte == b':')?.is_some())
    }

    fn take_if(&mut self, is_wanted: impl Fn(u8) -> bool) -> io::Result<Option<u8>> {
        let next = self.source.fill_buf()?.first().copied().filter(|byte| is_wanted(*byte));
        self.source.consume(usize::from(next.is_some()));
        Ok(next)
    }
}

/// The length of the sign beyond ASCII that `text` starts with, such as `±` or a byte order mark.
fn leading_sign(text: &[u8]) -> Option<usize> {
    text.first().filter(|byte| !byte.is_ascii())?;
    let first = text[..text.len().min(4)].utf8_chunks().next()?.valid().chars().next()?;
    (!first.is_alphanumeric()).then(|| first.len_utf8())
}

/// Digits within a word, as in `mol_17`, are no number.
fn leading_word(text: &[u8]) -> usize {
    let next_sign = || (1..text.len()).find(|at| leading_sign(&text[*at..]).is_some());
    leading_sign(text).or_else(next_sign).unwrap_or(text.len())
}

/// The length and value of the number that `text` starts with.
fn leading_number(text: &[u8]) -> Option<(usize, f64)> {
    let has = |at: usize, bytes: &[u8]| text.get(at).is_some_and(|byte| bytes.contains(byte));
    let digits_at = |at: usize| {
        text[at.min(text.len())..].iter().take_while(|byte| byte.is_ascii_digit()).count()
    };
    // A full stop may follow, and in a table of fixed width so may the next number's sign.
    let can_end = |at: usize| {
        matches!(text[at..], [] | [b'.' | b'j'] | [b'+' | b'-', b'0'..=b'9' | b'.', ..])
            || leading_sign(&text[at..]).is_some()
    };
    let start = usize::from(has(0, b"+-"));
    if let Some((length, value)) = leading_non_finite(&text[start..]) {
        let end = start + length;
        let is_complex = has(end, b"+-") && leading_non_finite(&text[end + 1..]).is_some();
        return (can_end(end) || is_complex)
            .then_some((end, if has(0, b"-") { -value } else { value }));
    }
    let whole = digits_at(start);
    let has_point = has(start + whole, b".");
    let fraction = if has_point { digits_at(start + whole + 1) } else { 0 };
    // 007 names something, or follows a decimal comma.
    if whole + fraction == 0 || !has_point && whole > 1 && has(start, b"0") {
        return None;
    }
    let mantissa_end = start + whole + usize::from(has_point) + fraction;
    let has_signed_exponent = has(mantissa_end + 1, b"+-");
    let exponent_start = mantissa_end + 1 + usize::from(has_signed_exponent);
    let exponent = digits_at(exponent_start);
    // 123e456 is more likely a hash. Fortran writes D for E.
    let has_exponent = has(mantissa_end, b"eEdD")
        && (1..=4).contains(&exponent)
        && (has_point
            || has_signed_exponent
            || whole == 1 && exponent <= 3 && has(mantissa_end, b"eE"));
    let end = if has_exponent { exponent_start + exponent } else { mantissa_end };
    let has_unit = fraction > 0 && !has(end, b"._0123456789");
    if !can_end(end) && !has_unit {
        return None;
    }
    let written = str::from_utf8(&text[..end]).ok()?;
    let value: f64 = written.parse().or_else(|_| written.replace(['d', 'D'], "e").parse()).ok()?;
    (value.is_finite() || has_exponent).then_some((end, value))
}

fn leading_non_finite(text: &[u8]) -> Option<(usize, f64)> {
    if let Some(rest) = text.strip_prefix(b"1.#") {
        return Some((text.len(), if rest.starts_with(b"INF") { f64::INFINITY } else { f64::NAN }));
    }
    let words = [("infinity", f64::INFINITY), ("inf", f64::INFINITY), ("nan", f64::NAN)];
    words.into_iter().find_map(|(word, value)| {
        text.get(..word.len()).filter(|start| start.eq_ignore_ascii_case(word.as_bytes()))?;
        let is_imaginary = text.get(word.len()) == Some(&b'j');
        Some((word.len() + usize::from(is_imaginary), value))
    })
}
