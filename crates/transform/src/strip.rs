//! Leaving out the debug and symbol sections of programs and libraries.

use anyhow::Result;
use boincpack_binaries::strip;

use crate::editing::Editor;
use crate::rewrite;

pub fn apply(editor: &mut Editor) -> Result<()> {
    let analysis = editor.analysis;
    let stripped = rewrite::each_file(editor, |path, file| {
        // A patch that is left to the host was planned for the file's present length.
        match analysis.binaries.contains_key(path) && file.host_edits.is_none() {
            true => Ok(strip::layout(file.content.open()?)),
            false => Ok(None),
        }
    })?;
    rewrite::count(editor, "debug and symbol sections".to_owned(), &stripped);
    Ok(())
}
