//! Finding which of NVIDIA's libraries a job never calls, by running it on a card with stubs in their place.

use anyhow::Result;
use boincpack_cache::Builder;

use boincpack_model::{Cell, FindingKind, Manifest};
use boincpack_pack::Job;
use boincpack_recipe::{Pattern, Selection, literal_pattern};
use boincpack_support::progress::Silent;

use crate::{Outcome, check_recipe};

/// How their names start, after any `lib`.
const NVIDIAS: &str = "cublas cudnn cufft cufile curand cusolver cusparse cutensor nccl npp nvjitlink nvjpeg nvrtc nvshmem";
const SMALLEST_WORTH_A_STUB: u64 = 5_000_000;

/// Patterns for `unused_gpu_code`. There are none unless `checked` has passed a trial on a card.
pub fn never_called(
    builder: Builder,
    selection: &Selection,
    checked: &Outcome,
) -> Result<Vec<String>> {
    let Some(manifest) = &checked.manifest else {
        return Ok(Vec::new());
    };
    let ran_on_card = |cell: &&Cell| {
        cell.names_by_tier()
            .iter()
            .any(|name| checked.report.trials.get(name).is_some_and(|trial| trial.card.is_some()))
    };
    let Some(cell) = manifest.original_cells().find(ran_on_card) else {
        return Ok(Vec::new());
    };
    let samples = Vec::from_iter(
        manifest
            .files
            .iter()
            .filter(|(path, _)| path.as_str().split('/').next() == Some(Manifest::SAMPLE_FOLDER)),
    );
    let inputs = ("never called", &cell.files, &manifest.trial, samples);
    let found = builder
        .cache
        .remembered_if(Option::is_some, &inputs, || search(builder, selection, cell))?;
    if found.is_none() {
        builder.reporter.note("warning: the job failed with stubs for another reason than a call, so no unused library is named.");
    }
    Ok(found.unwrap_or_default())
}

/// Each run ends at the first call of a stub, and that library is then left whole.
/// `None` if a run fails in another way.
fn search(builder: Builder, selection: &Selection, cell: &Cell) -> Result<Option<Vec<String>>> {
    let large = cell.largest_files.iter().filter(|file| file.size >= SMALLEST_WORTH_A_STUB);
    let mut names = Vec::from_iter(
        large.filter_map(|file| file.path.rsplit('/').next()).filter(|name| is_nvidias(name)),
    );
    names.sort();
    names.dedup();
    let wanted = Vec::from_iter(
        selection.wanted.iter().copied().filter(|platform| platform.name == cell.platform),
    );
    while !names.is_empty() {
        builder
            .reporter
            .step(&format!("Trying stubs for {} of NVIDIA's libraries", names.len()), 0);
        let patterns =
            Vec::from_iter(names.iter().map(|name| format!("**/{}", literal_pattern(name))));
        let mut recipe = selection.recipe.clone();
        recipe.pack.unused_gpu_code.extend(patterns.iter().cloned().map(Pattern));
        recipe
            .check
            .waive
            .insert(FindingKind::Resume.name().to_owned(), "It has passed that.".to_owned());
        let with_stubs =
            Selection { recipe: &recipe, listed: selection.listed.clone(), wanted: wanted.clone() };
        let told = match check_recipe(Builder { reporter: &Silent, ..builder }, &with_stubs, &[]) {
            Ok(outcome) if !outcome.report.has_errors() => return Ok(Some(patterns)),
            Ok(outcome) => outcome
                .report
                .cells
                .values()
                .flat_map(|cell| &cell.findings)
                .map(ToString::to_string)
                .collect(),
            Err(refusal) => format!("{refusal:#}"),
        };
        let is_needed = |name: &&str| {
            [Job::STUB_WAS_CALLED, "cannot be replaced"]
                .iter()
                .any(|words| told.contains(&format!("{name} {words}")))
        };
        match names.iter().position(is_needed) {
            Some(place) => names.remove(place),
            None => return Ok(None),
        };
    }
    Ok(Some(Vec::new()))
}

fn is_nvidias(name: &str) -> bool {
    let name = name.to_lowercase();
    name.contains(".so")
        && NVIDIAS.split(' ').any(|start| name.trim_start_matches("lib").starts_with(start))
}
