//! Help with a name that is not known.

/// A sentence that names the nearest of `known`, then all of them.
pub fn suggest<'a>(unknown: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    let likeness = |name: &str| strsim::jaro_winkler(&unknown.to_lowercase(), name);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) => format!("Did you mean `{nearest}`? Known: {}", known.join(", ")),
        None => "None is known here".to_owned(),
    }
}
