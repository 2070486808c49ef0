//! What the binaries and the Python of an assembled platform need and hold.
//!
//! Reads each binary once, for the checks and the transforms alike. Never judges, and never changes a tree.

mod analysis;
mod floors;
mod gpu;
mod gpu_compilers;
pub mod groups;
mod import_path;
mod loading;
mod python_dlls;
mod stubbed;
mod subject;

pub use analysis::Analysis;
pub use floors::{Floor, Floors};
pub use gpu::{GpuLibrary, toolkit_of};
pub use gpu_compilers::gpu_compilers;
pub use import_path::{AddedFolder, added_folders};
pub use loading::{Loaded, MissingLibrary, is_python_module};
pub use stubbed::Stubbed;
pub use subject::Subject;
