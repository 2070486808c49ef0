//! The list of transforms, in the order in which they are made.

use anyhow::Result;
use boincpack_analysis::Analysis;
use boincpack_cache::Builder;
use boincpack_environment::Environment;
use boincpack_model::Patched;
use boincpack_recipe::PackTable;
use boincpack_support::text::counted;
use boincpack_target::CardRange;

use crate::editing::Editor;
use crate::{code_ranges, dll_patch, executable_stack, gpu_split, holes, pieces, strip, stubs};

/// Which edits a platform gets.
pub struct TransformSettings<'a> {
    /// The platform's name, for progress.
    pub platform: &'a str,
    /// The edits that the recipe asks for.
    pub pack: &'a PackTable,
    /// The groups of cards to split GPU code for. If there are none, it stays whole.
    pub groups: &'a [CardRange],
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
    let TransformSettings { platform, pack, groups } = *settings;
    if !groups.is_empty() {
        let step =
            format!("Splitting the GPU code of {platform} for {}", counted(groups.len(), "group"));
        builder.reporter.step(&step, 0);
    }
    let Environment { trees, excluded, .. } = &mut environment;
    let mut patched = Vec::new();
    for (&root, tree) in trees {
        if root.is_data() {
            builder.reporter.step(&format!("Cutting ${} into pieces", root.name()), 0);
            pieces::apply(builder.cache, tree)?;
            continue;
        }
        let editor = &mut Editor { cache: builder.cache, tree, root, analysis, excluded };
        patched.extend(dll_patch::apply(editor, pack.patch_dlls)?);
        if !pack.keep_executable_stack {
            executable_stack::apply(editor, builder.reporter)?;
        }
        stubs::apply(editor);
        if pack.strip {
            strip::apply(editor)?;
        }
        code_ranges::apply(editor);
        gpu_split::apply(editor, groups)?;
        holes::apply(editor, groups.len())?;
    }
    Ok(Transformed { environment, patched })
}
