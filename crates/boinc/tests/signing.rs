//! Our keys and signatures against those of BOINC's own `crypt_prog`.

use boincpack_boinc::signing::{KeyError, Md5Hex, PrivateKey, PublicKey};

const PRIVATE: &str = include_str!("vectors/test_private.key");
const PUBLIC: &str = include_str!("vectors/test_public.key");

fn md5(bytes: &[u8]) -> Md5Hex {
    Md5Hex::of_reader(bytes).unwrap()
}

#[test]
fn signatures_equal_boincs() {
    let pattern: Vec<u8> = (0..102_400u64).map(|i| (i * i + 7 * i + (i >> 8)) as u8).collect();
    let private = PrivateKey::parse(PRIVATE).unwrap();
    let public = PublicKey::parse(PUBLIC).unwrap();
    for (bytes, signature) in [
        (&b""[..], include_str!("vectors/empty.bin.sig")),
        (include_bytes!("vectors/short.txt"), include_str!("vectors/short.txt.sig")),
        (&pattern, include_str!("vectors/pattern100k.bin.sig")),
    ] {
        assert_eq!(private.sign(&md5(bytes)).unwrap(), signature);
        assert!(public.accepts(&md5(bytes), signature));
        assert!(!public.accepts(&md5(b"other"), signature));
        assert!(!public.accepts(&md5(bytes), &signature.replace('\n', "\r\n")));
    }
}

#[test]
fn keys_are_written_as_boinc_writes_them() {
    let private = PrivateKey::parse(PRIVATE).unwrap();
    assert_eq!(private.to_text().unwrap(), PRIVATE);
    assert_eq!(private.public().to_text(), PUBLIC);
}

#[test]
fn a_new_key_reads_back_and_signs() {
    let made = PrivateKey::generate().unwrap();
    let private = PrivateKey::parse(&made.to_text().unwrap()).unwrap();
    let public = PublicKey::parse(&made.public().to_text()).unwrap();
    assert!(public.accepts(&md5(b"x"), &private.sign(&md5(b"x")).unwrap()));
}

#[test]
fn the_wrong_half_or_a_damaged_key_is_named_as_such() {
    assert_eq!(PrivateKey::parse(PUBLIC).err(), Some(KeyError::PublicGiven));
    assert_eq!(PublicKey::parse(PRIVATE).err(), Some(KeyError::PrivateGiven));
    assert_eq!(PrivateKey::parse(&PRIVATE[..500]).err(), Some(KeyError::NotAKey));
    let damaged = format!("{}0000{}", &PRIVATE[..20], &PRIVATE[24..]);
    assert_eq!(PrivateKey::parse(&damaged).err(), Some(KeyError::Damaged));
}
