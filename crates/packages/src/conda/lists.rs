//! The channels' package lists, each read once however many solves need it.

use std::cell::OnceCell;

use anyhow::{Context, Result};
use boincpack_cache::servers::{ATTEMPTS, asked_pause, is_passing, login_for};
use boincpack_cache::{Cache, download};
use boincpack_support::decoding::{ensure_plain_file, is_taken};
use rattler_conda_types::{Channel, MatchSpec, Subdir};
use rattler_repodata_gateway::{Gateway, RepoData};
use reqwest::header::AUTHORIZATION;
use reqwest::{Request, RequestBuilder, Response};
use reqwest_middleware::{ClientBuilder, Middleware, Next};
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
        // The gateway would wait for ever on a pipe in a list's place.
        for folder in channels.iter().filter_map(|channel| {
            channel
                .base_url
                .url()
                .to_file_path()
                .ok()
                .filter(|_| channel.base_url.url().scheme() == "file")
        }) {
            let lists =
                [subdir, Subdir::NoArch].map(|one| folder.join(one.as_str()).join("repodata.json"));
            lists
                .iter()
                .filter(|list| is_taken(list))
                .try_for_each(|list| ensure_plain_file(list))?;
        }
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
    let client = ClientBuilder::new(client.clone()).with(LikeDownloads(client)).build();
    let gateway =
        Gateway::builder().with_client(client).with_cache_dir(cache.root().join("repodata"));
    Ok((gateway.finish(), Runtime::new()?))
}

/// Gives the gateway's requests what downloads have: the user's netrc, and heed for `Retry-After`.
struct LikeDownloads(reqwest::Client);

#[async_trait::async_trait]
impl Middleware for LikeDownloads {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<Response> {
        for _ in 0..ATTEMPTS {
            let Some(copy) = request.try_clone() else { break };
            let response = next.clone().run(copy, extensions).await?;
            let url = response.url();
            let status = response.status();
            if is_passing(status)
                && let Some(pause) = asked_pause(response.headers())?
            {
                tokio::time::sleep(pause).await;
            } else if !request.headers().contains_key(AUTHORIZATION)
                && let Some((name, password)) = login_for(url, status)?
            {
                // A redirect may have led to another server, and the password is that one's.
                *request.url_mut() = url.clone();
                let again = RequestBuilder::from_parts(self.0.clone(), request);
                request = again.basic_auth(name, Some(password)).build()?;
            } else {
                return Ok(response);
            }
        }
        next.run(request, extensions).await
    }
}
