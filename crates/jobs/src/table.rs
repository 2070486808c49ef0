//! Jobs as a CSV table, the way spreadsheets save one.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use boincpack_boinc::server::Templates;
use boincpack_support::decoding::{decode_spreadsheet, is_taken, read_limited};
use boincpack_support::progress::Reporter;
use boincpack_support::text::{listed, printable};
use csv::StringRecord;

use crate::arguments::split;
use crate::job::{Found, Job, ensure_few_enough};

#[derive(Clone, Copy, PartialEq)]
enum Column<'a> {
    Name,
    Input(&'a str),
    Arguments,
    Size,
    /// It has no heading, and must hold nothing.
    Blank,
}

pub fn read(
    path: &Path,
    templates: &Templates,
    reporter: &dyn Reporter,
    take: &mut dyn FnMut(Found),
) -> Result<()> {
    let bytes = read_limited(path)?;
    let shown = path.display();
    ensure!(
        !bytes.starts_with(b"PK\x03\x04"),
        "{shown} is a workbook or an archive; save it as CSV, or unpack it"
    );
    let (text, is_guessed) = decode_spreadsheet(&bytes);
    if is_guessed {
        reporter.note(&format!("{shown} is not UTF-8, so it is read as Windows-1252. If it is in another code page, save it as CSV UTF-8."));
    }
    // Excel reads a first line such as `sep=;`.
    let is_filler = |line: &str| {
        line.trim_matches(|c: char| c.is_whitespace() || ",;|".contains(c)).is_empty()
            || line.trim_start_matches('"').starts_with("sep=")
    };
    let skipped = Vec::from_iter(text.split_inclusive('\n').take_while(|line| is_filler(line)));
    let text = &text[skipped.concat().len()..];
    let heading = text.lines().next().unwrap_or_default();
    let delimiter = heading.bytes().find(|byte| b",;\t|".contains(byte)).unwrap_or(b',');
    let mut reader =
        csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(text.as_bytes());
    let columns =
        columns(reader.headers()?, templates).with_context(|| format!("cannot use {shown}"))?;
    let folder = path.parent().unwrap_or(path);
    ensure_few_enough(path, text.lines().count().saturating_sub(1))?;
    for row in reader.records() {
        let row = row?;
        if row.iter().any(|cell| !cell.trim().is_empty()) {
            let line = row.position().map_or(0, csv::Position::line) + skipped.len() as u64;
            take(Found {
                place: format!("{shown}, line {line}"),
                job: job(&row, &columns, folder, delimiter),
            });
        }
    }
    Ok(())
}

fn columns<'a>(headings: &StringRecord, templates: &'a Templates) -> Result<Vec<Column<'a>>> {
    let known = || {
        listed(
            ["name"]
                .into_iter()
                .chain(templates.inputs.iter().map(String::as_str))
                .chain(["arguments", "size"]),
        )
    };
    ensure!(
        headings
            .iter()
            .any(|heading| ["name", "job"]
                .contains(&&*heading.trim().trim_matches('"').to_lowercase())),
        "its first row has no column `name`; start with a row of headings, which may name {}",
        known()
    );
    let mut columns = Vec::new();
    for heading in headings.iter().map(|heading| heading.trim().trim_matches('"')) {
        let input = templates.inputs.iter().find(|input| input.eq_ignore_ascii_case(heading));
        let column = match (input, heading.to_lowercase().as_str()) {
            (Some(input), _) => Column::Input(input),
            (_, "name" | "job") => Column::Name,
            (_, "arguments") => Column::Arguments,
            (_, "size") => Column::Size,
            (_, "") => Column::Blank,
            _ => bail!(
                "its column `{:.60}` would reach no job; rename or remove it. The first row may name {}",
                printable(heading),
                known()
            ),
        };
        ensure!(
            column == Column::Blank || !columns.contains(&column),
            "it has the column `{heading}` twice; remove one"
        );
        columns.push(column);
    }
    if let Some(input) =
        templates.required_inputs().find(|input| !columns.contains(&Column::Input(input)))
    {
        bail!("it has no column `{input}`; add one, with each job's file for that input");
    }
    Ok(columns)
}

fn job(row: &StringRecord, columns: &[Column], folder: &Path, delimiter: u8) -> Result<Job> {
    let mut job = Job { name: String::new(), inputs: Vec::new(), arguments: Vec::new(), size: 1.0 };
    for (place, cell) in row.iter().map(str::trim).enumerate().filter(|(_, cell)| !cell.is_empty())
    {
        ensure_undamaged(cell)?;
        match columns.get(place).copied().unwrap_or(Column::Blank) {
            Column::Name => job.name = cell.to_owned(),
            Column::Input(name) => job.inputs.push((name.to_owned(), file(folder, cell))),
            Column::Arguments => job.arguments = split(cell)?,
            Column::Size => job.size = size(cell, delimiter)?,
            Column::Blank => bail!(
                "`{cell:.60}` stands under no heading; put quotes around a cell that holds the separator"
            ),
        }
    }
    Ok(job)
}

fn ensure_undamaged(cell: &str) -> Result<()> {
    const FORMULA_ERRORS: [&str; 6] = ["#NAME?", "#REF!", "#VALUE!", "#N/A", "#DIV/0!", "#NUM!"];
    ensure!(!cell.contains('\n'), "a cell goes on into the next line; close its quote");
    ensure!(
        !FORMULA_ERRORS.contains(&cell) && !cell.starts_with("Err:5"),
        "a spreadsheet has taken a cell for a formula, and saved `{cell:.20}`; format the column as text, and type it again"
    );
    Ok(())
}

/// A table from Windows has backslashes.
fn file(folder: &Path, written: &str) -> PathBuf {
    Some(folder.join(written))
        .filter(|path| is_taken(path))
        .unwrap_or_else(|| folder.join(written.replace('\\', "/")))
}

fn size(written: &str, delimiter: u8) -> Result<f64> {
    let size = written.replace(',', ".").parse().ok().filter(|size| (1e-3..=1e4).contains(size));
    // It may be a thousand, or one.
    let group_signs: &[char] = if delimiter == b';' { &[',', '.'] } else { &[','] };
    let is_ambiguous = written
        .split_once(group_signs)
        .is_some_and(|(whole, rest)| whole != "0" && rest.len() == 3);
    size.filter(|_| !is_ambiguous).with_context(|| {
        format!("its size is `{written:.40}`; write a plain number from 0.001 to 10000, where a usual job is 1")
    })
}
