//! Whether the cluster signed a token, which tells a ServiceAccount's token from a made-up one without a review.
//!
//! That lets nobody in: it only chooses the queue in which the token is reviewed.

use std::time::{Duration, Instant};

use axum::http::Request;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use kube::Client;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED, ECDSA_P384_SHA384_FIXED, RSA_PKCS1_2048_8192_SHA256, RsaPublicKeyComponents,
    UnparsedPublicKey,
};
use serde::Deserialize;
use tokio::sync::Mutex;

use crate::api::call;

/// Kubernetes lets every ServiceAccount read this.
const KEYS_PATH: &str = "/openid/v1/jwks";
const KEYS_TIME: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct KeySet {
    keys: Vec<PublicKey>,
}

/// A JSON web key, whose numbers are in base64.
#[derive(Clone, Deserialize)]
#[serde(tag = "kty")]
enum PublicKey {
    #[serde(rename = "RSA")]
    Rsa { n: String, e: String },
    #[serde(rename = "EC")]
    EllipticCurve { crv: String, x: String, y: String },
}

impl PublicKey {
    fn verify(&self, message: &[u8], signature: &[u8]) -> Option<()> {
        let number = |text: &str| BASE64.decode(text).ok();
        match self {
            Self::Rsa { n, e } => {
                let key = RsaPublicKeyComponents { n: number(n)?, e: number(e)? };
                key.verify(&RSA_PKCS1_2048_8192_SHA256, message, signature).ok()
            }
            Self::EllipticCurve { crv, x, y } => {
                let algorithm = match crv.as_str() {
                    "P-256" => &ECDSA_P256_SHA256_FIXED,
                    "P-384" => &ECDSA_P384_SHA384_FIXED,
                    _ => return None,
                };
                let uncompressed_point = [vec![4], number(x)?, number(y)?].concat();
                UnparsedPublicKey::new(algorithm, uncompressed_point).verify(message, signature).ok()
            }
        }
    }
}

pub struct Issuer {
    client: Client,
    /// With the time when they were read. There are none if that failed.
    keys: Mutex<Option<(Instant, Vec<PublicKey>)>>,
}

impl Issuer {
    pub fn new(client: Client) -> Self {
        Self { client, keys: Mutex::new(None) }
    }

    pub async fn has_signed(&self, token: &str) -> bool {
        let Some((message, signature)) = token.rsplit_once('.') else { return false };
        let Ok(signature) = BASE64.decode(signature) else { return false };
        self.keys().await.iter().any(|key| key.verify(message.as_bytes(), &signature).is_some())
    }

    async fn keys(&self) -> Vec<PublicKey> {
        let mut known = self.keys.lock().await;
        if let Some((_, keys)) = known.as_ref().filter(|(read_at, _)| read_at.elapsed() < KEYS_TIME) {
            return keys.clone();
        }
        let read = call(async {
            let request = Request::get(KEYS_PATH).body(Vec::new()).map_err(kube::Error::HttpError)?;
            self.client.request::<KeySet>(request).await
        });
        let keys = read.await.map(|set| set.keys).unwrap_or_default();
        known.insert((Instant::now(), keys)).1.clone()
    }
}
