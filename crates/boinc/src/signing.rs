//! BOINC's code-signing keys and signatures: 1024-bit RSA over a file's MD5 in hex.

use std::io::{self, Read};

use md5::{Digest, Md5};
use rsa::traits::{PrivateKeyParts, PublicKeyParts};
use rsa::{BoxedUint, Pkcs1v15Sign};

const BITS: usize = 1024;
const FULL: usize = BITS / 8;
const HALF: usize = FULL / 2;
const PUBLIC_LEN: usize = 2 * FULL;
const PRIVATE_LEN: usize = 3 * FULL + 5 * HALF;

/// No variant repeats any part of a key.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    /// The text is not in BOINC's format.
    #[error("it is not a BOINC key: that is a line `1024`, lines of hex digits, and a line `.`")]
    NotAKey,
    /// A private key was wanted.
    #[error("it is the public half of a key; signing needs the private half")]
    PublicGiven,
    /// A public key was wanted.
    #[error("it is a private key; give the public half, and keep this one secret")]
    PrivateGiven,
    /// The numbers do not belong together.
    #[error("its numbers do not make an RSA key, so the file is damaged")]
    Damaged,
    /// The RSA library's own error.
    #[error("RSA failed: {0}")]
    Rsa(String),
}

/// The half of a key that signs.
pub struct PrivateKey(rsa::PrivateKey);

/// The half of a key that checks signatures.
#[derive(Clone, Debug, PartialEq)]
pub struct PublicKey(rsa::PublicKey);

/// A file's MD5 as lower-case hex, which is what BOINC signs.
#[derive(Clone)]
pub struct Md5Hex(pub String);

impl Md5Hex {
    /// Hashes all that `reader` has.
    pub fn of_reader(mut reader: impl Read) -> io::Result<Self> {
        let mut md5 = Md5::new();
        let mut buffer = vec![0; 1 << 20];
        loop {
            match reader.read(&mut buffer)? {
                0 => return Ok(Self(hex::encode(md5.finalize()))),
                count => md5.update(&buffer[..count]),
            }
        }
    }
}

impl PrivateKey {
    /// Makes a new key.
    pub fn generate() -> Result<Self, KeyError> {
        let key = rsa::PrivateKey::new(&mut getrandom::SysRng, BITS);
        key.map(Self).map_err(|error| KeyError::Rsa(error.to_string()))
    }

    /// Reads a key file's text.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let bytes = key_bytes(text)?;
        match bytes.len() {
            PRIVATE_LEN => {}
            PUBLIC_LEN => return Err(KeyError::PublicGiven),
            _ => return Err(KeyError::NotAKey),
        }
        Self::of_numbers(&bytes)
    }

    fn of_numbers(bytes: &[u8]) -> Result<Self, KeyError> {
        let field =
            |start: usize, len: usize| BoxedUint::from_be_slice_vartime(&bytes[start..][..len]);
        let primes = vec![field(3 * FULL, HALF), field(3 * FULL + HALF, HALF)];
        let n = field(0, FULL);
        let e = field(FULL, FULL);
        let d = field(2 * FULL, FULL);
        let key = rsa::PrivateKey::from_components(n, e, d, primes);
        key.map(Self).map_err(|_| KeyError::Damaged)
    }

    /// Whether these hex digits, in lower case, hold the numbers of a private key as BOINC writes
    /// them. The run of zeros that pads the public exponent shows where to look.
    pub fn is_among(digits: &[u8]) -> bool {
        const PADDING: [u8; 2 * FULL - 16] = [b'0'; 2 * FULL - 16];
        /// The modulus, both exponents and both primes.
        const TELLING: usize = 3 * FULL + 2 * HALF;
        let is_key_around = |exponent: usize| {
            let start = exponent.checked_sub(2 * FULL).filter(|_| digits[exponent - 1] != b'0');
            let numbers =
                start.and_then(|start| hex::decode(digits.get(start..start + 2 * TELLING)?).ok());
            numbers.is_some_and(|numbers| Self::of_numbers(&numbers).is_ok())
        };
        memchr::memmem::find_iter(digits, &PADDING).any(is_key_around)
    }

    /// A number that no one without the key knows, as any format of key holds it.
    pub fn secret_bytes(&self) -> Vec<u8> {
        padded(self.0.primes()[0].as_ref(), HALF)
    }

    /// The text of its key file.
    pub fn to_text(&self) -> Result<String, KeyError> {
        let key = &self.0;
        let (Some(dp), Some(dq), Some(qinv), [p, q]) =
            (key.dp(), key.dq(), key.qinv(), key.primes())
        else {
            return Err(KeyError::Damaged);
        };
        let full = [key.n().as_ref(), key.e(), key.d()].map(|n| padded(n, FULL));
        let half = [p.as_ref(), q.as_ref(), dp, dq, &qinv.retrieve()].map(|n| padded(n, HALF));
        Ok(key_text(&[full.concat(), half.concat()].concat()))
    }

    /// Its public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.to_public_key())
    }

    /// The text of a `.sig` file.
    pub fn sign(&self, md5: &Md5Hex) -> Result<String, KeyError> {
        let signature = self.0.sign(Pkcs1v15Sign::new_unprefixed(), md5.0.as_bytes());
        let signature = signature.map_err(|error| KeyError::Rsa(error.to_string()))?;
        Ok(hex_block(&signature))
    }
}

impl PublicKey {
    /// Reads a key file's text.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let bytes = key_bytes(text)?;
        match bytes.len() {
            PUBLIC_LEN => {}
            PRIVATE_LEN => return Err(KeyError::PrivateGiven),
            _ => return Err(KeyError::NotAKey),
        }
        let [n, e] = [&bytes[..FULL], &bytes[FULL..]].map(BoxedUint::from_be_slice_vartime);
        rsa::PublicKey::new(n, e).map(Self).map_err(|_| KeyError::Damaged)
    }

    /// The text of its key file.
    pub fn to_text(&self) -> String {
        key_text(&[padded(self.0.n(), FULL), padded(self.0.e(), FULL)].concat())
    }

    /// Takes only the exact text that we write, as newer clients refuse a `.sig` with CRLF.
    pub fn accepts(&self, md5: &Md5Hex, signature: &str) -> bool {
        let bytes = from_hex_block(signature).filter(|bytes| hex_block(bytes) == signature);
        let scheme = Pkcs1v15Sign::new_unprefixed();
        bytes.is_some_and(|bytes| self.0.verify(scheme, md5.0.as_bytes(), &bytes).is_ok())
    }
}

fn padded(number: &BoxedUint, len: usize) -> Vec<u8> {
    let wide = [&vec![0; len], &number.to_be_bytes()[..]].concat();
    wide[wide.len() - len..].to_vec()
}

fn key_text(bytes: &[u8]) -> String {
    format!("{BITS}\n{}", hex_block(bytes))
}

fn key_bytes(text: &str) -> Result<Vec<u8>, KeyError> {
    match text.trim_start().split_once(char::is_whitespace) {
        Some(("1024", block)) => from_hex_block(block).ok_or(KeyError::NotAKey),
        _ => Err(KeyError::NotAKey),
    }
}

fn hex_block(bytes: &[u8]) -> String {
    let lines = bytes.chunks(32).map(|line| hex::encode(line) + "\n");
    lines.collect::<String>() + ".\n"
}

fn from_hex_block(block: &str) -> Option<Vec<u8>> {
    let digits: String = block.split_whitespace().collect();
    hex::decode(digits.strip_suffix('.')?).ok()
}
