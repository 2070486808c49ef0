//! Putting stubs in the place of the libraries that must load and are never called.

use boincpack_analysis::Stubbed;
use boincpack_tree::{Content, Item, Node, TreeFile};

use crate::editing::Editor;

/// A pattern that matches nothing is counted too, as it may be misspelt.
pub fn apply(Editor { tree, root, analysis, excluded, .. }: &mut Editor) {
    for Stubbed { pattern, stubs } in &analysis.stubbed {
        let tally = excluded.entry(format!("stubs for {pattern}")).or_default();
        for (path, stub) in stubs.iter().filter(|(path, _)| path.root == *root) {
            if let Some(Node { item: Item::File(file), .. }) =
                tree.nodes.get_mut(path.inside.as_str())
            {
                tally.files += 1;
                tally.bytes += file.content.size().saturating_sub(stub.len() as u64);
                *file = TreeFile::plain(Content::of_bytes(stub), file.executable);
            }
        }
    }
}
