//! Taking the GPU code out of the libraries that must load and are never called.

use anyhow::Result;
use boincpack_analysis::UnusedGpuCode;
use boincpack_binaries::split;

use crate::editing::Editor;
use crate::rewrite;

/// A pattern that matches nothing is counted too, as it may be misspelt.
pub fn apply(editor: &mut Editor) -> Result<()> {
    let analysis = editor.analysis;
    for UnusedGpuCode { pattern, libraries } in &analysis.unused_gpu_code {
        let emptied = rewrite::each_file(editor, |path, file| {
            let is_listed = libraries.contains(path);
            let containers = is_listed.then(|| &analysis.binaries[path].containers);
            Ok(containers.map(|found| split::layout_without_code(file.content.size(), found)))
        })?;
        rewrite::count(editor, format!("GPU code of {pattern}"), &emptied);
    }
    Ok(())
}
