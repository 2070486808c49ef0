//! What every request to a server shares: the user's netrc, and the pause that a server asks for.

use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow, ensure};
use boincpack_support::decoding::{decode_lossy, read_limited};
use netrc::Netrc;
use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use url::Url;

/// How often a request may fail with nothing gained.
pub const ATTEMPTS: u32 = 4;
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The name and password from the user's netrc, if the server at `url` may want them. As with uv,
/// a server gets them only once it has refused.
pub fn login_for(url: &Url, status: StatusCode) -> Result<Option<(String, String)>> {
    let refusals = [StatusCode::UNAUTHORIZED, StatusCode::FORBIDDEN, StatusCode::NOT_FOUND];
    let Some(path) = Netrc::get_file().filter(|_| refusals.contains(&status)) else {
        return Ok(None);
    };
    // Pointing NETRC at the null device is how one turns the file off.
    let bytes = if path.is_file() { read_limited(&path)? } else { Vec::new() };
    let Ok(mut netrc) = decode_lossy(&bytes).parse::<Netrc>() else {
        // The parser's own message may quote a password. A channel lacks some lists in any case.
        return match status {
            StatusCode::NOT_FOUND => Ok(None),
            _ => Err(anyhow!(
                "the server answered {status}, and {} cannot be read; write each entry as \
                 `machine HOST login NAME password WORD`",
                path.display()
            )),
        };
    };
    let own = netrc.hosts.remove(url.host_str().unwrap_or_default());
    // A missing file is no reason to hand the password for all servers to this one.
    let entry = own.or(netrc.hosts.remove("default").filter(|_| status != StatusCode::NOT_FOUND));
    Ok(entry.map(|entry| (entry.login, entry.password)))
}

/// Whether the same request may succeed later.
pub fn is_passing(status: StatusCode) -> bool {
    status.is_server_error()
        || [StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS].contains(&status)
}

/// The pause that an answer asks for, in seconds or until a date.
pub fn asked_pause(headers: &HeaderMap) -> Result<Option<Duration>> {
    let pause = headers.get(RETRY_AFTER).and_then(|value| {
        let text = value.to_str().ok()?.trim();
        text.parse().ok().map(Duration::from_secs).or_else(|| {
            let end = httpdate::parse_http_date(text).ok()?;
            Some(end.duration_since(SystemTime::now()).unwrap_or_default())
        })
    });
    ensure!(
        pause <= Some(LONGEST_PAUSE),
        "the server asks for a pause of {} s; try again after that",
        pause.unwrap_or_default().as_secs()
    );
    Ok(pause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pause_is_read_as_seconds_or_as_a_date() {
        let pause = |text: &str| {
            let headers = HeaderMap::from_iter([(RETRY_AFTER, text.parse().unwrap())]);
            asked_pause(&headers).map(|pause| pause.map(|pause| pause.as_secs())).ok()
        };
        assert_eq!(pause("7"), Some(Some(7)));
        assert_eq!(pause("Sun, 06 Nov 1994 08:49:37 GMT"), Some(Some(0)));
        assert_eq!(pause("soon"), Some(None));
        assert_eq!(pause("Fri, 31 Dec 9999 23:59:59 GMT"), None);
    }
}
