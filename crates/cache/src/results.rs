//! Remembering what was learnt by reading many bytes, so that a later release need not read them.

use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::Result;
use boincpack_pack::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::seals::{read_sealed, write_sealed};
use crate::{Area, Cache};

const FILE: &str = "result.json";

/// The size and time of this program's file. Another build may come to other results.
static THIS_BUILD: LazyLock<Option<(u64, SystemTime)>> = LazyLock::new(|| {
    let program = std::env::current_exe().ok()?.metadata().ok()?;
    Some((program.len(), program.modified().ok()?))
});

impl Cache {
    /// What `work` gives, or gave in an earlier run. `inputs` must name the work and all that it
    /// depends on, with contents by their hashes. `work` must check those contents as it reads them.
    pub fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        inputs: &impl Serialize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.remembered_if(|_| true, inputs, work)
    }

    /// The same, but only a result that `is_lasting` is kept.
    pub fn remembered_if<T: Serialize + DeserializeOwned>(
        &self,
        is_lasting: impl Fn(&T) -> bool,
        inputs: &impl Serialize,
        work: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(build) = *THIS_BUILD else { return work() };
        let key = Digest::of_json(&(build, inputs));
        if let Some(entry) = self.find(Area::Results, key) {
            let text = read_sealed(&entry.join(FILE)).unwrap_or_default();
            match serde_json::from_slice(&text) {
                Ok(result) if is_lasting(&result) => return Ok(result),
                _ => self.evict(Area::Results, key)?,
            }
        }
        let result = work()?;
        if !is_lasting(&result) {
            return Ok(result);
        }
        let folder = self.scratch()?;
        write_sealed(&folder.path().join(FILE), &serde_json::to_vec(&result)?)?;
        // The result stands even if it cannot be kept, as when `bench` empties the area just now.
        let _ = self.put(Area::Results, key, folder);
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use anyhow::bail;

    use super::*;

    #[test]
    fn work_is_done_again_only_for_other_inputs_or_after_a_failure_or_damage() {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::open(root.path()).unwrap();
        let ask = |input: &str, answer: u32| cache.remembered(&input, || Ok(answer)).unwrap();
        cache.remembered::<u32>(&"a", || bail!("no")).unwrap_err();
        assert_eq!([ask("a", 1), ask("a", 2), ask("b", 3)], [1, 1, 3]);
        for entry in std::fs::read_dir(cache.root().join("results")).unwrap() {
            std::fs::write(entry.unwrap().path().join(FILE), "7").unwrap();
        }
        assert_eq!([ask("a", 4), ask("a", 5)], [4, 4]);
    }
}
