//! Where a platform finds the tool.

use labyard_api::Origin;
use serde::Serialize;

/// Each names its registration. So a platform's own settings say where its launches go, and a registration with the
/// same issuer and client ID in another namespace gets neither its launches nor its keys' trust.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Addresses {
    pub login_url: String,
    /// Also the redirect URI, and the address for Deep Linking.
    pub launch_url: String,
    pub jwks_url: String,
    #[serde(skip)]
    register_url: String,
}

impl Addresses {
    pub fn new(gateway: &Origin, namespace: &str, name: &str) -> Self {
        let [login_url, launch_url, jwks_url, register_url] = ["login", "launch", "jwks", "register"]
            .map(|route| format!("{gateway}/lti/{route}/{namespace}/{name}"));
        Self { login_url, launch_url, jwks_url, register_url }
    }

    pub fn invitation(&self, secret: &str) -> String {
        format!("{}/{secret}", self.register_url)
    }
}
