//! Clearing a library's needless request for an executable stack, which glibc 2.41 refuses.

use anyhow::Result;
use boincpack_analysis::Analysis;
use boincpack_binaries::stack::{ExecutableStack, layout_with_plain_stack};
use boincpack_cache::Builder;
use boincpack_tree::{Root, Tree};

use crate::rewrite;

pub fn apply(builder: Builder, tree: &mut Tree, root: Root, analysis: &Analysis) -> Result<()> {
    let cleared = rewrite::each_file(builder.cache, tree, root, |path, file| {
        Ok(match analysis.binaries.get(path).and_then(|binary| binary.executable_stack) {
            Some(ExecutableStack::Needless { flags_offset }) => {
                Some(layout_with_plain_stack(file.content.size(), flags_offset))
            }
            _ => None,
        })
    })?;
    if !cleared.is_empty() {
        let names = Vec::from_iter(cleared.iter().map(|(path, _)| path.name())).join(", ");
        builder.reporter.note(&format!("Cleared the executable-stack flag of {names}."));
    }
    Ok(())
}
