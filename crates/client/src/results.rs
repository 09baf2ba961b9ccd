//! Adds an attempt or an override to a session's result. The result is written first, and then its summary in the
//! session's status, which the operator completes for a writer that has died in between.

use jiff::Timestamp;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use labyard_api::{
    Attempt, Lab, LabResult, LabResultSpec, LabSession, LabSessionStatus, Override, OverrideVerdict,
    StepKind, limits, members, stored_time,
};
use serde_json::json;

use crate::change::Change;
use crate::error::Error;
use crate::refusal::Refusal;
use crate::retry::Retry;
use crate::sessions::Sessions;

/// Stores what [`LabResult::of`] made of `stored`. `None` if another writer came first.
pub async fn write(
    client: &Client,
    stored: Option<&LabResult>,
    result: &LabResult,
) -> kube::Result<Option<LabResult>> {
    let (namespace, name) = (result.namespace().unwrap_or_default(), result.name_any());
    let api = Api::<LabResult>::namespaced(client.clone(), &namespace);
    let written = async {
        match stored {
            Some(stored) if stored == result => return Ok(Some(stored.clone())),
            Some(stored) if stored.uid() == result.uid() => {
                let metadata = json!({"resourceVersion": stored.resource_version(), "ownerReferences": result.owner_references()});
                let patch = Patch::Merge(json!({"metadata": metadata, "spec": result.spec}));
                return api.patch(&name, &PatchParams::default(), &patch).await.map(Some);
            }
            // It is another session's. Of the two that have had this name, the one that is left keeps its result.
            Some(stored) => {
                let session =
                    Api::<LabSession>::namespaced(client.clone(), &namespace).get_metadata(&name).await?;
                if result
                    .owner_references()
                    .iter()
                    .all(|owner| Some(&owner.uid) != session.metadata.uid.as_ref())
                {
                    return Ok(None);
                }
                let unchanged =
                    Preconditions { uid: stored.uid(), resource_version: stored.resource_version() };
                api.delete(&name, &DeleteParams::background().preconditions(unchanged)).await?;
            }
            None => {}
        }
        api.create(&PostParams::default(), result).await.map(Some)
    };
    match written.await {
        Err(kube::Error::Api(status)) if status.code == 409 || status.code == 404 && stored.is_some() => {
            Ok(None)
        }
        written => written,
    }
}

/// An override as it is asked for.
pub struct Decision<'a> {
    /// The step's id, or its number from 1.
    pub step: &'a str,
    pub verdict: OverrideVerdict,
    pub by: &'a str,
    pub reason: &'a str,
}

impl Decision<'_> {
    /// `relatives` are all the sessions of the learner's work.
    fn check(
        &self,
        session: &LabSession,
        lab: Option<&Lab>,
        relatives: &[LabSession],
    ) -> Result<Override, Refusal> {
        let status = session.status.clone().unwrap_or_default();
        if session.is_review() {
            return Err(Refusal::Review);
        }
        if let Some(latest) =
            members::in_order(relatives).pop().filter(|latest| latest.uid() != session.uid())
        {
            return Err(Refusal::Continued(latest.name_any()));
        }
        if session.spec.continues.is_some() && !status.has_earlier_passes && !session.is_ended() {
            return Err(Refusal::TakingOver);
        }
        let checked = || status.steps.iter().map(|step| &*step.id).collect();
        let ids: Vec<&str> = status.scored_steps(lab, session.is_ended()).unwrap_or_else(checked);
        let numbered = || ids.get(self.step.parse::<usize>().ok()?.checked_sub(1)?);
        let Some(step) = ids.iter().find(|&&id| id == self.step).or_else(numbered) else {
            let known = if ids.is_empty() { "none".to_owned() } else { ids.join(", ") };
            return Err(Refusal::NoSuchStep(self.step.to_owned(), known));
        };
        let reason = self.reason.trim();
        if !(1..=limits::REASON).contains(&reason.chars().count()) {
            return Err(Refusal::BadReason);
        }
        Ok(Override {
            time: stored_time(Timestamp::now()),
            step: (*step).to_owned(),
            verdict: self.verdict,
            by: self.by.chars().take(limits::USER).collect(),
            reason: reason.to_owned(),
        })
    }
}

impl Sessions {
    /// Stores the attempt once, and returns the session with a status that counts it. A page or a quiz that is decided
    /// takes no more attempts, and a quiz that is out of tries refuses them, however many arrive at once.
    pub async fn add_attempt(
        &self,
        session: &LabSession,
        lab: &Lab,
        attempt: &Attempt,
    ) -> Result<LabSession, Error> {
        let step = lab.spec.steps.iter().find(|step| step.id.as_str() == attempt.step);
        let add = |result: &mut LabResultSpec| {
            let is_stored = result.attempts.iter().any(|stored| stored.id == attempt.id);
            if let Some(step) = step.filter(|step| step.kind() != StepKind::Check && !is_stored) {
                let mut status = LabSessionStatus::default();
                result.grades().write_to(&mut status);
                if status.is_settled(&attempt.step) {
                    return Ok(());
                }
                if status.tries_left(step) == Some(0) {
                    return Err(Refusal::NoTriesLeft(attempt.step.clone()));
                }
            }
            result.add_attempt(attempt);
            Ok(())
        };
        let (session, result) = self.edit_result(session, add).await?;
        self.summarize(session, Some(lab), &result).await
    }

    /// Stores the override. The status shows it after [`Self::summarize`], or once the operator has seen it.
    pub async fn add_override(
        &self,
        session: &LabSession,
        lab: Option<&Lab>,
        decision: &Decision<'_>,
    ) -> Result<LabResult, Error> {
        let new = decision.check(session, lab, &self.with_relatives(session).await?)?;
        Ok(self.edit_result(session, |result| Ok(result.add_override(&new)?)).await?.1)
    }

    /// Writes the result's grades to the session's status, unless that has later ones.
    pub async fn summarize(
        &self,
        session: LabSession,
        lab: Option<&Lab>,
        result: &LabResult,
    ) -> Result<LabSession, Error> {
        let grades = result.spec.grades();
        let decide = |current: &LabSession| {
            let mut status = current.status.clone().unwrap_or_default();
            grades.write_to(&mut status);
            status.rescore(lab, current.is_ended() || grades.end.is_some());
            Ok(Change::Grades(status.into()))
        };
        self.update(session, decide).await
    }

    /// `edit` must change nothing the second time, since a write whose reply was lost is made again.
    async fn edit_result(
        &self,
        session: &LabSession,
        edit: impl Fn(&mut LabResultSpec) -> Result<(), Refusal>,
    ) -> Result<(LabSession, LabResult), Error> {
        let name = session.name_any();
        let mut retry = Retry::new("session", &name);
        loop {
            let attempt = async {
                let current = self.get(&name).await?;
                if current.uid() != session.uid() {
                    return Err(Error::Replaced(name.clone()));
                }
                let stored = self.find::<LabResult>(&name).await?;
                let mut result = LabResult::of(&current, stored.clone());
                edit(&mut result.spec)?;
                Ok(self
                    .call(write(&self.client, stored.as_ref(), &result))
                    .await?
                    .map(|result| (current, result)))
            };
            if let Some(written) = retry.settle(attempt.await).await? {
                return Ok(written);
            }
        }
    }
}
