//! The channels' package lists, each read once however many solves need it.

use std::cell::OnceCell;

use anyhow::{Context, Result};
use boincpack_cache::{Cache, download};
use rattler_conda_types::{Channel, MatchSpec, Subdir};
use rattler_repodata_gateway::{Gateway, RepoData};
use tokio::runtime::Runtime;

/// Holds hundreds of megabytes once used, so it is dropped before a tree is packed.
#[derive(Default)]
pub struct PackageLists(OnceCell<(Gateway, Runtime)>);

impl PackageLists {
    /// The records of `specs` and of all that they may depend on.
    pub fn records(
        &self,
        cache: &Cache,
        channels: &[Channel],
        subdir: Subdir,
        specs: &[MatchSpec],
    ) -> Result<Vec<RepoData>> {
        let (gateway, runtime) = match self.0.get() {
            Some(connected) => connected,
            None => connect(cache).map(|connected| self.0.get_or_init(|| connected))?,
        };
        let query = gateway.query(channels.to_vec(), [subdir, Subdir::NoArch], specs.to_vec());
        let found = runtime.block_on(async { query.recursive(true).await }).context(
            "cannot read the channels' package lists; check their names and the network",
        )?;
        Ok(found.into_iter().collect())
    }
}

fn connect(cache: &Cache) -> Result<(Gateway, Runtime)> {
    download::install_tls();
    let client = reqwest::Client::builder().read_timeout(download::STALL_TIMEOUT).build()?;
    let gateway =
        Gateway::builder().with_client(client).with_cache_dir(cache.root().join("repodata"));
    Ok((gateway.finish(), Runtime::new()?))
}
