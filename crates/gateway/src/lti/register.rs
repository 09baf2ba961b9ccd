//! Dynamic Registration, which only the holder of an invitation can begin, and only once.

use std::sync::Arc;

use axum::extract::rejection::QueryRejection;
use axum::extract::{Path, Query, State};
use axum::response::Response;
use jiff::Timestamp;
use labyard_api::{LtiRegistration, limits};
use labyard_lti::http::{Fetcher, Request};
use labyard_lti::registration::Configuration;
use serde::Deserialize;
use serde_json::json;

use super::directory::Platform;
use super::page::{Reason, Refusal, View};
use crate::Gateway;

#[derive(Deserialize)]
pub struct Offer {
    openid_configuration: String,
    registration_token: Option<String>,
}

pub async fn register(
    State(gateway): State<Arc<Gateway>>,
    platform: Platform,
    Path((_, _, secret)): Path<(String, String, String)>,
    offer: Result<Query<Offer>, QueryRejection>,
) -> Result<Response, Refusal> {
    check_invitation(&platform.registration, &secret)?;
    let advice = "paste this address into the platform, which opens it with openid_configuration";
    let Query(offer) = offer.map_err(|_| Reason::RegistrationFailed.because(advice))?;
    // A task of its own, so that a browser which gives up does not leave the platform half enrolled.
    let task = tokio::spawn(async move { enrol(&gateway.lti.fetcher, &platform, &secret, &offer).await });
    Ok(task.await.map_err(|_| Reason::Unavailable.because("the registration was interrupted"))??.page(None))
}

fn check_invitation(registration: &LtiRegistration, secret: &str) -> Result<(), Refusal> {
    let invitation = registration.spec.invitation.as_ref().filter(|_| registration.spec.platform.is_none());
    let is_good = invitation.is_some_and(|it| {
        it.sha256.as_str() == labyard_lti::digest(secret) && Timestamp::now() < it.expires_at.0
    });
    is_good.then_some(()).ok_or_else(|| Reason::InvitationLapsed.because(""))
}

async fn enrol(fetcher: &Fetcher, platform: &Platform, secret: &str, offer: &Offer) -> Result<View, Refusal> {
    let (client, name) = (platform.client(), platform.name.as_str());
    let failed = |why: String| Reason::RegistrationFailed.because(why);
    let bearer = offer.registration_token.as_deref();
    let ask = async |what: &str, request: Request<'_>| match fetcher.send(request).await {
        Ok(reply) if reply.is_success() => Ok(reply.body),
        // The body is not shown, or an invitation would be a way to read whatever the rules let the gateway reach.
        Ok(reply) => {
            Err(failed(format!("the platform answered {what} with HTTP {}; begin again there", reply.status)))
        }
        Err(error) => Err(failed(error.to_string())),
    };
    let url = &offer.openid_configuration;
    let body = ask("the request for its configuration", Request { bearer, ..Request::get(url) }).await?;
    let configuration = Configuration::parse(&body, url, fetcher.rules()).map_err(failed)?;

    let take = |it: &LtiRegistration| {
        check_invitation(it, secret).map(|()| Some(json!({"spec": {"invitation": null}})))
    };
    client.update_object(name, take).await??;
    let body = configuration.request(&platform.addresses()).to_string();
    let request =
        Request { bearer, ..Request::post(&configuration.registration_endpoint, "application/json", body) };
    let values = ask("the registration", request)
        .await
        .and_then(|reply| configuration.platform(&reply).map_err(failed));

    let finish = |registration: &LtiRegistration| {
        let mut spec = registration.spec.clone();
        if spec.platform.is_some() {
            return Err(Reason::InvitationLapsed.because("another platform was registered meanwhile"));
        }
        match &values {
            Ok(values) => {
                let is_wanted = |origin: &_| {
                    !spec.frame_origins.contains(origin)
                        && spec.frame_origins.len() < limits::LTI_FRAME_ORIGINS
                };
                let framer = configuration.frame_origin().filter(is_wanted);
                spec.frame_origins.extend(framer);
                spec.platform = Some(values.clone());
            }
            // A failure does not use the invitation up.
            Err(_) => spec.invitation = spec.invitation.or(platform.registration.spec.invitation.clone()),
        }
        Ok(Some(json!({"spec": spec})))
    };
    client.update_object(name, finish).await??;
    values.map(|_| View::Registered { name: name.into(), namespace: platform.namespace.to_string() })
}
