//! The frame of our pages. They load nothing from elsewhere.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// The browser itself then refuses any request.
const POLICY: &str = "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

/// A whole page.
pub fn page(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content=(POLICY);
            meta name="viewport" content="width=device-width";
            title { (title) }
            style { (PreEscaped(include_str!("page.css"))) }
            h1 { (title) }
            (body)
        }
    };
    page.into_string()
}

/// Nothing, if there are no rows.
pub fn table<const N: usize>(
    title: &str,
    heading: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Markup {
    table_of(
        title,
        &Vec::from_iter([heading.map(str::to_owned)].into_iter().chain(rows).map(Vec::from)),
    )
}

/// Like [`table`], for any number of columns. The first row is the heading.
pub fn table_of(title: &str, rows: &[Vec<String>]) -> Markup {
    html! {
        @if let [heading, rows @ ..] = rows && !rows.is_empty() {
            h3 { (title) }
            div.table { table {
                tr { @for text in heading { th { (text) } } }
                @for row in rows { tr { @for text in row { td { (text) } } } }
            } }
        }
    }
}
