//! The builder's variables that hold addresses and tokens. Whatever is read here is hidden in messages.

use anyhow::{Context, Result};
use boincpack_support::process::text_variable;
use boincpack_support::secrets::{hide_parts, hide_variable};

/// Fills in each `${NAME}`, so that servers and tokens can stay out of recipes.
pub fn expand_variables(text: &str) -> Result<String> {
    let mut expanded = String::new();
    let mut rest = text;
    while let Some((before, from_name)) = rest.split_once("${") {
        let (name, after) = from_name.split_once('}').context("a `${` in the recipe has no `}`")?;
        let value = text_variable(name)
            .with_context(|| format!("the recipe needs the variable {name}; set it"))?;
        hide_variable(name, &value);
        // A token that was saved from a file often ends with its line.
        expanded.extend([before, value.trim_end_matches(['\r', '\n'])]);
        rest = after;
    }
    Ok(expanded + rest)
}

/// A variable of conda's, pip's or uv's that names a mirror.
pub fn address_variable(name: &str) -> Option<String> {
    text_variable(name).inspect(|address| hide_parts(address))
}
