//! Links to the pages.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LinkQuery {
    /// How long the link lasts, such as `8h`. The default is the setting `links.lifetime`, or for a class's links that long after the class.
    #[param(example = "8h")]
    pub lifetime: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Link {
    /// The page, with the token as its fragment.
    pub url: String,
    /// Also a bearer token for the routes that the page uses.
    pub token: String,
    pub expires_at: Timestamp,
}
