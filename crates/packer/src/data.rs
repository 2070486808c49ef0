//! Dividing sets of data into packs, at places that depend on their content alone.

use std::ops::Range;

use boincpack_pack::{Digest, Root, TAR_BLOCK, TreePath};
use boincpack_tree::{Item, Tree, TreeFile, Trees};

use crate::PackInput;

/// A change disturbs at most one such pack on each side of it, and a piece of up to 4 MiB.
const LARGEST_PACK: u64 = 20_000_000;
/// All sets together. It is fixed, so that apps with other environments share a set's packs.
const MOST_PACKS: usize = 240;

/// A small file, or a piece of a large one.
struct Unit<'a> {
    path: &'a TreePath,
    stored: Stored<'a>,
    /// Of the places between units, those before the highest ranks are cut first.
    rank: Digest,
    /// The bytes of all units before it.
    start: u64,
}

enum Stored<'a> {
    Whole(&'a Item),
    Piece(&'a TreeFile),
}

struct Set<'a> {
    root: Root,
    tree: &'a Tree,
    units: Vec<Unit<'a>>,
    size: u64,
    largest_pack: u64,
    packs: Vec<Range<usize>>,
}

/// While they would be more than a version has `room` for, the set with the most gets packs twice as large.
pub fn divide(trees: &Trees, room: usize) -> Vec<(Root, PackInput<'_>)> {
    let mut sets = Vec::from_iter(
        trees.iter().filter(|(root, _)| root.is_data()).map(|(root, tree)| Set::of(*root, tree)),
    );
    while sets.iter().map(|set| set.packs.len() + 1).sum::<usize>() > room.min(MOST_PACKS)
        && let Some(set) =
            sets.iter_mut().filter(|set| set.packs.len() > 1).max_by_key(|set| set.packs.len())
    {
        set.largest_pack *= 2;
        set.cut();
    }
    sets.iter().flat_map(|set| set.inputs().map(|input| (set.root, input))).collect()
}

impl<'a> Set<'a> {
    fn of(root: Root, tree: &'a Tree) -> Self {
        let (mut units, mut size) = (Vec::new(), 0);
        let mut add = |path, stored, rank, len| {
            units.push(Unit { path, stored, rank, start: size });
            size += len + TAR_BLOCK;
        };
        for (path, node) in &tree.nodes {
            match tree.pieces.get(path) {
                Some(pieces) => pieces.iter().for_each(|piece| {
                    add(path, Stored::Piece(piece), piece.content.sha256, piece.content.size())
                }),
                None => add(
                    path,
                    Stored::Whole(&node.item),
                    Digest::of(path.as_str().as_bytes()),
                    node.item.size(),
                ),
            }
        }
        let mut set =
            Self { root, tree, units, size, largest_pack: LARGEST_PACK, packs: Vec::new() };
        set.cut();
        set
    }

    /// Cuts each stretch that is too long at its highest rank. So whether a place is cut depends only
    /// on what lies within one pack's length of it.
    fn cut(&mut self) {
        let start = |place: usize| self.units.get(place).map_or(self.size, |unit| unit.start);
        let mut packs = Vec::new();
        let mut stretches = Vec::from_iter(Some(0..self.units.len()));
        while let Some(stretch) = stretches.pop() {
            let is_long = start(stretch.end) - start(stretch.start) > self.largest_pack;
            match stretch
                .clone()
                .skip(1)
                .filter(|_| is_long)
                .max_by_key(|place| self.units[*place].rank)
            {
                Some(place) => stretches.extend([place..stretch.end, stretch.start..place]),
                None => packs.push(stretch),
            }
        }
        self.packs = packs;
    }

    /// The large files are listed in a pack of their own, as any change to one changes its entry.
    fn inputs(&self) -> impl Iterator<Item = PackInput<'a>> {
        let of_units = self.packs.iter().map(|stretch| {
            let mut input = PackInput::default();
            for Unit { path, stored, .. } in &self.units[stretch.clone()] {
                match *stored {
                    Stored::Whole(item) => input.entries.push((path, item)),
                    Stored::Piece(piece) => input.loose.push((path, piece)),
                }
            }
            input
        });
        let entries =
            Vec::from_iter(self.tree.pieces.keys().map(|path| (path, &self.tree.nodes[path].item)));
        of_units.chain((!entries.is_empty()).then_some(PackInput { entries, loose: Vec::new() }))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::sync::Arc;

    use boincpack_tree::{Content, Node, Origin};

    use super::*;

    const PIECE: u64 = 1_000_000;

    /// The packs of one file with these pieces, which are never read.
    fn packs(pieces: impl Iterator<Item = u64>, room: usize) -> BTreeSet<Vec<Digest>> {
        let piece = |number| {
            TreeFile::plain(
                Content::new(Origin::Memory([].into()), PIECE, Digest::of_json(&number)),
                false,
            )
        };
        let path = TreePath::new("weights").unwrap();
        let owner = Arc::new(boincpack_model::Owner::new(boincpack_model::Source::Data, "", ""));
        let nodes = [(path.clone(), Node { owner, item: Item::Folder })].into();
        let tree =
            Tree { nodes, pieces: [(path, pieces.map(piece).collect())].into(), ..Tree::default() };
        let trees = Trees::from([(Root::data("a").unwrap(), tree)]);
        divide(&trees, room)
            .iter()
            .map(|(_, input)| input.loose.iter().map(|(_, piece)| piece.content.sha256).collect())
            .collect()
    }

    #[test]
    fn an_insertion_anywhere_costs_at_most_two_packs_more_and_a_larger_set_gets_larger_packs() {
        let before = packs(0..2000, 300);
        assert!((150..=MOST_PACKS).contains(&before.len()), "{}", before.len());
        for at in (0..=2000).step_by(40) {
            let after = packs((0..at).chain(5000 + at..5020 + at).chain(at..2000), 300);
            let new: usize = after.difference(&before).map(Vec::len).sum();
            assert!((new as u64 - 20) * PIECE <= 2 * LARGEST_PACK, "{new} at {at}");
        }
        assert!(packs(0..20_000, 300).len() <= MOST_PACKS && packs(0..2000, 30).len() <= 30);
    }
}
