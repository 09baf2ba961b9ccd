//! An LtiRegistration: one learning platform's way into one namespace. Also what a class and the settings say of LTI.

mod nonces;

use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{CustomResource, KubeSchema, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

pub use self::nonces::{NonceRefusal, UsedNonce};
use crate::{Checksum, Duration, ObjectName, Origin, limits};

/// A platform whose users may take this namespace's labs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, CustomResource, KubeSchema)]
#[kube(
    group = "labyard.dev",
    version = "v1",
    kind = "LtiRegistration",
    namespaced,
    category = "labyard",
    derive = "PartialEq",
    doc = "Lets a learning platform launch this namespace's labs by LTI 1.3, and receive their scores.",
    printcolumn(name = "Issuer", type_ = "string", json_path = ".spec.platform.issuer"),
    printcolumn(name = "Client", type_ = "string", json_path = ".spec.platform.clientId"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    validation = Rule::new("size(self.metadata.name) <= 63").message("the name is part of each user's, so it may have at most 63 characters")
)]
#[serde(rename_all = "camelCase")]
pub struct LtiRegistrationSpec {
    /// The platform's values. Dynamic Registration fills them in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub platform: Option<LtiPlatform>,
    /// What `labyard lti invite` left for Dynamic Registration. It is removed when it is used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub invitation: Option<LtiInvitation>,
    /// Sites that may show the pages in a frame, besides those of `issuer` and `authUrl`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LTI_FRAME_ORIGINS))]
    pub frame_origins: Vec<Origin>,
    /// Raise this for a new signing key. It is published for an hour before it signs anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub key_rotations: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LtiPlatform {
    /// The `iss` of its tokens, which Moodle calls the platform ID.
    #[schemars(length(min = 1, max = limits::LTI_URL))]
    pub issuer: String,
    /// The ID that it gave Labyard.
    #[schemars(length(min = 1, max = limits::LTI_ID))]
    pub client_id: String,
    /// The deployments that may launch. If there is none, the first to launch is written here.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::LTI_DEPLOYMENTS), inner(length(min = 1, max = limits::LTI_ID)))]
    pub deployments: Vec<String>,
    /// Where browsers are sent to be authenticated.
    #[schemars(length(max = limits::LTI_URL), regex(pattern = "^https?://"))]
    pub auth_url: String,
    /// Where its public keys are.
    #[schemars(length(max = limits::LTI_URL), regex(pattern = "^https?://"))]
    pub jwks_url: String,
    /// Where it gives out access tokens.
    #[schemars(length(max = limits::LTI_URL), regex(pattern = "^https?://"))]
    pub token_url: String,
    /// The `aud` of a request for an access token, if that is not `tokenUrl`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::LTI_URL))]
    pub token_audience: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LtiInvitation {
    /// Of the secret in the invitation's address.
    pub sha256: Checksum,
    /// When the address stops working.
    pub expires_at: Time,
}

/// The activity in a platform that a class stands for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LtiActivity {
    /// The LtiRegistration, in this namespace.
    pub registration: ObjectName,
    /// The platform's issuer. A registration of that name for another platform has no part in this class.
    #[schemars(length(max = limits::LTI_URL))]
    pub issuer: String,
    /// The ID that the platform gave Labyard.
    #[schemars(length(max = limits::LTI_ID))]
    pub client_id: String,
    /// The deployment's ID.
    #[schemars(length(max = limits::LTI_ID))]
    pub deployment: String,
    /// The course's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::LTI_ID))]
    pub context: Option<String>,
    /// The activity's ID.
    #[schemars(length(max = limits::LTI_ID))]
    pub resource_link: String,
    /// The names of the course and the activity.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::LABEL))]
    pub title: Option<String>,
    /// The URL of the activity's grade column.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::LTI_URL))]
    pub line_item: Option<String>,
    /// The URL of the course's grade columns.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::LTI_URL))]
    pub line_items: Option<String>,
    /// The URL of the course's members, by Names and Roles.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::LTI_URL))]
    pub roster_url: Option<String>,
}

impl LtiActivity {
    /// The `user` of the platform's `sub`. No object's name has a colon, so no two registrations share one.
    pub fn user(&self, subject: &str) -> String {
        format!("{}:{subject}", self.registration)
    }

    /// The platform's `sub` for a user, if they are one of its own.
    pub fn subject<'a>(&self, user: &'a str) -> Option<&'a str> {
        user.strip_prefix(self.registration.as_str())?.strip_prefix(':')
    }

    /// The platform of this activity, unless the registration has come to stand for another.
    pub fn platform<'a>(&self, registration: &'a LtiRegistration) -> Option<&'a LtiPlatform> {
        let is_same = |it: &&LtiPlatform| it.issuer == self.issuer && it.client_id == self.client_id;
        registration.spec.platform.as_ref().filter(is_same)
    }
}

impl LtiRegistration {
    /// The Secret beside it that holds its signing keys.
    pub fn key_secret(&self) -> String {
        format!("labyard-lti-{}", self.name_any())
    }

    /// The sites that may show its pages in a frame.
    pub fn framers(&self) -> Vec<Origin> {
        let urls = self.spec.platform.iter().flat_map(|platform| [&platform.issuer, &platform.auth_url]);
        let own = urls.filter_map(|url| Url::parse(url).ok()?.origin().ascii_serialization().parse().ok());
        let mut all: Vec<Origin> = own.chain(self.spec.frame_origins.iter().cloned()).collect();
        all.sort();
        all.dedup();
        all
    }
}

/// What Labyard may fetch from learning platforms, and how long their learners keep a machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct LtiSettings {
    /// The only hosts that are fetched from. One that starts with a dot, such as `.example.edu`, stands for all under it. Empty means any.
    pub allowed_hosts: Vec<String>,
    /// Private ranges that hold a platform. Otherwise only public addresses are fetched from.
    #[schemars(with = "Vec<String>")]
    pub allowed_ranges: Vec<IpNet>,
    /// Allows platforms without TLS, for trials.
    pub allow_http: bool,
    /// Certificate authorities that are trusted for platforms besides the usual ones, as PEM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ca_certificates: Option<String>,
    /// How long one request to a platform may take.
    pub timeout: Duration,
    /// The `idleTimeout` of a launched session whose Lab sets no limit of its own. `0s` means none.
    pub idle_timeout: Duration,
}

impl Default for LtiSettings {
    fn default() -> Self {
        Self {
            allowed_hosts: Vec::new(),
            allowed_ranges: Vec::new(),
            allow_http: false,
            ca_certificates: None,
            timeout: Duration::from_seconds(10),
            idle_timeout: Duration::from_seconds(2 * 3600),
        }
    }
}
