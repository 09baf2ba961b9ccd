//! The fuzz target for links, which `make fuzz` runs.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use jiff::Timestamp;
use sha2::Sha256;

use crate::link::{Lapse, LinkKey, PREFIX};

const SECRET: [u8; 32] = [1; 32];

/// Takes the input for a whole token, and then for claims that are rightly signed.
pub fn links(input: &[u8]) {
    let (key, now) = (LinkKey::new(SECRET), Timestamp::UNIX_EPOCH);
    assert_eq!(key.verify(&String::from_utf8_lossy(input), now), Err(Lapse::Invalid));

    let signed = format!("{PREFIX}{}", BASE64.encode(input));
    let signature = Hmac::<Sha256>::new_from_slice(&SECRET).map(|mac| mac.chain_update(&signed).finalize());
    let token =
        format!("{signed}.{}", signature.map(|mac| BASE64.encode(mac.into_bytes())).unwrap_or_default());
    assert_eq!(LinkKey::new([2; 32]).verify(&token, now), Err(Lapse::Invalid));
    assert_eq!(key.verify(&format!("{token}A"), now), Err(Lapse::Invalid));
    if let Ok(claims) = key.verify(&token, now) {
        assert_eq!(key.verify(&token, Timestamp::MAX), Err(Lapse::Expired));
        assert_eq!(key.verify(&key.sign(&claims), now), Ok(claims));
    }
}

#[test]
fn every_seed_passes() {
    for seed in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../fuzz/seeds/links")).unwrap() {
        links(&std::fs::read(seed.unwrap().path()).unwrap());
    }
}
