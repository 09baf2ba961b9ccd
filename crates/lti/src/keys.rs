//! The tool's signing keys for one registration, as its Secret holds them.
//!
//! Each is stored under the time from which it signs. Platforms cache key sets, so a key is published well before
//! that time, and for a while after its successor has taken over.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use jiff::{SignedDuration, Timestamp};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::Secret;
use ring::signature::{RsaKeyPair, RsaPublicKeyComponents};
use rsa::pkcs8::EncodePrivateKey;
use serde::Serialize;
use serde_json::{Value, json};

/// The Secret's `type`.
pub const SECRET_TYPE: &str = "labyard.dev/lti-keys";
/// On the Secret: the registration's `keyRotations` that it has taken in.
pub const ROTATIONS: &str = "labyard.dev/key-rotations";
/// How long a new key is published before it signs.
pub const NOTICE: SignedDuration = SignedDuration::from_hours(1);
/// How long an old key is published after it has last signed.
const GRACE: SignedDuration = SignedDuration::from_hours(24);
const BITS: usize = 2048;
const SUFFIX: &str = ".der";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("the registration has no signing key yet; the operator makes one within a minute")]
    Missing,
    #[error("cannot make a signing key")]
    Generation,
    #[error("cannot sign with the registration's key")]
    Signing,
}

/// An RSA private key.
#[derive(Clone)]
pub struct Key {
    pkcs8: Vec<u8>,
    jwk: Value,
}

impl Key {
    /// Takes up to a few seconds of CPU.
    pub fn generate() -> Result<Self, KeyError> {
        let key = rsa::PrivateKey::new(&mut getrandom_for_rsa::SysRng, BITS).ok();
        let pkcs8 = key.and_then(|key| key.to_pkcs8_der().ok());
        pkcs8.and_then(|pkcs8| Self::read(pkcs8.as_bytes())).ok_or(KeyError::Generation)
    }

    fn read(pkcs8: &[u8]) -> Option<Self> {
        let public = RsaPublicKeyComponents::<Vec<u8>>::from(RsaKeyPair::from_pkcs8(pkcs8).ok()?.public());
        let (n, e) = (BASE64.encode(public.n), BASE64.encode(public.e));
        let jwk = json!({"kty": "RSA", "alg": "RS256", "use": "sig", "kid": crate::digest(&n)[..32], "n": n, "e": e});
        Some(Self { pkcs8: pkcs8.to_vec(), jwk })
    }
}

/// By the second from which each signs.
#[derive(Clone, Default)]
pub struct ToolKeys(BTreeMap<i64, Key>);

impl ToolKeys {
    /// Whatever in the Secret is no key is passed over.
    pub fn of(secret: &Secret) -> Self {
        let key = |(name, bytes): (&String, &ByteString)| {
            Some((name.strip_suffix(SUFFIX)?.parse().ok()?, Key::read(&bytes.0)?))
        };
        Self(secret.data.iter().flatten().filter_map(key).collect())
    }

    /// The Secret's `data`.
    pub fn data(&self) -> BTreeMap<String, ByteString> {
        self.0.iter().map(|(from, key)| (format!("{from}{SUFFIX}"), ByteString(key.pkcs8.clone()))).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first key signs at once, and any other after [`NOTICE`]. Keys that are no longer published are dropped.
    pub fn add(&mut self, key: Key, now: Timestamp) {
        let oldest = self.oldest_published(now);
        self.0.retain(|&from, _| oldest <= from);
        let from = match self.0.last_key_value() {
            None => now.as_second(),
            Some((last, _)) => (now + NOTICE).as_second().max(last.saturating_add(1)),
        };
        self.0.insert(from, key);
    }

    fn signing_at(&self, time: Timestamp) -> Option<(&i64, &Key)> {
        // The first key may have been made by a replica whose clock is ahead.
        self.0.range(..=time.as_second()).next_back().or(self.0.first_key_value())
    }

    fn oldest_published(&self, now: Timestamp) -> i64 {
        self.signing_at(now - GRACE).map_or(0, |(&from, _)| from)
    }

    /// The public keys, as a JSON Web Key Set.
    pub fn jwks(&self, now: Timestamp) -> Value {
        json!({"keys": self.0.range(self.oldest_published(now)..).map(|(_, key)| &key.jwk).collect::<Vec<_>>()})
    }

    /// A JSON Web Token.
    pub fn sign(&self, claims: &impl Serialize, now: Timestamp) -> Result<String, KeyError> {
        crate::jose::install();
        let (_, key) = self.signing_at(now).ok_or(KeyError::Missing)?;
        let mut header = Header::new(Algorithm::RS256);
        header.kid = key.jwk["kid"].as_str().map(str::to_owned);
        jsonwebtoken::encode(&header, claims, &EncodingKey::from_rsa_der(&key.pkcs8))
            .map_err(|_| KeyError::Signing)
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::sync::LazyLock;

    use super::*;

    pub static KEYS: LazyLock<[Key; 2]> = LazyLock::new(|| [(); 2].map(|()| Key::generate().unwrap()));

    #[test]
    fn a_key_is_published_for_an_hour_before_it_signs_and_for_a_day_after() {
        let at = |minutes: i64| Timestamp::from_second(1_800_000_000 + 60 * minutes).unwrap();
        let mut keys = ToolKeys::default();
        assert!(matches!(keys.sign(&json!({}), at(0)), Err(KeyError::Missing)));
        keys.add(KEYS[0].clone(), at(0));
        keys.add(KEYS[1].clone(), at(10));
        let keys = ToolKeys::of(&Secret { data: Some(keys.data()), ..Secret::default() });
        let [old, new] = [0, 1].map(|index| &KEYS[index].jwk);
        let signer =
            |minutes| jsonwebtoken::decode_header(keys.sign(&json!({}), at(minutes)).unwrap()).unwrap().kid;
        assert_eq!(json!([-1, 69, 70].map(signer)), json!([old["kid"], old["kid"], new["kid"]]));
        for (minutes, published) in [(10, json!([old, new])), (1509, json!([old, new])), (1510, json!([new]))]
        {
            assert_eq!(keys.jwks(at(minutes))["keys"], published, "{minutes}");
        }
    }
}
