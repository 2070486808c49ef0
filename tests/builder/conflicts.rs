//! What `lock` says when no set of packages fits.

use super::{LINUX, with_packages};
use crate::support::Sandbox;
use crate::support::channel::Package;

/// The failure, which must be a few lines that hold `parts` and none of `absent`.
#[track_caller]
pub fn assert_explains(sandbox: &Sandbox, parts: &[&str], absent: &[&str]) {
    let (status, _, errors) = sandbox.run("lock r");
    let message = &errors[errors.find("error:").unwrap()..];
    assert!(status == 1 && message.lines().count() <= 6, "{message}");
    crate::support::assert_has(message, parts);
    assert!(!absent.iter().any(|word| message.contains(word)), "{message}");
}

fn package(name: &str, version: &str, needs: &[&str]) -> Package {
    Package::new("linux-64", name, version).depends(needs)
}

#[test]
fn a_conda_conflict_names_its_packages_and_a_version_that_fits() {
    let packages = vec![
        package("base", "1", &[]),
        package("base", "2", &[]),
        package("middle", "1", &["base >=2"]),
        package("top", "1", &["middle"]),
        package("bystander", "1", &[]),
    ];
    let sandbox = with_packages(LINUX, r#""base=1", "bystander", "top""#, packages);
    let said = ["`base=1` and `top` cannot be installed together", "They fit with `base=2`"];
    assert_explains(&sandbox, &said, &["bystander", "└"]);
    sandbox.fails("lock r --verbose", &["└"]);
    sandbox.edit("r/recipe.toml", "base=1", "bsae");
    assert_explains(&sandbox, &["no channel has `bsae` for linux-64"], &["top"]);
}

#[test]
fn a_conda_package_for_newer_hosts_names_a_platform_that_has_them() {
    let sandbox = with_packages(LINUX, "\"new\"", vec![package("new", "1", &["__glibc >=2.28"])]);
    assert_explains(&sandbox, &["`new` needs `__glibc >=2.28`", "They fit on linux-cuda12"], &[]);
}
