//! Making a class, setting its roster, ending it and readmitting its members.

use std::collections::HashSet;
use std::sync::Arc;

use axum::Json;
use axum::http::StatusCode;
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::{Lab, LabClass, LabClassSpec, limits, members, stored_time};
use labyard_client::{Refusal, classes};
use serde_json::json;

use super::ClassPath;
use crate::access::{self, Allowed, check_user, object_name};
use crate::problem::{Error, Result};
use crate::view;
use crate::wire::{Class, ClassRequest, Member, Membership, Readmissions, ReadmitRequest, RosterRequest};

/// Make a class, or change it
///
/// Safe to retry. A member who is left off the roster loses their machine, and keeps their grades.
#[utoipa::path(put, path = "/v1/namespaces/{ns}/classes/{name}", tag = "classes", params(ClassPath),
    request_body = ClassRequest,
    responses((status = 201, description = "A new class", body = Class), (status = 200, description = "The class", body = Class)))]
pub async fn put_class(
    allowed: Allowed<access::Roster>,
    Json(request): Json<ClassRequest>,
) -> Result<(StatusCode, Json<Class>)> {
    let (store, name, lab) = (&allowed.store, allowed.name(), object_name(&request.lab)?);
    let roster = request.members.map(roster).transpose()?;
    store.get::<Lab>(lab.as_str()).await?;
    let sessions = store.sessions().of_class(name).await?.items;
    let spec = |old: Option<&LabClass>| {
        let mut members = roster.clone().unwrap_or_default();
        classes::keep_spellings(&mut members, old, &sessions);
        let [starts_at, ends_at] = [request.starts_at, request.ends_at].map(|time| time.map(stored_time));
        LabClassSpec { lab: lab.clone(), members, machine: None, starts_at, ends_at, lti: None }
    };
    let (now, stored) = (Timestamp::now(), store.find::<LabClass>(name).await?);
    let ends_at = request.ends_at.map(|end| stored_time(end).0);
    if ends_at.is_some_and(|end| end <= now) && ends_at != stored.as_ref().and_then(|class| class.spec.end())
    {
        return Err(Error::Invalid("endsAt has passed; to end a class now, use its route end".into()));
    }
    if stored.is_none()
        && let Some(created) = store.create_class(&LabClass::new(name, spec(None))).await?
    {
        return Ok((StatusCode::CREATED, Json(class(created))));
    }
    let change = |old: &LabClass| {
        if old.spec.lab != lab {
            return Err(Refusal::OtherLab(old.name_any(), old.spec.lab.to_string()));
        }
        let mut new = spec(Some(old));
        // The same request again must not undo an instructor's early end.
        if old.planned_end(now).is_some_and(|planned| ends_at.is_none() || ends_at == planned) {
            (new.starts_at, new.ends_at) = (None, None);
        }
        let mut patch = json!({"spec": new});
        patch["spec"]["members"] = json!(if roster.is_some() { &new.members } else { &old.spec.members });
        Ok(Some(patch))
    };
    Ok((StatusCode::OK, Json(class(store.sessions().update_class(name, change).await?))))
}

/// Set a class's roster
///
/// A member who is left off it loses their machine, and keeps their grades.
#[utoipa::path(put, path = "/v1/namespaces/{ns}/classes/{name}/members", tag = "classes", params(ClassPath),
    request_body = RosterRequest,
    responses((status = 200, description = "The class", body = Class)))]
pub async fn put_roster(
    allowed: Allowed<access::Roster>,
    Json(request): Json<RosterRequest>,
) -> Result<Json<Class>> {
    let (client, roster) = (allowed.store.sessions(), roster(request.members)?);
    let sessions = client.of_class(allowed.name()).await?.items;
    let change = |old: &LabClass| {
        let mut members = roster.clone();
        classes::keep_spellings(&mut members, Some(old), &sessions);
        Ok(Some(json!({"spec": {"members": members}})))
    };
    Ok(Json(class(client.update_class(allowed.name(), change).await?)))
}

/// End a class now
///
/// Ending it again changes nothing, and readmitting `all` undoes it.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/classes/{name}/end", tag = "classes", params(ClassPath),
    responses((status = 200, description = "The ended class", body = Class)))]
pub async fn end_class(allowed: Allowed<access::EndClass>) -> Result<Json<Class>> {
    let end = |class: &LabClass| Ok(classes::ending(class, Timestamp::now()));
    Ok(Json(class(allowed.store.sessions().update_class(allowed.name(), end).await?)))
}

/// Bring members back
///
/// Each whose session has ended or failed gets a new one, with their passes and their kept disk. Safe to retry.
#[utoipa::path(post, path = "/v1/namespaces/{ns}/classes/{name}/readmit", tag = "classes", params(ClassPath),
    request_body = ReadmitRequest,
    responses((status = 200, description = "What became of each member. Look at each `error`", body = Readmissions)))]
pub async fn readmit(
    allowed: Allowed<access::Readmit>,
    Json(request): Json<ReadmitRequest>,
) -> Result<Json<Readmissions>> {
    if request.all != request.users.is_empty() || request.ends_at.is_some() && !request.all {
        return Err(Error::Invalid("give either users or all, and endsAt only with all".into()));
    }
    check_size(request.users.len())?;
    request.users.iter().try_for_each(|user| check_user(user))?;
    Ok(Json(Readmissions { items: allowed.store.sessions().readmit(allowed.name(), &request).await? }))
}

/// Find the session of a member's link
#[utoipa::path(get, path = "/v1/namespaces/{ns}/classes/{name}/member", tag = "links", params(ClassPath),
    responses((status = 200, description = "The member whose link is the bearer token", body = Membership)))]
pub async fn get_membership(allowed: Allowed<access::Membership>) -> Result<Json<Membership>> {
    let user = allowed.link().and_then(|link| link.user.clone());
    let user = user.ok_or_else(|| {
        Error::Invalid("this route is for a member's link; list sessions by class and user".into())
    })?;
    let (store, class) = (&allowed.store, allowed.store.get::<LabClass>(allowed.name()).await?);
    let (lab, sessions) =
        tokio::try_join!(store.find::<Lab>(class.spec.lab.as_str()), store.sessions_of(&class, &user))?;
    Ok(Json(Membership {
        name: class.member(&user).and_then(|member| member.name.clone()),
        user,
        session: members::in_order(sessions.iter().map(Arc::as_ref))
            .pop()
            .map(|session| view::session(session, lab.as_deref())),
        starts_at: class.spec.start(),
        ends_at: class.spec.end(),
        ended: class.has_ended(Timestamp::now()),
    }))
}

pub(super) fn check_size(members: usize) -> Result<()> {
    match members <= limits::MEMBERS {
        true => Ok(()),
        false => Err(Error::Invalid(format!("a class has at most {} members", limits::MEMBERS))),
    }
}

fn roster(members: Vec<Member>) -> Result<Vec<labyard_api::Member>> {
    check_size(members.len())?;
    let mut seen = HashSet::new();
    let member = |Member { user, name, group }| {
        check_user(&user)?;
        if name.iter().chain(&group).any(|text: &String| text.chars().count() > limits::LABEL) {
            return Err(Error::Invalid(format!(
                "the name or group of {user} is over {} characters",
                limits::LABEL
            )));
        }
        if !seen.insert(user.clone()) {
            return Err(Error::Invalid(format!("{user} is on the roster twice")));
        }
        Ok(labyard_api::Member { user, name, group })
    };
    members.into_iter().map(member).collect()
}

fn class(class: LabClass) -> Class {
    Class {
        name: class.name_any(),
        lab: class.spec.lab.to_string(),
        starts_at: class.spec.start(),
        ends_at: class.spec.end(),
        ended: class.has_ended(Timestamp::now()),
        members: class
            .spec
            .members
            .into_iter()
            .map(|labyard_api::Member { user, name, group }| Member { user, name, group })
            .collect(),
    }
}
