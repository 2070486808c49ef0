//! The list of transforms, in the order in which they are made.

use anyhow::Result;
use boincpack_analysis::Analysis;
use boincpack_cache::Builder;
use boincpack_environment::Environment;
use boincpack_recipe::PackTable;
use boincpack_target::CardRange;
use boincpack_tree::Root;

use crate::{
    Patched, code_ranges, dll_patch, executable_stack, gpu_split, holes, strip, unused_gpu_code,
};

/// Which edits a platform gets.
pub struct TransformSettings<'a> {
    /// The platform's name, for progress.
    pub platform: &'a str,
    /// The edits that the recipe asks for.
    pub pack: &'a PackTable,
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
    let TransformSettings { platform, pack, ref groups } = *settings;
    if !groups.is_empty() {
        let step = format!("Splitting the GPU code of {platform} for {} groups", groups.len());
        builder.reporter.step(&step, 0);
    }
    let Environment { tree, app, excluded, .. } = &mut environment;
    let (cache, mut patched) = (builder.cache, Vec::new());
    for (root, tree) in [(Root::Env, tree), (Root::App, app)] {
        patched.extend(dll_patch::apply(cache, tree, root, analysis, pack.patch_dlls)?);
        if !pack.keep_executable_stack {
            executable_stack::apply(builder, tree, root, analysis)?;
        }
        unused_gpu_code::apply(cache, tree, root, analysis, excluded)?;
        if pack.strip {
            strip::apply(cache, tree, root, analysis, excluded)?;
        }
        code_ranges::apply(tree, root, analysis);
        gpu_split::apply(cache, tree, root, analysis, groups)?;
        holes::apply(cache, tree, groups.len())?;
    }
    Ok(Transformed { environment, patched })
}
