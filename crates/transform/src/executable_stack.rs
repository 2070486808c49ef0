//! Clearing a library's needless request for an executable stack, which glibc 2.41 refuses.

use anyhow::Result;
use boincpack_analysis::Analysis;
use boincpack_binaries::stack::{ExecutableStack, layout_with_plain_stack};
use boincpack_support::progress::Reporter;
use boincpack_tree::{Root, Tree};

use crate::rewrite;

pub fn apply(
    tree: &mut Tree,
    root: Root,
    analysis: &Analysis,
    reporter: &dyn Reporter,
) -> Result<()> {
    let cleared = rewrite::each_file(tree, root, |path, file| {
        Ok(match analysis.binaries.get(path).and_then(|binary| binary.executable_stack) {
            Some(ExecutableStack::Needless { flags_offset }) => {
                Some(layout_with_plain_stack(file.content.size(), flags_offset))
            }
            _ => None,
        })
    })?;
    if !cleared.is_empty() {
        let names = Vec::from_iter(cleared.iter().map(|(path, _)| path.name())).join(", ");
        reporter.note(&format!("Cleared the executable-stack flag of {names}."));
    }
    Ok(())
}
