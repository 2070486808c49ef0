//! A batch on the user's own machine: the folder or table of its jobs, and the folder of their results.

mod arguments;
mod folder;
mod job;
mod results;
mod table;

pub use job::{Job, MOST_JOBS, read_jobs};
pub use results::{ResultFolder, ResultRow, TABLE_FILE};
