//! Clearing a library's needless request for an executable stack, which glibc 2.41 refuses.

use anyhow::Result;
use boincpack_binaries::stack::{ExecutableStack, layout_with_plain_stack};
use boincpack_support::progress::Reporter;
use boincpack_support::text::listed;

use crate::editing::Editor;
use crate::rewrite;

pub fn apply(editor: &mut Editor, reporter: &dyn Reporter) -> Result<()> {
    let analysis = editor.analysis;
    let cleared = rewrite::each_file(editor, |path, file| {
        Ok(match analysis.binaries.get(path).and_then(|binary| binary.executable_stack) {
            Some(ExecutableStack::Needless { flags_offset }) => {
                Some(layout_with_plain_stack(file.content.size(), flags_offset))
            }
            _ => None,
        })
    })?;
    if !cleared.is_empty() {
        let names = listed(cleared.iter().map(|(path, _)| path.name()));
        reporter.note(&format!("Cleared the executable-stack flag of {names}."));
    }
    Ok(())
}
