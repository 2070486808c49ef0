//! Keeping secrets out of messages. Each is found by its value, wherever a message has put it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A shorter value is hidden only as a whole word, or it would take bites out of other words.
const SHORTEST_WITHIN_WORDS: usize = 8;
const STARS: &str = "***";

/// Each value as [`plain`] gives it, and what messages show in its place.
fn hidden() -> MutexGuard<'static, BTreeMap<Vec<u8>, String>> {
    static HIDDEN: Mutex<BTreeMap<Vec<u8>, String>> = Mutex::new(BTreeMap::new());
    HIDDEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// From now on, [`masked`] shows `${name}` in the place of this value.
pub fn hide_variable(name: &str, value: &str) {
    hidden().insert(plain(value.trim().trim_end_matches('/')).0, format!("${{{name}}}"));
    hide_parts(value);
}

/// Hides those parts of an address that may give access, as programs take addresses apart.
pub fn hide_parts(value: &str) {
    let parts = value.split(['/', ':', '@', '\\', '?', '#', '&', '=', ',', ' ', '\n']);
    // A server's name has dots, and a folder's is a short word.
    let is_like_token = |part: &&str| {
        let has_digit = part.contains(|c: char| c.is_ascii_digit());
        part.len() >= 24 || part.len() >= SHORTEST_WITHIN_WORDS && has_digit && !part.contains('.')
    };
    let address = if value.contains("://") { value.to_owned() } else { format!("://{value}") };
    for secret in parts.filter(is_like_token).chain(credentials_in(&address)) {
        hidden().entry(plain(secret).0).or_insert_with(|| STARS.to_owned());
    }
}

/// The password, conda token and keys that each URL in a text spells out.
pub fn credentials_in(text: &str) -> Vec<&str> {
    let mut found = Vec::new();
    for (before, rest) in text.split("://").zip(text.split("://").skip(1)) {
        let url = rest.split([' ', '\n', '"', '`', ')']).next().unwrap_or_default();
        let (path, query) = url.split_once('?').unwrap_or((url, ""));
        let server = path.split('/').next().unwrap_or_default();
        match server.rsplit_once('@').map(|(user, _)| (user, user.split_once(':'))) {
            Some((user, Some((_, "" | "x-oauth-basic")))) => found.extend(user.split(':').next()),
            Some((_, Some((_, password)))) => found.push(password),
            // Over SSH a name alone is no secret, and elsewhere it may be a token.
            Some((user, None)) if !before.ends_with("ssh") => found.push(user),
            _ => {}
        }
        found.extend(path.split('/').skip_while(|part| *part != "t").nth(1));
        for (key, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            let words = ["token", "key", "sig", "auth", "pass", "secret", "credential"];
            if words.iter().any(|word| key.to_lowercase().contains(word)) {
                found.push(value);
            }
        }
    }
    found.retain(|part| !part.is_empty() && !part.contains("${"));
    found
}

/// A message without the hidden values, and without the credentials that it spells out itself.
pub fn masked(message: &str) -> String {
    let mut secrets = hidden().clone();
    for secret in credentials_in(message) {
        secrets.entry(plain(secret).0).or_insert_with(|| STARS.to_owned());
    }
    secrets.remove(&Vec::new());
    let (text, offsets) = plain(message);
    let is_in_word = |at: usize| text.get(at).is_some_and(u8::is_ascii_alphanumeric);
    let mut lengths = Vec::from_iter(secrets.keys().map(Vec::len));
    lengths.sort_unstable();
    lengths.dedup();
    let longest_at = |start: usize| {
        lengths.iter().rev().find_map(|&len| {
            let is_word = !is_in_word(start.wrapping_sub(1)) && !is_in_word(start + len);
            let shown = secrets.get(text.get(start..start + len)?)?;
            (is_word || len >= SHORTEST_WITHIN_WORDS).then_some((len, shown))
        })
    };
    let mut shown = Vec::new();
    let mut at = 0;
    while at < text.len() {
        let (len, bytes) = match longest_at(at) {
            Some((len, stand_in)) => (len, stand_in.as_bytes()),
            None => (1, &message.as_bytes()[offsets[at]..offsets[at + 1]]),
        };
        shown.extend(bytes);
        at += len;
    }
    String::from_utf8_lossy(&shown).into_owned()
}

/// A text without what URLs do to it: `%` escapes, and changes of case. With it comes the place of
/// each byte in the text, and of the end.
fn plain(text: &str) -> (Vec<u8>, Vec<usize>) {
    let mut bytes = Vec::new();
    let mut offsets = Vec::new();
    let mut at = 0;
    while let Some(&byte) = text.as_bytes().get(at) {
        let digits = text.get(at + 1..at + 3).filter(|_| byte == b'%');
        let escaped = digits.and_then(|digits| u8::from_str_radix(digits, 16).ok());
        bytes.push(escaped.unwrap_or(byte).to_ascii_lowercase());
        offsets.push(at);
        at += if escaped.is_some() { 3 } else { 1 };
    }
    offsets.push(at);
    (bytes, offsets)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_hidden_however_an_address_has_changed_it() {
        hide_variable("TOKEN", "Made Up/é+1");
        hide_variable("LAB", "https://me:sesame@own.example/k3y4lab99/simple/");
        hide_variable("SHORT", "ab");
        for (message, shown) in [
            ("at http://x/made%20up%2F%C3%A9+1/y", "at http://x/${TOKEN}/y"),
            ("https://me:sesame@own.example/k3y4lab99/simple/a", "${LAB}/a"),
            ("https://own.example/k3y4lab99/a.whl, sesame", "https://own.example/***/a.whl, ***"),
            ("about /ab/ in the lab", "about /${SHORT}/ in the lab"),
            (
                "(https://me:p@ss@host/t/tk-1/c?key=x1&v=2)",
                "(https://me:***@host/t/***/c?key=***&v=2)",
            ),
        ] {
            assert_eq!(masked(message), shown);
        }
    }

    #[test]
    fn only_what_is_spelt_out_is_a_credential() {
        for (address, expected) in [
            ("https://a:b@x.example/c@${REV}", &["b"][..]),
            ("https://token@x.example", &["token"]),
            ("https://x.example/t/a/b", &["a"]),
            ("https://x.example/a?private_token=b", &["b"]),
            ("https://a:${B}@x.example", &[]),
            ("git+ssh://alice@x.example/a", &[]),
            ("https://x.example/a.zip?sha=v1", &[]),
            ("https://x.example/t/${A}/b", &[]),
        ] {
            assert_eq!(credentials_in(address), expected, "{address}");
        }
    }
}
