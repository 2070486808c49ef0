//! The `[validate]` table: when a result is valid, and when two agree.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use boincpack_boinc::validation::{Comparison, Rule, Tolerance, Validation};
use boincpack_support::decoding::read_text;
use boincpack_support::patterns::{Fit, fit};
use boincpack_support::spelling::suggest;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{Inside, SlotPattern, Workunit};

/// A rule as a recipe writes it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "write \"exact\", \"any\", or a table of relative, absolute, allow_nan and script, such as { relative = 1e-6 }"
)]
pub enum WrittenRule {
    /// `exact` or `any`.
    Word(RuleWord),
    /// A tolerance, or a script.
    Table(RuleTable),
}

/// A rule that takes one word.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum RuleWord {
    /// Two results must be equal, line ends aside.
    Exact,
    /// The file may hold anything.
    Any,
}

/// A tolerance, or a script.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RuleTable {
    /// The fraction of the larger of two numbers by which they may differ, such as `1e-6`.
    pub relative: f64,
    /// What two numbers may differ by on top of that, which matters near zero.
    pub absolute: f64,
    /// With `true`, the file may hold a NaN or an infinity.
    pub allow_nan: bool,
    /// A script beside the recipe, which the server runs in the place of a tolerance. Given one
    /// file, it says whether that is valid, and given two, whether they agree. It exits with 0
    /// for yes and 1 for no.
    pub script: Option<Inside>,
}

/// Checks the rules, and reads their scripts from `folder`.
pub(crate) fn validation(
    written: &BTreeMap<SlotPattern, WrittenRule>,
    workunit: &Workunit,
    folder: &Path,
) -> Result<Validation> {
    let mut validation = Validation::default();
    for (SlotPattern(key), rule) in written {
        ensure!(
            can_match(key, workunit),
            "[validate] names `{key}`, which is no output and in no archive. {}",
            suggest(key, workunit.outputs.iter().map(|name| name.0.as_str()))
        );
        let rule = rule.read(folder).with_context(|| format!("[validate] `{key}`"))?;
        validation.0.insert(key.clone(), rule);
    }
    ensure!(
        validation.to_comment().len() <= Validation::LONGEST_COMMENT,
        "[validate] and its scripts have more than the {} bytes that BOINC's template can hold; \
         have a short script call a program on the server",
        Validation::LONGEST_COMMENT
    );
    Ok(validation)
}

/// What a job's own archive holds is not known before it runs.
fn can_match(key: &str, workunit: &Workunit) -> bool {
    workunit.outputs.iter().any(|output| {
        let name = output.0.to_lowercase();
        let member = key.strip_prefix(&format!("{output}/")).unwrap_or(key);
        let can_hold = match workunit.archives.get(output) {
            Some(patterns) => {
                member.contains(['*', '?'])
                    || patterns.iter().any(|pattern| fit(&pattern.0, member) > Fit::Never)
            }
            None => name.ends_with(".zip") || name.ends_with(".npz"),
        };
        can_hold || fit(key, &output.0) == Fit::Covered
    })
}

impl WrittenRule {
    fn read(&self, folder: &Path) -> Result<Rule> {
        let RuleTable { relative, absolute, allow_nan, ref script } = *match self {
            Self::Word(RuleWord::Exact) => return Ok(Rule::default()),
            Self::Word(RuleWord::Any) => {
                return Ok(Rule { comparison: Comparison::Any, allow_nan: true });
            }
            Self::Table(table) => table,
        };
        ensure!(
            (0.0..1.0).contains(&relative) && (0.0..f64::INFINITY).contains(&absolute),
            "its tolerance is out of range; give `relative` from 0 to below 1, and `absolute` from 0 up"
        );
        let tolerance = Tolerance { relative, absolute };
        let comparison = match script {
            None if tolerance == Tolerance::default() => Comparison::Exact,
            None => Comparison::Within(tolerance),
            Some(script) => {
                ensure!(
                    tolerance == Tolerance::default(),
                    "it has a script and a tolerance; keep one"
                );
                let text = read_text(&folder.join(&script.0))?;
                ensure!(
                    text.starts_with("#!"),
                    "{script} does not name its interpreter; start it with a line such as #!/usr/bin/env python3"
                );
                Comparison::Script(text)
            }
        };
        Ok(Rule { comparison, allow_nan })
    }
}
