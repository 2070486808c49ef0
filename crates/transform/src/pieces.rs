//! Cutting the large files of a set of data at places that depend on their content, so that an
//! insertion leaves the pieces after it as they were.

use std::collections::HashSet;

use anyhow::Result;
use boincpack_cache::Cache;
use boincpack_pack::{Digest, Extent, Hasher};
use boincpack_tree::{Content, Item, Tree, TreeFile};
use fastcdc::v2020::StreamCDC;
use rayon::prelude::*;

/// Hosts download a set anew if these change. Smaller pieces would make short planes of weights.
const SMALLEST: usize = 256 << 10;
const USUAL: usize = 1 << 20;
const LARGEST: usize = 4 << 20;

pub fn apply(cache: &Cache, tree: &mut Tree) -> Result<()> {
    let large = tree.nodes.iter_mut().filter_map(|(path, node)| match &mut node.item {
        Item::File(file) if file.content.size() > USUAL as u64 => Some((path, file)),
        _ => None,
    });
    let large = Vec::from_iter(large);
    let cuts = large
        .par_iter()
        .map(|(_, file)| cache.remembered(&("pieces", &file.content), || cut(&file.content)));
    let cuts: Vec<_> = cuts.collect::<Result<_>>()?;
    let mut stored = HashSet::new();
    for ((path, file), cuts) in large.into_iter().zip(cuts) {
        let (mut offset, mut pieces) = (0, Vec::new());
        for &(id, len) in &cuts {
            if stored.insert(id) {
                pieces.push(TreeFile::plain(file.content.part(offset, len, id)?, false));
            }
            offset += len;
        }
        file.extents =
            Some(cuts.into_iter().map(|(id, len)| Extent::Blob { id, offset: 0, len }).collect());
        tree.pieces.insert(path.clone(), pieces);
    }
    Ok(())
}

/// The hash and length of each piece.
fn cut(content: &Content) -> Result<Vec<(Digest, u64)>> {
    let mut whole = Hasher::default();
    let mut pieces = Vec::new();
    for piece in StreamCDC::new(content.open()?, SMALLEST, USUAL, LARGEST) {
        let bytes = piece?.data;
        whole.update(&bytes);
        pieces.push((Digest::of(&bytes), bytes.len() as u64));
    }
    content.compare(whole.finish())?;
    Ok(pieces)
}
