//! BOINC's XML files, judged as its own parser reads them.

mod classes;
mod schema;

use boincpack_boinc::xml::{self, Token};
use boincpack_model::{Finding, FindingKind};
use boincpack_support::decoding::decode_lossy;
use schema::{Tag, ValueKind};

const MOST_FINDINGS: usize = 200;

/// The kind of file is known by its first tag.
pub fn check(file: &str, bytes: &[u8]) -> Vec<Finding> {
    let text = decode_lossy(bytes);
    let tokens = tokens_by_line(&text);
    if let Some(kind) = other_kind(&tokens) {
        let cause = format!("it was not checked, as `lint` does not know files with <{kind}>");
        return vec![FindingKind::Xml.warning(file, cause, "check it against BOINC's manual")];
    }
    let mut linter = Linter { file, tokens: &tokens, open: Vec::new(), findings: Vec::new() };
    // PHP reads version.xml, and takes any encoding.
    let is_marked = matches!(bytes, [0xef, 0xbb, 0xbf, ..] | [0xfe | 0xff | 0, ..] | [_, 0, ..]);
    if is_marked && !matches!(tokens.first(), Some((_, Token::Open("version")))) {
        linter.refuse(
            1,
            "it is UTF-16 or starts with a byte order mark (BOM)",
            "save it as UTF-8 without a BOM",
        );
    }
    linter.document();
    if matches!(tokens.first(), Some((_, Token::Open("plan_classes")))) {
        linter.findings.extend(classes::check(file, &text).into_iter().take(MOST_FINDINGS));
    }
    linter.findings.sort_by_key(|finding| finding.line);
    linter.findings
}

/// The tag that shows a file to be one of BOINC's for which we have no schema.
fn other_kind<'a>(tokens: &[(u32, Token<'a>)]) -> Option<&'a str> {
    let opens = |name| tokens.iter().any(|(_, token)| *token == Token::Open(name));
    match tokens.first()?.1 {
        Token::Open(root) if schema::OTHER_ROOTS.contains(&root) => Some(root),
        // project_files.xml starts as a template may.
        Token::Open("file_info") if opens("project_files") => Some("project_files"),
        _ => None,
    }
}

/// What BOINC's parser reads, with line numbers. It gets no further than a tag that does not end.
fn tokens_by_line(text: &str) -> Vec<(u32, Token<'_>)> {
    let mut found = Vec::new();
    let mut line = 1;
    let mut counted_to = 0;
    for (place, token) in xml::tokens(text.as_bytes()) {
        line += text[counted_to..place.start].matches('\n').count() as u32;
        counted_to = place.start;
        if !matches!(token, Token::Comment | Token::Declaration) {
            found.push((line, token));
        }
        if token == Token::Unfinished {
            break;
        }
    }
    found
}

struct Linter<'a> {
    file: &'a str,
    tokens: &'a [(u32, Token<'a>)],
    /// The elements that are being read, outermost first.
    open: Vec<&'a str>,
    findings: Vec<Finding>,
}

impl<'a> Linter<'a> {
    fn refuse(&mut self, line: u32, cause: impl Into<String>, fix: impl Into<String>) {
        self.findings
            .push(Finding { line: Some(line), ..FindingKind::Xml.error(self.file, cause, fix) });
    }

    fn peek(&self) -> Option<Token<'a>> {
        self.tokens.first().map(|(_, token)| *token)
    }

    fn take(&mut self) -> Option<(u32, Token<'a>)> {
        self.tokens.split_off_first().copied()
    }

    fn document(&mut self) {
        let has = |name| self.tokens.iter().any(|(_, token)| *token == Token::Open(name));
        match self.peek() {
            // Templates may go without their outer element.
            Some(Token::Open("file_info" | "workunit" | "result")) => {
                self.element(
                    if has("result") { "output_template" } else { "input_template" },
                    None,
                );
            }
            Some(Token::Open(root)) if schema::ROOTS.contains(&root) => {
                let mains = self.tokens.windows(2).filter(|pair| match (pair[0].1, pair[1].1) {
                    (Token::Open("main_program"), next) => next != Token::Text("0"),
                    (token, _) => token == Token::Empty("main_program"),
                });
                let mains = mains.count();
                let line = self.take().map_or(1, |(line, _)| line);
                if root == "version" && mains != 1 {
                    self.refuse(
                        line,
                        format!("it has {mains} main programs"),
                        "mark one file with <main_program/>",
                    );
                }
                self.element(root, Some(line));
                if let Some((line, _)) = self.take() {
                    self.refuse(
                        line,
                        format!("BOINC reads nothing after </{root}>"),
                        "move this inside, or remove it",
                    );
                }
            }
            _ => self.refuse(
                self.tokens.first().map_or(1, |(line, _)| *line),
                "it does not start as any of the files that `lint` knows",
                format!("start with one of <{}>", schema::ROOTS.join(">, <")),
            ),
        }
    }

    /// Reads up to the end of an element that was opened at line `opened`.
    fn element(&mut self, name: &'a str, opened: Option<u32>) {
        self.open.push(name);
        let tags = schema::tags_in(&self.open.join("/"));
        let mut seen = Vec::new();
        let mut is_closed = opened.is_none();
        while let Some(token) = self.peek() {
            if self.findings.len() >= MOST_FINDINGS {
                return;
            }
            let ends_an_outer = match token {
                Token::Close(other) => other != name && self.open.contains(&other),
                Token::Open(other) => other == name && !tags.iter().any(|tag| tag.name == other),
                _ => false,
            };
            let Some((line, _)) = (!ends_an_outer).then(|| self.take()).flatten() else {
                break;
            };
            match token {
                Token::Close(other) if other == name => {
                    is_closed = true;
                    break;
                }
                Token::Close(other) => self.refuse(
                    line,
                    format!("</{other}> closes nothing"),
                    "remove it, or mend its spelling",
                ),
                Token::Text(text) => self.refuse(
                    line,
                    format!("`{text:.40}` stands outside any tag"),
                    "remove it, or put it in <!-- -->",
                ),
                Token::Comment | Token::Declaration => {}
                Token::Unfinished => {
                    self.refuse(
                        line,
                        "a tag or comment starts here and does not end",
                        "add its `>`",
                    );
                    self.open.pop();
                    return;
                }
                Token::Open(child) | Token::Empty(child) => {
                    seen.extend(self.child(line, token, child, &tags))
                }
            }
        }
        let line = opened.unwrap_or(1);
        if !is_closed
            && !self.findings.iter().any(|finding| finding.cause.ends_with("does not end"))
        {
            self.refuse(line, format!("<{name}> is never closed"), format!("add </{name}>"));
        }
        for tag in tags.iter().filter(|tag| tag.is_required && !seen.contains(&tag.name)) {
            let missing = tag.name;
            self.refuse(
                line,
                format!("<{name}> has no <{missing}>, and does nothing without it"),
                format!("add <{missing}>"),
            );
        }
        self.open.pop();
    }

    /// Gives the tag that was meant, if that can be told.
    fn child(
        &mut self,
        line: u32,
        token: Token,
        name: &'a str,
        tags: &[Tag],
    ) -> Option<&'static str> {
        let is_empty = matches!(token, Token::Empty(_));
        let Some(&tag) = tags.iter().find(|tag| tag.name == name) else {
            let end =
                self.tokens.iter().take(200).position(|(_, token)| *token == Token::Close(name));
            self.tokens = &self.tokens[end.filter(|_| !is_empty).map_or(0, |end| end + 1)..];
            return self.unknown(line, name, tags);
        };
        match (tag.value, is_empty) {
            (ValueKind::Element, false) => self.element(name, Some(line)),
            (ValueKind::Flag | ValueKind::Text, true) => {}
            (_, true) => {
                self.refuse(line, format!("<{name}/> has no value"), "give it one, or remove it")
            }
            (_, false) => self.value(line, tag),
        }
        Some(tag.name)
    }

    fn unknown(&mut self, line: u32, name: &str, tags: &[Tag]) -> Option<&'static str> {
        let likeness =
            |tag: &&Tag| strsim::normalized_damerau_levenshtein(&name.to_lowercase(), tag.name);
        let nearest = tags.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let nearest = nearest.filter(|tag| likeness(tag) >= 0.7);
        let meant = nearest.map(|tag| tag.name);
        let slash = nearest.filter(|tag| tag.value == ValueKind::Flag).map_or("", |_| "/");
        let fix = match (schema::home_of(self.open[0], name), meant) {
            (Some(home), _) => Some(format!("move it into <{home}>")),
            (None, meant) => meant.map(|meant| format!("write <{meant}{slash}>")),
        };
        let finding = FindingKind::Xml.error(
            self.file,
            format!("BOINC ignores <{name}> here"),
            fix.clone().unwrap_or("remove it, unless your project's own code reads it".to_owned()),
        );
        self.findings.push(Finding { line: Some(line), ..finding.fatal_if(fix.is_some()) });
        meant
    }

    fn value(&mut self, line: u32, Tag { name, value, .. }: Tag) {
        let mut text = "";
        loop {
            match self.peek() {
                Some(Token::Text(part)) => text = part,
                Some(Token::Empty(filled))
                    if filled == "UPLOAD_URL" || filled.starts_with("OUTFILE_") => {}
                _ => break,
            }
            self.take();
        }
        if self.peek() == Some(Token::Close(name)) {
            self.take();
        } else if (value, text) == (ValueKind::Flag, "") {
            return self.refuse(
                line,
                format!("<{name}> is never closed"),
                format!("write <{name}/>"),
            );
        } else {
            // Most often the slash is missing, or the closing tag is misspelt.
            match self.peek() {
                Some(Token::Open(other)) if other == name => drop(self.take()),
                Some(Token::Close(other)) if !self.open.contains(&other) => drop(self.take()),
                _ => {}
            }
            return self.refuse(
                line,
                format!("<{name}> is never closed"),
                format!("end it with </{name}>"),
            );
        }
        if let Some((cause, fix)) = misreading(self.open[0], name, value, text) {
            self.refuse(line, format!("<{name}> holds `{text}`, {cause}"), fix);
        }
    }
}

fn misreading(
    root: &str,
    name: &str,
    value: ValueKind,
    text: &str,
) -> Option<(&'static str, String)> {
    let is_number = text.parse::<f64>().is_ok_and(f64::is_finite);
    Some(match value {
        ValueKind::Flag if (root, name) == ("input_template", "copy_file") => {
            ("and a template takes only the short form", "write <copy_file/>".to_owned())
        }
        ValueKind::Flag if text.parse::<i64>().is_err() && (root, text) != ("version", "") => (
            "which BOINC does not read as true or false",
            format!("write <{name}/> for true, or remove it"),
        ),
        ValueKind::Integer | ValueKind::Decimal if text.contains(',') => (
            "and BOINC reads no comma",
            "write decimals with a point, and thousands with nothing".to_owned(),
        ),
        ValueKind::Integer if text.parse::<i64>().is_err() => {
            ("which is no whole number", "write digits only".to_owned())
        }
        ValueKind::Integer if text.len() > 1 && text.starts_with('0') => {
            ("which BOINC reads as octal", "drop the leading zero".to_owned())
        }
        ValueKind::Decimal if !is_number => {
            ("which is no number", "write it like 0.5, with no unit".to_owned())
        }
        ValueKind::Decimal
            if name == "gpu_usage" && text.parse::<f64>().is_ok_and(|share| share <= 0.0) =>
        {
            ("and must be above 0", "write 0.5 for two tasks on a GPU".to_owned())
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &str = "<?xml version=\"1.0\"?>\n<app_config>\n<!-- <two> tasks -->\n<app>\n<name>A</name>\n\
        <fraction_done_exact/>\n<max_concurrent>2</max_concurrent>\n<gpu_versions>\n\
        <gpu_usage>0.5</gpu_usage>\n<cpu_usage>3</cpu_usage>\n</gpu_versions>\n</app>\n</app_config>\n";

    #[test]
    fn each_fault_gives_one_finding_at_its_own_line() {
        assert_eq!(check("f", GOOD.replace('\n', " \r\n").as_bytes()), []);
        for (from, to, line, fix) in [
            ("exact/>", "exact>", 6, "write <fraction_done_exact/>"),
            ("exact/>", "exact>true</fraction_done_exact>", 6, "write <fraction_done_exact/>"),
            ("exact/>", "exact></fraction_done_exact>", 6, "write <fraction_done_exact/>"),
            ("exact/>", "exactly>", 6, "write <fraction_done_exact/>"),
            ("gpu_usage", "gpu_useage", 9, "write <gpu_usage>"),
            ("0.5", "0,5", 9, "with a point"),
            ("<cpu_usage>3</cpu_usage>", "", 8, "add <cpu_usage>"),
            ("<?xml", "\u{feff}<?xml", 1, "without a BOM"),
            (">2<", ">02<", 7, "leading zero"),
            ("</name>", "<name>", 5, "end it with </name>"),
            ("</app>", "", 4, "add </app>"),
            ("</app>", "</app", 12, "add its `>`"),
            ("<app>", "<ngpus>1</ngpus><app>", 4, "move it into <app_version>"),
        ] {
            let findings = check("f", GOOD.replace(from, to).as_bytes());
            let [finding] = &findings[..] else { panic!("{to}: {findings:?}") };
            assert!(
                finding.line == Some(line) && finding.fix.contains(fix) && finding.is_error(),
                "{finding}"
            );
        }
    }

    #[test]
    fn another_of_boincs_files_is_not_judged_and_a_misspelt_root_is() {
        let severities =
            |xml: &str| Vec::from_iter(check("f", xml.as_bytes()).iter().map(Finding::is_error));
        assert_eq!(severities("<cc_config><options></options></cc_config>"), [false]);
        assert_eq!(
            severities(
                "<file_info><md5_cksum>0</md5_cksum></file_info><project_files></project_files>"
            ),
            [false]
        );
        assert_eq!(severities("<app_confg></app_confg>"), [true]);
    }

    #[test]
    fn no_cut_file_passes_or_panics() {
        for end in 0..GOOD.len() - 1 {
            assert!(!check("f", &GOOD.as_bytes()[..end]).is_empty(), "{end}");
        }
    }
}
