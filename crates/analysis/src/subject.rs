//! What is analysed and checked.

use boincpack_environment::Environment;
use boincpack_pack::Job;
use boincpack_recipe::{Platform, Recipe};
use boincpack_tree::HostView;

/// One platform of a recipe, assembled and not yet transformed.
pub struct Subject<'a> {
    /// The recipe.
    pub recipe: &'a Recipe,
    /// The platform.
    pub platform: &'a Platform,
    /// Its trees.
    pub environment: &'a Environment,
    /// How its tasks start.
    pub job: &'a Job,
    /// Its trees as a host sees them.
    pub host: HostView<'a>,
}

impl<'a> Subject<'a> {
    /// Lists the trees under the names that a host gives them.
    pub fn new(
        recipe: &'a Recipe,
        platform: &'a Platform,
        environment: &'a Environment,
        job: &'a Job,
    ) -> Self {
        let host = HostView::new(&environment.trees, platform.os);
        Self { recipe, platform, environment, job, host }
    }

    /// The folders in a variable such as `PYTHONPATH`, for any task, as they are written.
    pub fn folders_in(&self, variable: &str) -> Vec<String> {
        let tables = self.job.tasks.iter().map(|task| &task.variables).chain([&self.job.variables]);
        let lists = tables.flatten().filter(|(name, _)| name.eq_ignore_ascii_case(variable));
        let folders = lists.flat_map(|(_, list)| list.split([':', ';']));
        folders.map(|folder| folder.trim_end_matches('/').to_owned()).collect()
    }
}
