//! RS256 by hand, so that a fault in the tool's library cannot cancel itself out.

use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD as BASE64_URL};
use jiff::Timestamp;
use ring::rsa::{KeyPair, PublicKeyComponents};
use ring::signature::{RSA_PKCS1_2048_8192_SHA256, RSA_PKCS1_SHA256};
use serde_json::{Value, json};

use super::{Platform, Refusal, unique};
use crate::Command;

pub struct Key {
    id: String,
    pair: KeyPair,
}

impl Key {
    pub async fn generate() -> Self {
        let pem = Command::new("openssl").args(["genpkey", "-algorithm", "RSA"]).await.success();
        let body: String = pem.lines().filter(|line| !line.starts_with("-----")).collect();
        Self { id: unique("key"), pair: KeyPair::from_pkcs8(&BASE64_STANDARD.decode(body).unwrap()).unwrap() }
    }

    /// Without `alg`, which some platforms leave out.
    pub fn public(&self) -> Value {
        let PublicKeyComponents::<Vec<u8>> { n, e } = self.pair.public().into();
        json!({"kty": "RSA", "kid": self.id, "n": BASE64_URL.encode(n), "e": BASE64_URL.encode(e)})
    }

    pub fn sign(&self, changes: &Value, claims: &Value) -> String {
        let mut header = json!({"alg": "RS256", "typ": "JWT", "kid": self.id});
        changes.as_object().into_iter().flatten().for_each(|(name, value)| header[name] = value.clone());
        let signed = [&header, claims].map(|part| BASE64_URL.encode(part.to_string())).join(".");
        let mut signature = vec![0; self.pair.public().modulus_len()];
        let random = ring::rand::SystemRandom::new();
        self.pair.sign(&RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).unwrap();
        format!("{signed}.{}", BASE64_URL.encode(signature))
    }
}

impl Platform {
    /// The claims of a token of the tool's, once it has passed what is asked of all of them.
    pub(super) async fn verify(&self, token: &str) -> Result<Value, Refusal> {
        let parts: Vec<_> = token.split('.').filter_map(|part| BASE64_URL.decode(part).ok()).collect();
        let [header, claims, signature] = &parts[..] else { return Err(self.complain("not a JWT")) };
        let [header, claims]: [Value; 2] =
            [header, claims].map(|part| serde_json::from_slice(part).unwrap_or_default());
        self.require(header["alg"] == "RS256" && header["kid"].is_string(), "a token needs RS256 and a kid")?;

        let keys = tool_keys(&self.tool()?.jwks_url).await;
        // The tool may be restarting, which is no fault of its requests.
        let keys =
            keys.map_err(|error| (StatusCode::BAD_REQUEST, format!("cannot fetch the keyset: {error}")))?;
        let key = keys["keys"].as_array().into_iter().flatten().find(|key| key["kid"] == header["kid"]);
        let key = key.ok_or_else(|| self.complain("the kid is not in the tool's keyset"))?;
        self.require(key["alg"] == "RS256" && key["use"] == "sig", "a key needs alg and use")?;
        let [n, e] =
            ["n", "e"].map(|name| BASE64_URL.decode(key[name].as_str().unwrap_or("")).unwrap_or_default());
        let signed = token.rsplit_once('.').unwrap().0.as_bytes();
        let is_signed = PublicKeyComponents { n, e }.verify(&RSA_PKCS1_2048_8192_SHA256, signed, signature);
        self.require(is_signed.is_ok(), "wrong signature")?;

        // Its clock is behind the tool's.
        let now = Timestamp::now().as_second() - 3;
        self.require(claims["iat"].as_i64().is_some_and(|issued| issued <= now), "iat is in the future")?;
        self.require(claims["exp"].as_i64().is_some_and(|expiry| expiry > now), "the token has expired")?;
        self.require(claims["iss"] == *self.client_id, "iss must be the client ID")?;
        Ok(claims)
    }
}

async fn tool_keys(url: &str) -> reqwest::Result<Value> {
    let http = reqwest::Client::builder().no_proxy().build()?;
    http.get(url).send().await?.error_for_status()?.json().await
}
