//! A recipe, and those of its platforms that a command is for.

use anyhow::Result;

use crate::{Platform, Platforms, Recipe};

/// What a command works on.
#[derive(Clone)]
pub struct Selection<'a> {
    /// The recipe.
    pub recipe: &'a Recipe,
    /// All the platforms that it lists, so that a plan class is the same whichever are wanted.
    pub listed: Vec<&'a Platform>,
    /// The platforms to work on now.
    pub wanted: Vec<&'a Platform>,
}

impl<'a> Selection<'a> {
    /// The platforms with these `names`, or all that the recipe lists if there are none.
    pub fn new(recipe: &'a Recipe, known: &'a Platforms, names: &[String]) -> Result<Self> {
        Ok(Self {
            recipe,
            listed: recipe.platforms(known, &[])?,
            wanted: recipe.platforms(known, names)?,
        })
    }
}
