//! Previews of a guest's ports.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// On a preview's host, gives a text that only this installation gives.
pub const INSTALLATION_AT_PREVIEW: &str = "/__labyard/installation";
/// Gives the same text on the gateway's own host.
pub const INSTALLATION_AT_GATEWAY: &str = "/preview/installation";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PreviewRequest {
    /// Where in the app to begin, with any query and fragment. The default is `/`.
    #[schema(pattern = "^/", max_length = 2000, example = "/docs/?page=2")]
    pub path: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    /// To load within a minute, in a frame or a new window. It is a credential for this port.
    pub url: String,
    pub mode: PreviewMode,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum PreviewMode {
    /// The app has an origin of its own.
    Origin,
    /// The app is in a sandbox under a path of the gateway. It has no cookies or storage, and only relative links work.
    Basic,
}
