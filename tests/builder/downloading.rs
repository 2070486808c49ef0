//! Servers that want a login, ask for a pause, or break off.

use std::sync::{Arc, Mutex};

use boincpack_trial::http::{Request, Response, Server};

use super::faults::with_data;
use crate::support::{Sandbox, assert_has};

const PACKAGE: &str = "/channel/noarch/data-1-0.conda";

/// A recipe whose channel is on a server. `answer` is given each request, and the file that it is for.
fn served(
    answer: impl Fn(&Request, Vec<u8>) -> Response + Send + Sync + 'static,
) -> (Sandbox, Server) {
    let sandbox = with_data();
    let folder = sandbox.path("r");
    let server =
        Server::start(move |_, request| match std::fs::read(folder.join(&request.target[1..])) {
            Ok(file) => answer(&request, file),
            Err(_) => Response::new(404, ""),
        });
    let server = server.unwrap();
    sandbox.edit("r/recipe.toml", "./channel", &format!("{}channel", server.url()));
    (sandbox, server)
}

#[test]
fn lists_and_packages_take_their_login_from_netrc() {
    let (mut sandbox, _server) = served(|request, file| match request.authorization.as_deref() {
        Some("Basic bWU6aHVudGVyMg==") => Response::new(200, file),
        _ => Response::new(401, ""),
    });
    sandbox.variables.push(("NETRC", sandbox.path("netrc").display().to_string()));
    sandbox.write("netrc", "machine other.example login me password hunter2\n");
    sandbox.fails("release r --quick", &["401"]);
    sandbox.write("netrc", "\u{feff}machine 127.0.0.1\r\n  login me\r\n  password hunter2\r\n");
    sandbox.ok("release r --quick");
}

#[test]
fn a_pause_that_a_server_asks_for_is_kept_unless_it_is_long() {
    let pauses = Arc::new(Mutex::new(vec!["2", "86400"]));
    let (sandbox, _server) = served(move |request, file| {
        match (request.target == PACKAGE).then(|| pauses.lock().unwrap().pop()).flatten() {
            Some(pause) => {
                Response { headers: format!("Retry-After: {pause}\r\n"), ..Response::new(429, "") }
            }
            None => Response::new(200, file),
        }
    });
    sandbox.fails("release r --quick", &["asks for a pause of 86400 s"]);
    let (status, _, errors) = sandbox.run("release r --quick");
    assert_eq!(status, 0, "{errors}");
    assert_has(&errors, &["waiting 2 s"]);
}

#[test]
fn a_channels_list_is_asked_for_again_after_its_pause() {
    let pauses = Arc::new(Mutex::new(vec!["0", "86400"]));
    let (sandbox, _server) = served(move |request, file| {
        let is_list = request.target.ends_with("noarch/repodata.json");
        match is_list.then(|| pauses.lock().unwrap().pop()).flatten() {
            Some(pause) => {
                Response { headers: format!("Retry-After: {pause}\r\n"), ..Response::new(429, "") }
            }
            None => Response::new(200, file),
        }
    });
    sandbox.fails("lock r", &["asks for a pause of 86400 s"]);
    sandbox.ok("lock r");
}

#[test]
fn a_download_goes_on_where_it_broke_off_even_in_a_later_run() {
    const PIECE: usize = 250_000;
    let starts = Arc::new(Mutex::new(Vec::new()));
    let noted = starts.clone();
    let (sandbox, _server) = served(move |request, file| {
        if request.target != PACKAGE {
            return Response::new(200, file);
        }
        let start = request.range_start.unwrap_or(0) as usize;
        let mut starts = noted.lock().unwrap();
        starts.push(start);
        if starts.len() == 6 {
            return Response::new(410, "");
        }
        Response {
            headers: format!("Content-Range: bytes {start}-{}/{}\r\n", file.len() - 1, file.len()),
            len: (file.len() - start) as u64,
            ..Response::new(
                if start > 0 { 206 } else { 200 },
                &file[start..file.len().min(start + PIECE)],
            )
        }
    });
    let channel = sandbox.path("r/channel");
    let unpackable =
        Vec::from_iter((0..50_000u32).flat_map(|n| boincpack_pack::Digest::of_json(&n).0));
    crate::support::channel::Package::new("noarch", "data", "1")
        .file("data", unpackable)
        .publish(&channel);
    sandbox.fails("release r --quick", &["410"]);
    sandbox.ok("release r --quick");
    assert_eq!(*starts.lock().unwrap(), [0, 1, 2, 3, 4, 5, 5, 6].map(|pieces| pieces * PIECE));
}
