//! What a launch opens, once its browser has shown the secret: a machine, a grid or the list of labs.
//!
//! These routes take only JSON, which no other site can have a browser post.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use labyard_api::{Lab, LabClass, LtiRegistration, Member, ObjectName, UsedNonce, names};
use labyard_lti::deep_link::{DeepLinkRequest, Offer};
use labyard_lti::launch::{Purpose, Rejection, Visit};
use labyard_lti::{NoRandomness, random_token};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::directory::Platform;
use super::login::Begun;
use super::page::{Reason, Refusal, View};
use super::{class, spent};
use crate::link::{Claims, Holder};
use crate::previews::grant::{self, seal, unseal};
use crate::store::Store;
use crate::{Gateway, pages};

/// How long a teacher has to choose.
const PICK_TIME: SignedDuration = SignedDuration::from_hours(1);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    id_token: String,
    state: String,
    #[serde(default)]
    secret: String,
}

pub async fn enter(
    State(gateway): State<Arc<Gateway>>,
    platform: Platform,
    Json(proof): Json<Proof>,
) -> Json<View> {
    let view = async {
        let begun = Begun::open(&gateway, &platform, &proof.state)?;
        let nonce = begun.prove(&proof.secret)?;
        let launch = begun.verify(&gateway, &platform, &proof.id_token).await?;
        if platform.values()?.deployments.is_empty() {
            adopt_deployment(&platform, &launch.deployment).await?;
        }
        let entry = Entry { gateway: &gateway, store: platform.store(&gateway), platform: &platform, nonce };
        match launch.purpose {
            Purpose::Learn(visit) => entry.learn(&visit).await,
            Purpose::Teach(visit) => entry.teach(&visit).await,
            Purpose::Pick(request) => entry.offer_labs(request).await,
        }
    };
    Json(view.await.unwrap_or_else(View::Refused))
}

/// Canvas does not name a deployment when it registers a tool.
async fn adopt_deployment(platform: &Platform, deployment: &str) -> Result<(), Refusal> {
    let adopt = |registration: &LtiRegistration| match registration
        .spec
        .platform
        .as_ref()
        .map(|it| &it.deployments)
    {
        Some(known) if known.is_empty() => {
            Ok(Some(json!({"spec": {"platform": {"deployments": [deployment]}}})))
        }
        Some(known) if known.iter().any(|known| known == deployment) => Ok(None),
        _ => Err(Rejection::Deployment(deployment.to_owned())),
    };
    Ok(platform.client().update_object(platform.name.as_str(), adopt).await?.map(drop)?)
}

struct Entry<'a> {
    gateway: &'a Gateway,
    platform: &'a Platform,
    store: Store,
    nonce: UsedNonce,
}

impl Entry<'_> {
    async fn learn(&self, visit: &Visit) -> Result<View, Refusal> {
        let (lab, user) = (find_lab(&self.store, &visit.lab).await?, &visit.member.user);
        // Before they join, or a replay would put an erased learner back on the roster.
        let known = self.store.find::<LabClass>(&visit.class()).await?;
        if known.is_some_and(|class| spent::is_on(&class, &self.nonce)) {
            return Err(Reason::Replayed.because(""));
        }
        let class = class::join(self.gateway, self.platform, visit, true).await?;
        if class.has_ended(Timestamp::now()) {
            // The page still shows a member their score.
            self.store.sessions().use_nonce::<LabClass>(&class.name_any(), &self.nonce, json!({})).await??;
        } else {
            // The class has no end, so without a limit a machine would run for ever.
            let limits = lab.spec.lifetime.iter().flat_map(|it| [&it.ttl, &it.max_ttl, &it.idle_timeout]);
            let is_limited = limits.flatten().any(|limit| limit.seconds() > 0);
            let idle =
                Some(&self.gateway.config.lti.idle_timeout).filter(|idle| !is_limited && idle.seconds() > 0);
            self.store.sessions().launch(&class, user, &self.nonce, idle).await??;
            spent::copy(self.gateway, &self.store, &class, &self.nonce);
        }
        Ok(self.go(Claims::of_member(&class, user, self.expiry())))
    }

    async fn teach(&self, visit: &Visit) -> Result<View, Refusal> {
        // A class outlives its lab, and still has grades to show.
        if self.store.find::<LabClass>(&visit.class()).await?.is_none() {
            find_lab(&self.store, &visit.lab).await?;
        }
        let name = class::join(self.gateway, self.platform, visit, false).await?.name_any();
        let ask_for_roster = json!({names::LTI_ROSTER_ASKED: format!("{:.0}", Timestamp::now())});
        let class: LabClass = self.store.sessions().use_nonce(&name, &self.nonce, ask_for_roster).await??;
        let mut claims = Claims::new(Holder::Instructor, &class, self.expiry());
        let Member { user, name, .. } = &visit.member;
        claims.by = Some(name.as_ref().map_or_else(|| user.clone(), |name| format!("{name} ({user})")));
        claims.assists = true;
        Ok(self.go(claims))
    }

    async fn offer_labs(&self, request: DeepLinkRequest) -> Result<View, Refusal> {
        let name = self.platform.name.as_str();
        self.store.sessions().use_nonce::<LtiRegistration>(name, &self.nonce, json!({})).await??;
        let mut labs: Vec<_> = self.store.labs().await?.items.iter().map(|lab| Offer::of(lab)).collect();
        labs.sort_by_key(|lab| (lab.title.to_lowercase(), lab.name.clone()));
        let ticket =
            Ticket { registration: self.platform.path(), until: Timestamp::now() + PICK_TIME, request };
        Ok(View::Pick {
            labs,
            ticket: seal(&self.gateway.link_key, grant::Purpose::LtiPick, &ticket).ok_or(NoRandomness)?,
        })
    }

    fn expiry(&self) -> Timestamp {
        Timestamp::now() + self.gateway.config.links.lifetime.to_std()
    }

    fn go(&self, mut claims: Claims) -> View {
        claims.framers = self.platform.registration.framers();
        let (page, token) = (pages::path(claims.holder), self.gateway.link_key.sign(&claims));
        View::Go { url: format!("/lti{page}/{}#{token}", self.platform.path()) }
    }
}

async fn find_lab(store: &Store, name: &ObjectName) -> Result<Arc<Lab>, Refusal> {
    store.find(name.as_str()).await?.ok_or_else(|| Reason::NoLab.because(format!("there is no lab {name}")))
}

/// A teacher's right to answer one request for a deep link.
#[derive(Serialize, Deserialize)]
struct Ticket {
    registration: String,
    until: Timestamp,
    request: DeepLinkRequest,
}

#[derive(Deserialize)]
pub struct Choice {
    ticket: String,
    /// None cancels.
    lab: Option<ObjectName>,
}

pub async fn pick(
    State(gateway): State<Arc<Gateway>>,
    platform: Platform,
    Json(choice): Json<Choice>,
) -> Json<View> {
    let view = async {
        let now = Timestamp::now();
        let ticket = unseal::<Ticket>(&gateway.link_key, grant::Purpose::LtiPick, &choice.ticket);
        let ticket = ticket.filter(|ticket| ticket.registration == platform.path() && now < ticket.until);
        let request = ticket.ok_or_else(Refusal::stale)?.request;
        let lab = match &choice.lab {
            Some(name) => Some(Offer::of(&*find_lab(&platform.store(&gateway), name).await?)),
            None => None,
        };
        let launch_url = platform.addresses().launch_url;
        let claims = request.reply(platform.values()?, lab.as_ref(), &launch_url, &random_token()?, now);
        Ok(View::Reply { jwt: platform.tool_keys().await?.sign(&claims, now)?, url: request.return_url })
    };
    Json(view.await.unwrap_or_else(View::Refused))
}
