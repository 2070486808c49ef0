//! Where Python for Windows looks for the DLLs that its modules need.

use anyhow::Result;
use boincpack_model::Source;
use boincpack_pack::{HostPath, Root};
use boincpack_target::Os;
use memchr::memmem;

use crate::Subject;

/// conda's builds of Python add these by themselves.
const CONDA_FOLDERS: [&str; 5] =
    ["Library/mingw-w64/bin", "Library/usr/bin", "Library/bin", "Scripts", "bin"];
/// The variables that only conda's builds read start like this.
const CONDA_VARIABLES: &str = "CONDA_DLL_SEARCH_MODIFICATION_";

/// The folders that stand in the place of `PATH` when Python loads a module, besides the module's
/// own and that of `python.exe`. `None` if it searches `PATH`, as any other program does.
pub(crate) fn folders_in_place_of_path(subject: &Subject) -> Result<Option<Vec<HostPath>>> {
    let python = subject.environment.python.as_ref();
    let Some(python) = python.filter(|python| python.os == Os::Windows && python.minor >= 8) else {
        return Ok(None);
    };
    let threading = if python.is_free_threaded { "t" } else { "" };
    let library = Root::Env.join(&format!("python3{}{threading}.dll", python.minor));
    let is_from_conda = match subject.host.open(&library) {
        Some(file) if file.owner.source == Source::Conda => true,
        // An adopted environment may have lost conda's records.
        Some(file) => {
            let wide = Vec::from_iter(CONDA_VARIABLES.encode_utf16().flat_map(u16::to_le_bytes));
            memmem::find(&file.data.content.to_vec()?, &wide).is_some()
        }
        None => false,
    };
    if !is_from_conda {
        return Ok(Some(Vec::new()));
    }
    // Up to 3.10, this variable brings `PATH` back.
    let switch = subject.folders_in(&format!("{CONDA_VARIABLES}ENABLE"));
    let searches_path = python.minor <= 10 && switch.iter().any(|value| value != "0");
    Ok((!searches_path).then(|| CONDA_FOLDERS.map(|folder| Root::Env.join(folder)).to_vec()))
}
