//! NumPy's `.npy` files, as a stream of numbers.

use std::io::{self, BufRead, Read};

use serde_json::Value;

use crate::content::{bad, first_other_byte};
use crate::differences::Differences;

pub const MAGIC: &[u8] = b"\x93NUMPY";
const LONGEST_HEADER: u64 = 100_000;

/// Fails on a file that is cut short, and unless `allows_nan`, on the first NaN or infinity.
pub fn check(mut source: impl BufRead, allows_nan: bool) -> io::Result<()> {
    // `numpy.save` may be called several times on one file.
    while !source.fill_buf()?.is_empty() {
        let header = Header::read(&mut source)?;
        let Some(fields) = &header.fields else { return Ok(()) };
        for (item, field) in header.elements(fields) {
            let (_, value) = field.read(&mut source)?;
            if !allows_nan && !value.is_finite() {
                return Err(bad(format!("its item {item} holds {value}")));
            }
        }
    }
    Ok(())
}

pub fn compare(
    mut a: impl BufRead,
    mut b: impl BufRead,
    differences: &mut Differences,
) -> io::Result<()> {
    while !(a.fill_buf()?.is_empty() && b.fill_buf()?.is_empty()) {
        let (one, other) = (Header::read(&mut a)?, Header::read(&mut b)?);
        if one.layout != other.layout {
            differences
                .fatal(format!("one has {:.100}, and the other {:.100}", one.layout, other.layout));
            break;
        }
        let (Some(own), Some(others)) = (&one.fields, &other.fields) else {
            if first_other_byte(a, b)?.is_some() {
                differences.fatal("they differ, and hold no plain numbers");
            }
            break;
        };
        for ((item, left), (_, right)) in one.elements(own).zip(other.elements(others)) {
            let ((left_bits, x), (right_bits, y)) = (left.read(&mut a)?, right.read(&mut b)?);
            let what = format_args!("item {item} is {x:?} in one and {y:?} in the other");
            match left.kind {
                _ if left_bits == right_bits => {}
                Kind::Other => differences.fatal(format_args!("item {item} differs")),
                _ => differences.numbers(x, y, what),
            }
        }
    }
    Ok(())
}

struct Header {
    /// The shape and type, as far as two arrays must share them.
    layout: String,
    items: u64,
    /// What one item holds. `None` for Python's objects and for nested records.
    fields: Option<Vec<Field>>,
}

/// Some elements of one kind in a row.
struct Field {
    kind: Kind,
    size: usize,
    is_big_endian: bool,
    count: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Float,
    Signed,
    Unsigned,
    /// Text, times and the like, which are read byte by byte.
    Other,
}

impl Header {
    fn read(source: &mut impl Read) -> io::Result<Self> {
        let damaged = || bad("its NumPy header is damaged");
        let mut start = [0; 8];
        source.read_exact(&mut start).map_err(cut_short)?;
        let mut length = [0; 8];
        let length_bytes = if start[MAGIC.len()] == 1 { 2 } else { 4 };
        source.read_exact(&mut length[..length_bytes]).map_err(cut_short)?;
        let length = u64::from_le_bytes(length);
        if !start.starts_with(MAGIC) || length > LONGEST_HEADER {
            return Err(damaged());
        }
        let mut text = vec![0; length as usize];
        source.read_exact(&mut text).map_err(cut_short)?;
        let header: Value = serde_json::from_str(&as_json(&String::from_utf8_lossy(&text)))
            .map_err(|_| damaged())?;
        let items = product(&header["shape"]).ok_or_else(damaged)?;
        let named = named_fields(&header["descr"]);
        let kinds = match &named {
            Some(named) => named.iter().map(|(name, field)| field.describe(name)).collect(),
            None if header["descr"].is_array() || header["descr"] == "|O" => {
                vec![header["descr"].to_string()]
            }
            None => return Err(damaged()),
        };
        let order = if header["fortran_order"] == "T" { " in Fortran's order" } else { "" };
        let fields = named.map(|named| {
            named.into_iter().map(|(_, field)| field).filter(|field| field.count > 0).collect()
        });
        Ok(Self {
            layout: format!("the shape {}{order} of {}", header["shape"], kinds.join(", ")),
            items,
            fields,
        })
    }

    /// Each element's field, with its item's number.
    fn elements<'a>(&self, fields: &'a [Field]) -> impl Iterator<Item = (u64, &'a Field)> {
        let items = if fields.is_empty() { 0 } else { self.items };
        (0..items).flat_map(move |item| {
            fields.iter().flat_map(move |field| (0..field.count).map(move |_| (item, field)))
        })
    }
}

/// A header is a Python literal, of which `True` becomes `"T"` and `False` `"F"`.
fn as_json(literal: &str) -> String {
    let mut json = String::new();
    let mut characters = literal.chars();
    while let Some(next) = characters.next() {
        match next {
            '\'' | '"' => {
                let text: String = characters.by_ref().take_while(|other| *other != next).collect();
                json += &Value::from(text).to_string();
            }
            'T' | 'F' => json += &format!("\"{next}\""),
            '(' | '[' => json.push('['),
            ')' | ']' | '}' => {
                json.truncate(json.trim_end_matches(',').len());
                json.push(if next == '}' { '}' } else { ']' });
            }
            '{' | ':' | ',' | '-' | '0'..='9' => json.push(next),
            _ => {}
        }
    }
    json
}

fn product(shape: &Value) -> Option<u64> {
    shape
        .as_array()?
        .iter()
        .try_fold(1, |product: u64, length| product.checked_mul(length.as_u64()?))
}

/// A plain array has one field, with no name. A record's are `[name, type]`, perhaps with a shape.
fn named_fields(description: &Value) -> Option<Vec<(String, Field)>> {
    if let Some(code) = description.as_str() {
        return Some(vec![(String::new(), Field::of(code, 1)?)]);
    }
    let named = |field: &Value| {
        let repeats = field.get(2).map_or(Some(1), product)?;
        Some((format!("{} ", field[0]), Field::of(field[1].as_str()?, repeats)?))
    };
    description.as_array()?.iter().map(named).collect()
}

fn cut_short(error: io::Error) -> io::Error {
    if error.kind() == io::ErrorKind::UnexpectedEof { bad("it is cut short") } else { error }
}

impl Field {
    /// `code` is as in `<f8`: the byte order, a letter and a size.
    fn of(code: &str, repeats: u64) -> Option<Self> {
        let (letter, size) = code.get(1..)?.split_at_checked(1)?;
        let size: u64 = size.split('[').next()?.parse().ok()?;
        let (kind, size, count) = match (letter, size) {
            ("f", 2 | 4 | 8) => (Kind::Float, size, 1),
            ("c", 8 | 16) => (Kind::Float, size / 2, 2),
            ("i", 1 | 2 | 4 | 8) => (Kind::Signed, size, 1),
            ("u", 1 | 2 | 4 | 8) => (Kind::Unsigned, size, 1),
            ("U", _) => (Kind::Other, 1, size.checked_mul(4)?),
            _ => (Kind::Other, 1, size),
        };
        Some(Self {
            kind,
            size: size as usize,
            is_big_endian: code.starts_with('>'),
            count: repeats.checked_mul(count)?,
        })
    }

    /// NumPy's integers have had another size on Windows than on Linux, so that is left out.
    fn describe(&self, name: &str) -> String {
        let kind = match self.kind {
            Kind::Float => format!("float{}", 8 * self.size),
            Kind::Signed | Kind::Unsigned => "integer".to_owned(),
            Kind::Other => "byte".to_owned(),
        };
        if self.count == 1 {
            format!("{name}{kind}")
        } else {
            format!("{name}{} x {kind}", self.count)
        }
    }

    /// Gives the next element exactly, as an integer or a float's bits, and then as a number.
    fn read(&self, source: &mut impl Read) -> io::Result<(i128, f64)> {
        let mut bytes = [0; 8];
        source.read_exact(&mut bytes[..self.size]).map_err(cut_short)?;
        if self.is_big_endian {
            bytes[..self.size].reverse();
        }
        let bits = u64::from_le_bytes(bytes);
        let unused_bits = 64 - 8 * self.size;
        let signed = (bits << unused_bits).cast_signed() >> unused_bits;
        Ok(match (self.kind, self.size) {
            (Kind::Float, 8) => (bits.into(), f64::from_bits(bits)),
            (Kind::Float, 4) => (bits.into(), f32::from_bits(bits as u32).into()),
            (Kind::Float, _) => (bits.into(), of_half_precision(bits)),
            (Kind::Signed, _) => (signed.into(), signed as f64),
            (Kind::Unsigned | Kind::Other, _) => (bits.into(), bits as f64),
        })
    }
}

/// Its 16 bits are a sign, an exponent of 5 and a fraction of 10.
fn of_half_precision(bits: u64) -> f64 {
    let fraction = (bits & 0x3ff) as f64 / 1024.0;
    let size = match (bits >> 10) & 0x1f {
        0 => fraction * 2f64.powi(-14),
        31 if fraction == 0.0 => f64::INFINITY,
        31 => f64::NAN,
        exponent => (1.0 + fraction) * 2f64.powi(exponent as i32 - 15),
    };
    if bits >> 15 == 1 { -size } else { size }
}
