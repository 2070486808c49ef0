//! A BOINC project on loopback: master page, scheduler, downloads and uploads.

mod ledger;
mod scheduler;

use std::io::{Seek, SeekFrom};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use boincpack_boinc::xml::Element;

use crate::http::{Request, Response, Server};
use crate::isolation::Isolation;
use crate::{Offer, TrialWorkunit};

pub use ledger::{Ledger, TaskReport};

/// A project that serves one client on loopback.
pub struct LoopbackProject {
    /// Its address, for a client.
    pub url: String,
    /// The port that it listens on.
    pub port: u16,
    ledger: Arc<Mutex<Ledger>>,
    _server: Server,
    _isolation: Option<Isolation>,
}

fn lock(ledger: &Mutex<Ledger>) -> MutexGuard<'_, Ledger> {
    ledger.lock().unwrap_or_else(PoisonError::into_inner)
}

impl LoopbackProject {
    /// Where it may, this cuts the calling thread off from every other network while it lives.
    pub fn start(public_key: String) -> Result<Self> {
        let isolation = Isolation::enter()?;
        let ledger = Arc::<Mutex<Ledger>>::default();
        let site = ProjectSite { public_key, ledger: ledger.clone() };
        let server = Server::start(move |url, request| site.answer(url, request))
            .context("cannot listen on loopback")?;
        Ok(Self {
            url: server.url(),
            port: server.port,
            ledger,
            _server: server,
            _isolation: isolation,
        })
    }

    /// What it has sent and received so far.
    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        lock(&self.ledger)
    }

    /// Has the next scheduler reply carry a task, and gives the task's name. Its outputs are
    /// uploaded under that name plus `_0`, `_1` and so on.
    pub fn queue(&self, offer: &Offer, workunit: &TrialWorkunit) -> Result<String> {
        let mut ledger = self.ledger();
        ledger.tasks_made += 1;
        let name = format!("task{}", ledger.tasks_made);
        let work = scheduler::work(&self.url, offer, workunit, &name)?;
        ledger.unsent += &work.xml;
        ledger.downloads.extend(work.downloads);
        Ok(name)
    }
}

struct ProjectSite {
    public_key: String,
    ledger: Arc<Mutex<Ledger>>,
}

impl ProjectSite {
    fn answer(&self, url: &str, Request { target, range_start, body, .. }: Request) -> Response {
        let Some(path) = target.strip_prefix(url).or(target.strip_prefix('/')) else {
            lock(&self.ledger).refused.push(target);
            return Response::new(403, "");
        };
        let found = match path {
            "" => Some(Response::new(
                200,
                format!("<html><!-- <scheduler>{url}scheduler</scheduler> --></html>\n"),
            )),
            "scheduler" => Some(Response::new(
                200,
                scheduler::reply(&body, &self.public_key, &mut lock(&self.ledger)),
            )),
            "upload" => Some(Response::new(200, self.receive_file(&body))),
            _ => path.strip_prefix("download/").and_then(|name| self.send_file(name, range_start)),
        };
        found.unwrap_or(Response::new(404, ""))
    }

    fn send_file(&self, name: &str, start: Option<u64>) -> Option<Response> {
        let mut ledger = lock(&self.ledger);
        let mut file = std::fs::File::open(ledger.downloads.get(name)?).ok()?;
        let size = file.metadata().ok()?.len();
        let len = size.saturating_sub(file.seek(SeekFrom::Start(start.unwrap_or(0))).ok()?);
        *ledger.downloaded.entry(name.to_owned()).or_default() += len;
        let range = start
            .map(|start| format!("Content-Range: bytes {start}-{}/{size}\r\n", size.max(1) - 1));
        let status = if range.is_some() { 206 } else { 200 };
        Some(Response { status, headers: range.unwrap_or_default(), len, body: Box::new(file) })
    }

    /// A request without data asks how much of a file we have, and we keep no parts.
    fn receive_file(&self, body: &[u8]) -> String {
        const DATA: &[u8] = b"<data>\n";
        if let Some(end) = body.windows(DATA.len()).position(|window| window == DATA) {
            let name = Element(&body[..end]).text("name").unwrap_or_default();
            lock(&self.ledger).uploads.insert(name, body[end + DATA.len()..].to_vec());
        }
        "<data_server_reply>\n<status>0</status>\n<file_size>0</file_size>\n</data_server_reply>\n"
            .to_owned()
    }
}
