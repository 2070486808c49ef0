//! Columns of text.

/// Lines up rows. The first `text_columns` go to the left, and the figures to the right.
pub fn table<const N: usize>(
    heading: [&str; N],
    text_columns: usize,
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    lines(
        text_columns,
        [heading.map(str::to_owned)].into_iter().chain(rows).map(Vec::from).collect(),
    )
}

/// Like [`table`], for any number of columns. The first row is the heading.
pub fn lines(text_columns: usize, rows: Vec<Vec<String>>) -> String {
    let width =
        |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<usize> = (0..rows[0].len()).map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(column, (cell, width))| {
            match column < text_columns {
                true => format!("{cell:<width$}"),
                false => format!("{cell:>width$}"),
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}
