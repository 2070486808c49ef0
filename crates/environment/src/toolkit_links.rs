//! Letting programs find the libraries of NVIDIA's wheels as they would an installed toolkit's.
//!
//! Each wheel keeps its libraries in a folder of its own, under versioned names alone. Packages
//! that expect a toolkit open `libcublas.so` and the like, which conda's Python looks for in `lib`.

use boincpack_model::normalise_name;
use boincpack_pack::TreePath;
use boincpack_packages::Python;
use boincpack_recipe::Env;
use boincpack_tree::{Item, Node, Tree, tree_path};

/// Whether the recipe itself asks for the toolkit's wheels. A package that brings them knows where they are.
pub fn are_wanted(env: &Env) -> bool {
    let name = |text: &str| {
        normalise_name(
            text.split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c))
                .next()
                .unwrap_or_default(),
        )
    };
    env.pypi.iter().any(|requirement| name(&requirement.0) == "cuda-toolkit")
}

/// Links each library from `lib`, with and without its version, where that name is free.
pub fn add(tree: &mut Tree, python: &Python) -> anyhow::Result<()> {
    let mut links: Vec<(TreePath, Node)> = Vec::new();
    for (path, node) in tree.within(&format!("{}/nvidia", python.site_packages())) {
        let is_library = matches!(node.item, Item::File(_))
            && path.parent().is_some_and(|folder| folder.ends_with("/lib"));
        let Some((stem, _)) = path.file_name().split_once(".so.").filter(|_| is_library) else {
            continue;
        };
        for name in [path.file_name(), &format!("{stem}.so")] {
            let link = tree_path(format!("lib/{name}"))?;
            let item = Item::Symlink(link.link_to(path.as_str()));
            links.push((link, Node { owner: node.owner.clone(), item }));
        }
    }
    for (link, node) in links {
        tree.nodes.entry(link).or_insert(node);
    }
    Ok(())
}
