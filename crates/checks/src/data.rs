//! Paths under `$DATA`, and inputs that belong there.

use anyhow::Result;
use boincpack_analysis::Subject;
use boincpack_model::{Finding, FindingKind};
use boincpack_pack::HostPath;
use boincpack_recipe::{DataSource, RECIPE_FILE};
use boincpack_support::text::listed;
use boincpack_support::units::bytes;

const LARGE_STICKY_INPUT: u64 = 20_000_000;

pub fn check(subject: &Subject) -> Result<Vec<Finding>> {
    let Subject { recipe, job, .. } = subject;
    let of_tasks = job.tasks.iter().flat_map(|task| task.run.iter().chain(task.variables.values()));
    // With no set of data, `$DATA` is a variable of the recipe's own.
    let words = of_tasks.chain(job.variables.values()).filter(|_| !recipe.data.is_empty());
    let mut findings = Vec::from_iter(words.flat_map(|word| {
        word.match_indices("$DATA").filter_map(|(at, _)| check_path(subject, &word[at..]))
    }));
    let own_files =
        Vec::from_iter(recipe.files_for(subject.platform).iter().flat_map(std::fs::canonicalize));
    for (name, set) in &recipe.data {
        if let DataSource::Local(path) = set.source(&recipe.folder)?
            && path
                .canonicalize()
                .is_ok_and(|path| own_files.iter().any(|own| path.starts_with(own)))
        {
            let cause =
                format!("[data.{name}] lies within [app] files, so hosts download it twice");
            findings.push(FindingKind::SecondDownload.warning(
                RECIPE_FILE,
                cause,
                "move it out of that folder",
            ));
        }
    }
    for (name, path) in recipe
        .samples()
        .filter(|(name, _)| recipe.workunit.sticky.iter().any(|sticky| sticky.0 == *name))
    {
        let size = fs_err::metadata(path)?.len();
        let cause = format!(
            "this sticky input has {}, which the client copies into the slot of each task",
            bytes(size)
        );
        let fix = "name it under [data], and a host installs it once";
        findings.extend(
            (size >= LARGE_STICKY_INPUT).then(|| FindingKind::SlotDisk.warning(name, cause, fix)),
        );
    }
    Ok(findings)
}

/// `text` may go on as a list or a shell line.
fn check_path(subject: &Subject, text: &str) -> Option<Finding> {
    let first = text.split([' ', ':', ';', ',', '"', '\'', ')', '|', '&', '>', '\n']).next()?;
    if first["$DATA".len()..].starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_') {
        return None;
    }
    let is_shipped = |written: &str| {
        let Some(HostPath { root, inside }) = HostPath::parse(written.trim_end_matches('/')) else {
            return false;
        };
        // A pattern or a variable is the task's to fill in, and a database's files may share a stem.
        subject.environment.trees.get(&root).is_some_and(|tree| {
            inside.contains(['*', '?', '$', '{', '%'])
                || tree.has(&inside)
                || tree.nodes.keys().any(|path| path.as_str().starts_with(&format!("{inside}.")))
        })
    };
    let sets = listed(subject.recipe.data.keys().map(|name| format!("$DATA/{name}")));
    let fix = format!("check its spelling and the set's patterns. The sets are the folders {sets}");
    (!is_shipped(first) && !is_shipped(text)).then(|| {
        FindingKind::TaskPath.error(
            RECIPE_FILE,
            format!("a task names {first}, which is not shipped"),
            fix,
        )
    })
}
