//! Marking machine code, which packs store through a filter that makes it compress better.

use boincpack_tree::{Item, Node};

use crate::editing::Editor;

/// Below this, undoing the filter costs more than it saves.
const SMALLEST_FILTERED: u64 = 64 << 10;

pub fn apply(Editor { tree, root, analysis, .. }: &mut Editor) {
    for (path, binary) in analysis.binaries.iter().filter(|(path, _)| path.root == *root) {
        if let Some(Node { item: Item::File(file), .. }) = tree.nodes.get_mut(path.inside.as_str())
            && file.content.size() >= SMALLEST_FILTERED
        {
            let large =
                binary.code.iter().filter(|range| range.end - range.start >= SMALLEST_FILTERED);
            file.code = large.cloned().collect();
        }
    }
}
