//! Knowing a private key by its format. Code that only names such a format holds no key.

use std::sync::LazyLock;

use memchr::memmem;
use regex::bytes::{Regex, RegexBuilder};

/// Every key that is text holds one of these.
pub const MARKS: [&str; 6] =
    ["PRIVATE KEY", "Private-Lines", "AGE-SECRET-KEY-1", "\"kty\"", "private-key", "PrivateKey"];

/// Keys that are text, anywhere in a file.
const AS_TEXT: [&str; 7] = [
    // PEM, OpenSSH, OpenPGP and ssh.com: a first line, perhaps some headers, and a line of Base64.
    r"BEGIN [A-Z0-9 ]*PRIVATE KEY( BLOCK)? ?-{4,5}[^\x00]{0,200}?[^A-Za-z0-9+/\x00][A-Za-z0-9+/]{40}",
    // The same with shorter lines. Manuals put rows of X in the place of those.
    r"PRIVATE KEY-----(\s|\\[rn])+[A-WYZa-wyz]([A-Za-z0-9+/=]{3,}(\s|\\[rn])+)+-----END",
    // PuTTY.
    r"Private-Lines: [0-9]+(\s|\\[rn])+[A-Za-z0-9+/]{20}",
    // age.
    r"AGE-SECRET-KEY-1[0-9A-Z]{58}",
    // A JSON Web Key, whose `d` is its private part.
    r#""kty"[^{}]*"d"\s*:\s*"[\w-]{40}|"d"\s*:\s*"[\w-]{40}[^{}]*"kty""#,
    // GnuPG's agent.
    r"\(([0-9]+:)?(protected-)?private-key\s*\(([0-9]+:)?(rsa|dsa|ecc|elg)",
    // WireGuard.
    r"PrivateKey\s*=\s*[A-Za-z0-9+/]{43}=",
];

/// Keys that are binary, by how their file starts. In DER, `SEQUENCE` is a tag and a length.
const AS_BINARY: [&str; 7] = [
    // PKCS #1 and DSA: version 0, then a long number.
    r"SEQUENCE\x02\x01\x00\x02[\x41\x81\x82]",
    // PKCS #8: a version, then an algorithm.
    r"SEQUENCE\x02\x01[\x00\x01]SEQUENCE\x06[\x03-\x09][\x2a\x2b\x60]",
    // SEC 1: version 1, then the secret number.
    r"SEQUENCE\x02\x01\x01\x04[\x18-\x42]",
    // Encrypted PKCS #8: a scheme of PKCS #5 or #12.
    r"SEQUENCESEQUENCE\x06[\x09\x0a]\x2a\x86\x48\x86\xf7\x0d\x01[\x05\x0c]",
    // PKCS #12 with a bag of keys, and not only certificates.
    r"SEQUENCE\x02\x01\x03.*\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01[\x01\x02]",
    // Java's key stores, with an entry that its key protector guards.
    r"(\xfe\xed\xfe\xed|\xce\xce\xce\xce).*\x2b\x06\x01\x04\x01\x2a\x02[\x11\x13]\x01",
    // OpenPGP: a secret key packet of version 4, with a usual length or a curve.
    r"(\x94.|\x95..|\xc5..?)\x04....([\x01\x11][\x04\x08\x0c\x10]\x00|[\x13\x16][\x05-\x0a][\x2a\x2b])",
];

static TEXT_KEY: LazyLock<Regex> = LazyLock::new(|| over_bytes(&AS_TEXT.join("|")));
static BINARY_KEY: LazyLock<Regex> = LazyLock::new(|| {
    let starts = AS_BINARY.join("|").replace("SEQUENCE", r"\x30([\x00-\x80]|\x81.|\x82..)");
    over_bytes(&format!("^({starts})"))
});

fn over_bytes(pattern: &str) -> Regex {
    let regex = RegexBuilder::new(pattern).unicode(false).dot_matches_new_line(true).build();
    regex.expect("our own pattern is sound")
}

/// Whether `bytes` hold a private key as text, or start with one that is binary.
pub fn is_in(bytes: &[u8]) -> bool {
    // Looking for the marks first spares nearly every file the slower search.
    let has_mark = MARKS.iter().any(|mark| memmem::find(bytes, mark.as_bytes()).is_some());
    has_mark && TEXT_KEY.is_match(bytes) || BINARY_KEY.is_match(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_has_a_body_and_a_mention_has_none() {
        let line = "Ab1+".repeat(16);
        for key in [
            format!("-----BEGIN PGP PRIVATE KEY BLOCK-----\nComment: me\n\n{line}\n"),
            format!("---- BEGIN SSH2 ENCRYPTED PRIVATE KEY ----\r\n{line}"),
            format!(r#"{{"private_key": "-----BEGIN PRIVATE KEY-----\n{line}\n"}}"#),
            format!("PuTTY-User-Key-File-3: ssh-rsa\nPrivate-Lines: 1\n{line}"),
            format!("AGE-SECRET-KEY-1{}", "Q".repeat(58)),
            format!(r#"{{"d": "{}", "kty": "EC"}}"#, "a".repeat(43)),
            "Key: (private-key (rsa (n #00".to_owned(),
        ] {
            assert!(is_in(key.as_bytes()), "{key}");
        }
        for mention in [
            "START = b'-----BEGIN OPENSSH PRIVATE KEY-----'\nEND = b'-----END OPENSSH PRIVATE KEY-----'"
                .to_owned(),
            "-----BEGIN RSA PRIVATE KEY-----\n...\n-----END RSA PRIVATE KEY-----".to_owned(),
            format!("-----BEGIN PRIVATE KEY-----\0{line}"),
            "-----BEGIN PRIVATE KEY-----\nXXXX\nXXXX\n-----END PRIVATE KEY-----".to_owned(),
            format!("-----BEGIN PUBLIC KEY-----\n{line}"),
            format!(r#"{{"kty": "RSA", "n": "{line}"}}"#),
        ] {
            assert!(!is_in(mention.as_bytes()), "{mention}");
        }
    }
}
