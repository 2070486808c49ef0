//! The list of transforms, in the order in which they are made.

use anyhow::Result;
use boincpack_analysis::Analysis;
use boincpack_cache::Builder;
use boincpack_environment::Environment;
use boincpack_recipe::PatchDlls;
use boincpack_target::CardRange;
use boincpack_tree::Root;

use crate::{Patched, code_ranges, dll_patch, gpu_split};

/// Which edits a platform gets.
pub struct TransformSettings<'a> {
    /// The platform's name, for progress.
    pub platform: &'a str,
    /// Where CUDA DLLs are patched, if at all.
    pub patch_dlls: PatchDlls,
    /// The groups of cards to split GPU code for. If there are none, it stays whole.
    pub groups: Vec<CardRange>,
}

/// An environment with the bytes that will ship.
pub struct Transformed {
    /// The trees after every edit.
    pub environment: Environment,
    /// The DLLs that were patched.
    pub patched: Vec<Patched>,
}

/// Makes every edit. No transform moves the code or containers that `analysis` has found.
pub fn transform(
    builder: Builder,
    mut environment: Environment,
    analysis: &Analysis,
    settings: &TransformSettings,
) -> Result<Transformed> {
    let TransformSettings { platform, patch_dlls, ref groups } = *settings;
    if !groups.is_empty() {
        let step = format!("Splitting the GPU code of {platform} for {} groups", groups.len());
        builder.reporter.step(&step, 0);
    }
    let mut patched = Vec::new();
    for (root, tree) in [(Root::Env, &mut environment.tree), (Root::App, &mut environment.app)] {
        patched.extend(dll_patch::apply(tree, root, analysis, patch_dlls)?);
        code_ranges::apply(tree, root, analysis);
        gpu_split::apply(tree, root, analysis, groups)?;
    }
    Ok(Transformed { environment, patched })
}
