//! The app that a first recipe runs, in the project's own language.

use std::path::Path;

use crate::draft::{Draft, OUR_CHOICE, parsed_conda_spec};

#[derive(PartialEq)]
pub struct SampleApp {
    pub interpreter: &'static str,
    /// Its name and its text.
    pub script: [&'static str; 2],
    pub input: [&'static str; 2],
    pub checkpoint: &'static str,
    pub output: &'static str,
}

pub const PYTHON: SampleApp = SampleApp {
    interpreter: "python",
    script: ["main.py", include_str!("../templates/main.py")],
    input: ["config.json", "{ \"steps\": 20, \"points\": 100000 }\n"],
    checkpoint: "checkpoint.json",
    output: "result.json",
};

const R: SampleApp = SampleApp {
    interpreter: "Rscript",
    script: ["main.R", include_str!("../templates/main.R")],
    input: ["config.csv", "steps,points\n20,100000\n"],
    checkpoint: "checkpoint.rds",
    output: "result.csv",
};

/// R, for a project that has R and no sign of Python. Its draft then gets `r-base`.
pub fn choose(draft: &mut Draft) -> SampleApp {
    let specs = draft.packages.values().flat_map(|packages| packages.conda.texts());
    let names = Vec::from_iter(specs.filter_map(|spec| Some(parsed_conda_spec(spec)?.0)));
    let mut programs = draft.jobs.iter().flat_map(|job| &job.tasks).map(|task| &task.run[0]);
    let lists_r = names
        .iter()
        .any(|name| name == "r" || name.starts_with("r-") || name.starts_with("bioconductor-"));
    let has_r = lists_r || has_file(&draft.folder, &[".r", ".rproj", "renv.lock"]);
    let has_python = names.iter().any(|name| name == "python" || name == "pip")
        || draft.packages.values().any(|packages| !packages.pypi.0.is_empty())
        || draft.python.stated.is_some()
        || programs.any(|program| program.contains("python"))
        || has_file(&draft.folder, &[".py"]);
    if !has_r || has_python || draft.archive.is_some() {
        return PYTHON;
    }
    if !names.iter().any(|name| name == "r-base") {
        draft.packages_for(None).conda.add(OUR_CHOICE, "r-base");
    }
    if !lists_r {
        draft.notes.insert(
            "R's packages are not read; list each under [env] conda, as in \"r-dplyr\"".to_owned(),
        );
    }
    R
}

fn has_file(folder: &Path, endings: &[&str]) -> bool {
    std::fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        endings.iter().any(|ending| name.ends_with(ending))
    })
}
