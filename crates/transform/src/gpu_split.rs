//! Leaving each group of cards only its own GPU code.

use anyhow::{Context, Result, bail};
use boincpack_analysis::GpuLibrary;
use boincpack_binaries::fatbin::Container;
use boincpack_binaries::layout::LayoutPiece;
use boincpack_binaries::split;
use boincpack_cache::Cache;
use boincpack_target::CardRange;
use boincpack_tree::{Content, Item, Node, SplitFile, TreeFile};
use rayon::prelude::*;

use crate::editing::Editor;
use crate::parts::{around_holes, divide};

pub fn apply(editor: &mut Editor, groups: &[CardRange]) -> Result<()> {
    let Editor { cache, ref mut tree, root, analysis, .. } = *editor;
    let split_library = |library: &GpuLibrary| {
        let (path, Node { item, .. }) = tree.nodes.get_key_value(library.path.inside.as_str())?;
        let Item::File(file) = item else { return None };
        let split = split_file(cache, file, &library.containers, groups);
        Some(
            split
                .map(|split| (path.clone(), split))
                .with_context(|| format!("cannot split {path}")),
        )
    };
    let gains = |library: &GpuLibrary| {
        groups.iter().any(|cards| split::unneeded(*cards, &library.containers) > 0)
    };
    let libraries = analysis
        .gpu_libraries
        .par_iter()
        .with_max_len(1)
        .filter(|library| library.path.root == root && gains(library));
    tree.split_files = libraries.filter_map(split_library).collect::<Result<_>>()?;
    Ok(())
}

fn split_file(
    cache: &Cache,
    file: &TreeFile,
    containers: &[Container],
    groups: &[CardRange],
) -> Result<SplitFile> {
    let layout_for = |cards: &CardRange| {
        Ok(around_holes(file, split::layout(*cards, &mut file.content.open()?, containers)?))
    };
    let layouts: Result<Vec<Vec<LayoutPiece>>> = groups.iter().map(layout_for).collect();
    if layouts.is_err() {
        // Damage in the cache is no fault of the library's, and is mended.
        file.content.check()?;
    }
    divide(cache, file, layouts?, ("split", groups), |group, installed: &Content| {
        let mut before = file.content.open()?;
        let mut after = installed.open()?;
        // This is no finding, so that no waiver can let it pass.
        match split::difference(groups[group], &mut before, containers, &mut after)? {
            Some(difference) => {
                bail!("once it is split, {difference}; set [pack] split_gpu_code = false")
            }
            None => Ok(()),
        }
    })
}

#[cfg(test)]
mod tests {
    use boincpack_binaries::fatbin;
    use boincpack_binaries::sample::{fat_binary, library_of};

    use super::*;

    #[test]
    fn a_split_that_gives_a_card_other_code_is_an_error_and_no_finding() {
        let bytes = library_of(&fat_binary(&["sm_35", "sm_75"], 5000));
        let file = TreeFile::plain(Content::of_bytes(&bytes), false);
        let turing = [CardRange::of_architectures(75, Some(75))];
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path()).unwrap();
        let split = |containers: &[Container]| split_file(&cache, &file, containers, &turing);
        let mut containers = fatbin::read(std::io::Cursor::new(&bytes)).unwrap();
        let fresh = split(&containers).unwrap();
        let remembered = split(&containers).unwrap();
        assert!(fresh.parts == remembered.parts && fresh.installed == remembered.installed);
        // As if the two entries had been misread.
        containers[0].entries[0].architecture = 75;
        containers[0].entries[1].architecture = 35;
        assert!(split(&containers).err().unwrap().to_string().contains("once it is split"));
    }
}
