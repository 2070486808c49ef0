//! The rules by which a workunit's outputs are judged. They travel in its output template, so a
//! workunit keeps the rules that it was made with.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::xml::Element;

/// BOINC sends hosts nothing that follows a template's last tag.
const START: &str = "<!-- boincpack validation 1: ";
const END: &str = " -->\n";

/// Rules, by the name of an output or of a file in an archive, or by a pattern for such names.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Validation(pub BTreeMap<String, Rule>);

/// What one file must be like.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    /// When two results agree on it.
    pub comparison: Comparison,
    /// Whether it may hold a NaN or an infinity.
    pub allow_nan: bool,
}

/// When two files agree.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Comparison {
    /// Always, and the file is never read.
    Any,
    /// When they are equal, line ends aside.
    #[default]
    Exact,
    /// When their numbers are this close, and the rest is equal.
    Within(Tolerance),
    /// When the script with this text says so.
    Script(String),
}

/// Two numbers agree if they differ by at most `absolute`, plus `relative` times the larger.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    /// A fraction of the larger number.
    pub relative: f64,
    /// What counts as nothing, which matters near zero.
    pub absolute: f64,
}

impl Validation {
    /// BOINC reads a template into 64 KiB, and lengthens it there.
    pub const LONGEST_COMMENT: usize = 32_000;

    /// Whether every file has the default rule.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What follows the output template's last tag.
    pub fn to_comment(&self) -> String {
        if self.is_empty() {
            return String::new();
        }
        // These stand only in strings. They would end the comment, or read as BOINC's macros.
        let json = serde_json::to_string(self).expect("its keys are strings");
        format!("{START}{}{END}", json.replace("--", r"-\u002d").replace('<', r"\u003c"))
    }
}

/// All that judging a workunit's result takes.
#[derive(Clone, Debug, PartialEq)]
pub struct OutputRules {
    /// The outputs' names in the slot, in BOINC's order.
    pub names: Vec<String>,
    /// The names that a result may lack.
    pub optional: Vec<String>,
    /// The most bytes in one output.
    pub max_size: u64,
    /// The recipe's own rules.
    pub validation: Validation,
}

impl OutputRules {
    /// Reads any output template. One that we did not write has the default rules.
    pub fn of_template(xml: &str) -> Result<Self, String> {
        let template = Element(xml.as_bytes());
        let names = |only_optional: bool| {
            let files = template.children("file_ref");
            let files = files.filter(|file| !only_optional || file.flag("optional"));
            files.filter_map(|file| file.text("open_name")).collect()
        };
        let sizes = template.texts("max_nbytes").filter_map(|size| size.parse::<f64>().ok());
        let validation = match xml.find("<!-- boincpack validation") {
            None => Validation::default(),
            Some(at) => {
                let json = xml[at..].strip_prefix(START);
                let json = json.and_then(|rest| rest.split(END.trim_end()).next());
                let json =
                    json.ok_or("its rules are a later boincpack's; publish with that one")?;
                serde_json::from_str(json)
                    .map_err(|error| format!("its rules are damaged: {error}"))?
            }
        };
        Ok(Self {
            names: names(false),
            optional: names(true),
            max_size: sizes.fold(0.0, f64::max) as u64,
            validation,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_script_comes_back_from_a_comment_that_boinc_passes_over() {
        let script = Comparison::Script("#!/bin/sh\n# ---> <OUTFILE_0/> </output_template>".into());
        let rule = Rule { comparison: script, allow_nan: true };
        let validation = Validation([("a--b".to_owned(), rule)].into());
        let comment = validation.to_comment();
        assert_eq!((comment.matches("--").count(), comment.matches('<').count()), (2, 1));
        assert_eq!(OutputRules::of_template(&comment).unwrap().validation, validation);
        let later = comment.replace("validation 1", "validation 2");
        assert!(OutputRules::of_template(&later).unwrap_err().contains("later"));
    }
}
