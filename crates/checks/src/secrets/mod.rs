//! Keeping keys and passwords out of a release. What volunteers have downloaded cannot be taken back.

mod credentials;
mod private_keys;
mod search;

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use boincpack_analysis::Subject;
use boincpack_cache::Cache;
use boincpack_model::{Finding, FindingKind, Owner, Source};
use boincpack_pack::{Digest, Root, TreePath};
use boincpack_recipe::RECIPE_FILE;
use boincpack_tree::{Content, Tree};
use rayon::prelude::*;
use search::{Search, Secret, Suspect};

/// Of a package's files, only those up to this size are searched. All others are.
const LARGEST_SEARCHED_IN_PACKAGES: u64 = 1 << 20;
/// Base64 is decoded in files up to these sizes. Doing so in all source text would take seconds.
const LARGEST_DECODED: usize = 1 << 20;
const LARGEST_DECODED_IN_ENVIRONMENT: usize = 16 << 10;

/// Refuses a signing key wherever it is, and reports any other secret that is not a package's own.
/// `secret` is a part of the key that signs this release.
pub fn check(cache: &Cache, subject: &Subject, secret: Option<&[u8]>) -> Result<Vec<Finding>> {
    let search = |suspects: &[Suspect], largest_decoded| -> Result<Vec<(String, Secret)>> {
        let found = suspects.par_iter().map(|suspect| {
            let found = Search::new(secret, largest_decoded, suspect.is_private).of(suspect)?;
            Ok(found.map(|found| (suspect.path.clone(), found)))
        });
        found.filter_map(Result::transpose).collect()
    };
    let environment = in_environment(&subject.environment.trees[&Root::Env]);
    let mut found = cache.remembered(&("secrets", secret.map(Digest::of), &environment), || {
        environment.par_iter().try_for_each(|suspect| suspect.content.check())?;
        search(&environment, LARGEST_DECODED_IN_ENVIRONMENT)
    })?;
    for (root, tree) in subject.environment.trees.iter().filter(|(root, _)| root.is_data()) {
        let data = Vec::from_iter(tree.files().map(|(path, owner, file)| Suspect {
            path: root.of_tree_path(path).to_string(),
            content: file.content.clone(),
            is_private: owner.source != Source::Hub,
        }));
        found.extend(cache.remembered(&("secrets", secret.map(Digest::of), &data), || {
            data.par_iter().try_for_each(|suspect| suspect.content.check())?;
            search(&data, LARGEST_DECODED_IN_ENVIRONMENT)
        })?);
    }
    found.extend(search(&of_recipe(subject)?, LARGEST_DECODED)?);
    found.into_iter().map(|(path, secret)| finding(&path, secret)).collect()
}

fn finding(path: &str, secret: Secret) -> Result<Finding> {
    let (kind, what) = match secret {
        Secret::Credentials => (FindingKind::Credentials, "a password or token"),
        Secret::PrivateKey => (FindingKind::PrivateKey, "a private key"),
        Secret::SigningKey => {
            bail!(
                "{path} is a private signing key or holds one, and would be shipped; move it away"
            )
        }
    };
    let fix = match path {
        RECIPE_FILE => "take it out of the variables and command lines",
        _ if path.starts_with("$ENV/") => "remove it, or list it under [env] exclude",
        _ if path.starts_with("$DATA/") => "remove it, or list it under its set's exclude",
        _ => "move it out of the app's files and samples",
    };
    let cause = format!("it holds {what}, which every volunteer would be able to read");
    Ok(kind.error(path, cause, fix))
}

/// The app's files, the samples, and the recipe's variables and command lines.
fn of_recipe(Subject { recipe, environment, job, .. }: &Subject) -> Result<Vec<Suspect>> {
    let suspect = |path: String, content| Suspect { path, content, is_private: true };
    let mut suspects = Vec::new();
    for (path, _, file) in
        environment.trees[&Root::App].files().filter(|(path, ..)| !is_bytecode_cache(path))
    {
        suspects.push(suspect(Root::App.of_tree_path(path).to_string(), file.content.clone()));
    }
    for (_, path) in recipe.samples() {
        let shown = path.strip_prefix(&recipe.folder).unwrap_or(&path).display().to_string();
        suspects.push(suspect(shown, Content::of_file(&path)?));
    }
    let settings = serde_json::to_vec(&(job, &recipe.check.arguments))?;
    suspects.push(suspect(RECIPE_FILE.to_owned(), Content::of_bytes(&settings)));
    Ok(suspects)
}

fn in_environment(tree: &Tree) -> Vec<Suspect> {
    let unpublished = installed_from_elsewhere(tree);
    let suspects = tree.files().filter_map(|(path, owner, file)| {
        let is_published = owner.source != Source::Files && !unpublished.contains(&**owner);
        let has_telling_name = credentials::has_telling_name(path.as_str());
        // A file of no known package may be a key for some package's tests, but hardly a `.netrc`.
        let is_for_tests = is_among_a_packages_tests(path.as_str())
            && (is_published || owner.source == Source::Files && !has_telling_name);
        // No published package has a reason to hold a file such as `.netrc` outside its tests.
        let is_private = (!is_published || has_telling_name) && !is_for_tests;
        let is_searched = !is_bytecode_cache(path)
            && (!is_published || file.content.size() <= LARGEST_SEARCHED_IN_PACKAGES);
        is_searched.then(|| Suspect {
            path: Root::Env.of_tree_path(path).to_string(),
            content: file.content.clone(),
            is_private,
        })
    });
    suspects.collect()
}

/// We compile it from a source that is searched too.
fn is_bytecode_cache(path: &TreePath) -> bool {
    path.as_str().contains("__pycache__/")
}

/// The packages that pip took from a folder or a repository, and not from an index.
fn installed_from_elsewhere(tree: &Tree) -> BTreeSet<&Owner> {
    let marked = tree.files().filter(|(path, owner, _)| {
        owner.source == Source::Pypi && path.as_str().ends_with(".dist-info/direct_url.json")
    });
    marked.map(|(_, owner, _)| &**owner).collect()
}

/// Goes by the path, as an adopted environment need have no record of a package's files.
fn is_among_a_packages_tests(path: &str) -> bool {
    const HOMES_OF_PACKAGES: [&str; 5] = ["lib", "lib64", "library", "share", "pkgs"];
    const TESTS: [&str; 6] = ["test", "tests", "testing", "testdata", "test_data", "selftest"];
    let is_among =
        |names: &[&str], folder: &str| names.iter().any(|name| name.eq_ignore_ascii_case(folder));
    let mut folders = path.rsplit_once('/').map_or("", |(folder, _)| folder).split('/');
    path.starts_with("etc/conda/test-files/")
        || folders.next().is_some_and(|top| is_among(&HOMES_OF_PACKAGES, top))
            && folders.any(|folder| is_among(&TESTS, folder))
}
