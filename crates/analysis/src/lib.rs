//! What the binaries and the Python of an assembled platform need and hold.
//!
//! Reads each binary once, for the checks and the transforms alike. Never judges, and never changes a tree.

mod analysis;
mod gpu;
mod import_path;
mod loading;
mod subject;

pub use analysis::Analysis;
pub use gpu::{CardSupport, Coverage, GpuLibrary, UnusedGpuCode, toolkit_of};
pub use import_path::{AddedFolder, ImportPath, added_folders};
pub use loading::{GlibcNeed, Loaded, MissingLibrary, is_python_module};
pub use subject::Subject;
