//! Running the static checks on each platform, and gathering what they find.

use anyhow::Result;
use boincpack_analysis::{Analysis, Subject};
use boincpack_cache::Builder;
use boincpack_checks::{limits, lint, optional_checks, required_checks};
use boincpack_classes::{PlatformClasses, plan_class_spec};
use boincpack_model::{Channel, Finding, FindingKind};
use boincpack_recipe::{RECIPE_FILE, Recipe};
use boincpack_release::keys::SigningKey;

use crate::prepared::PreparedPlatform;
use crate::{BuildOptions, CheckReport, Plan};

/// What is wrong with one platform, before any waiver.
pub fn run(
    builder: Builder,
    plan: &Plan,
    classes: &PlatformClasses,
    subject: &Subject,
    analysis: &Analysis,
    options: &BuildOptions,
) -> Result<Vec<Finding>> {
    let secret = options.key.map(SigningKey::secret);
    let is_split = !classes.groups.is_empty();
    let mut findings = required_checks(builder, subject, analysis, secret.as_deref(), is_split)?;
    // A class that the scheduler misreads can stop the whole project, so this is never left out.
    let tagged = classes
        .cells()
        .into_iter()
        .map(|(_, named)| named.class)
        .filter(|class| !class.tags.is_empty());
    let spec = plan_class_spec(&Vec::from_iter(tagged));
    for finding in lint::check(RECIPE_FILE, spec.as_bytes()) {
        findings.push(Finding {
            line: None,
            cause: format!("in [class_tags], {}", finding.cause),
            ..finding
        });
    }
    if options.checks {
        let recipe = plan.recipe;
        let class = &classes.whole.class;
        findings.extend(optional_checks(builder, subject, analysis, class)?);
        let longer_app_name = Channel::Beta.app(&recipe.app.name.0);
        let workunit = recipe.templates();
        findings.extend(limits::of_release(&longer_app_name, plan.versions, &workunit));
        findings.extend(limits::of_time(&recipe.workunit, class));
        if !plan.waivers.covers_all(FindingKind::Trial) {
            findings.extend(missing_samples(recipe, options));
        }
    }
    Ok(findings)
}

/// Without them the job could not be tried, and would reach hosts unseen.
fn missing_samples(recipe: &Recipe, options: &BuildOptions) -> Vec<Finding> {
    let optional = recipe.workunit.optional.iter().map(|name| name.0.as_str());
    let excused =
        Vec::from_iter(optional.chain(options.inputs.iter().map(|(name, _)| name.as_str())));
    let lacking =
        recipe.sample_places().filter(|(name, path)| !path.is_file() && !excused.contains(name));
    let finding = |(name, path): (&str, std::path::PathBuf)| {
        FindingKind::Trial.error(
            RECIPE_FILE,
            format!("the input {name} has no sample, so the job cannot be tried"),
            format!("add a small {}, or correct the name under [workunit] inputs", path.display()),
        )
    };
    lacking.map(finding).collect()
}

/// Adds what shows only once files are transformed, and applies the recipe's waivers.
pub fn report(
    plan: &Plan,
    platforms: &mut [PreparedPlatform],
    options: &BuildOptions,
) -> CheckReport {
    let mut report = CheckReport::default();
    for prepared in platforms {
        let mut findings = std::mem::take(&mut prepared.verdict.findings);
        if options.checks {
            findings.extend(limits::of_version(prepared.most_files_in_a_cell()));
        }
        prepared.verdict.findings = plan.waivers.apply(findings);
        report.cells.insert(prepared.classes.platform.name.clone(), prepared.verdict.clone());
    }
    report
}
