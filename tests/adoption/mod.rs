//! A new project's way in: `init`, the schemas and the manual.

mod init;
mod manual;
mod project_files;
