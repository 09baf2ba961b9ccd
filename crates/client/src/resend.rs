//! Has members' scores sent to their learning platform again.

use std::collections::{BTreeMap, HashSet};

use futures::{StreamExt, TryStreamExt, stream};
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use labyard_api::{LabResult, LabSession, Passback, PassbackState, members};
use serde_json::json;

use crate::classes::require_member;
use crate::error::Error;
use crate::refusal::Refusal;
use crate::sessions::Sessions;
use crate::wire::{ResendRequest, Resent};

const AT_ONCE: usize = 8;

impl Sessions {
    /// Marks the scores as owed, and the operator sends them.
    pub async fn resend(&self, class: &str, request: &ResendRequest) -> Result<Resent, Error> {
        let class = self.class(class).await?;
        if class.spec.lti.is_none() {
            return Err(Refusal::NotAnActivity(class.name_any()).into());
        }
        let sessions = self.of_class(&class.name_any()).await?.items;
        let mut by_user: BTreeMap<&str, Vec<&LabSession>> = BTreeMap::new();
        for session in sessions.iter().filter(|session| members::is_in(session, &class)) {
            by_user.entry(session.spec.user.as_deref().unwrap_or_default()).or_default().push(session);
        }
        let asked: HashSet<&str> = request.users.iter().map(String::as_str).collect();
        for user in asked.iter().filter(|user| !by_user.contains_key(*user)) {
            require_member(&class, user)?;
        }
        let holders = by_user.into_iter().filter(|(user, _)| request.all || asked.contains(user));
        let (users, results): (Vec<String>, Vec<String>) = holders
            .filter_map(|(user, own)| Some((user.to_owned(), Passback::holder(own)?.name_any())))
            .unzip();
        let marks = stream::iter(results).map(|name| self.mark_owed(name));
        marks.buffer_unordered(AT_ONCE).try_collect::<()>().await?;
        Ok(Resent { users })
    }

    async fn mark_owed(&self, name: String) -> Result<(), Error> {
        // A score that has no record yet is owed as it is.
        if self.find::<LabResult>(&name).await?.is_none_or(|result| result.spec.passback.is_none()) {
            return Ok(());
        }
        let owed = json!({"state": PassbackState::Owed, "problem": null, "failures": null, "retryAt": null});
        let patch = Patch::Merge(json!({"spec": {"passback": owed}}));
        self.call(self.api::<LabResult>().patch(&name, &PatchParams::default(), &patch)).await.map(drop)
    }
}
