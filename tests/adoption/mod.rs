//! A new project's way in: `init`, the schemas and the manual.

mod conflicts;
mod indexes;
mod init;
pub mod manual;
mod other_tools;
mod project_files;
