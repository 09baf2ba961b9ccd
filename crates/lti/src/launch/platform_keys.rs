//! A platform's public keys, and whether one of them signed a token.

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde_json::Value;

use super::Rejection;

/// More than any platform has, and few enough to try them all on a token that names none.
const MOST: usize = 32;

/// Each with its `kid`.
#[derive(Default)]
pub struct PlatformKeys(Vec<(Option<String>, DecodingKey)>);

impl PlatformKeys {
    /// `None` if this is no JSON Web Key Set. Keys of other kinds are passed over, and Open edX gives its own no `alg`.
    pub fn parse(body: &[u8]) -> Option<Self> {
        let set: Value = serde_json::from_slice(body).ok()?;
        let key = |jwk: &Value| {
            let is = |name: &str, wanted: &str| jwk[name].is_null() || jwk[name] == wanted;
            let number = |name: &str| Some(jwk[name].as_str()?.trim_end_matches('='));
            let key = DecodingKey::from_rsa_components(number("n")?, number("e")?).ok()?;
            (is("alg", "RS256") && is("use", "sig")).then(|| (jwk["kid"].as_str().map(str::to_owned), key))
        };
        Some(Self(set["keys"].as_array()?.iter().filter_map(key).take(MOST).collect()))
    }

    /// The token's claims, of which none has been judged.
    pub(super) fn verify(&self, token: &str) -> Result<Value, Rejection> {
        crate::jose::install();
        let header = jsonwebtoken::decode_header(token).ok().filter(|header| header.alg == Algorithm::RS256);
        let named = &header.ok_or(Rejection::Algorithm)?.kid;
        let mut keys = self.0.iter().filter(|(kid, _)| named.is_none() || kid == named).peekable();
        keys.peek().ok_or(Rejection::UnknownKey)?;
        let mut signature_only = Validation::new(Algorithm::RS256);
        (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
        signature_only.required_spec_claims.clear();
        let verified = keys.find_map(|(_, key)| jsonwebtoken::decode(token, key, &signature_only).ok());
        Ok(verified.ok_or(Rejection::Signature)?.claims)
    }
}
