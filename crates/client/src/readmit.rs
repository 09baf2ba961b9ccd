//! Sessions that follow from an ended one: a member's next, and an instructor's review.
//!
//! All who ask at once, the class controller among them, choose the same name, so only one of them creates it.

use std::collections::{HashMap, HashSet};

use futures::{StreamExt, stream};
use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::starting::RACES;
use labyard_api::{LabClass, LabSession, LabSessionSpec, Phase, State, members};

use crate::change::Change;
use crate::classes;
use crate::error::Error;
use crate::refusal::Refusal;
use crate::sessions::Sessions;
use crate::start::Started;
use crate::wire::{Readmission, ReadmitRequest};

/// Members who are being readmitted at one time.
const AT_ONCE: usize = 8;

impl Sessions {
    /// Gives each member a live session. One member's failure is reported in their entry, and stops no other's.
    pub async fn readmit(&self, class: &str, request: &ReadmitRequest) -> Result<Vec<Readmission>, Error> {
        let reopen = |class: &LabClass| match request.all {
            true => classes::reopening(class, request.ends_at, Timestamp::now()),
            false if class.has_ended(Timestamp::now()) => Err(Refusal::ClassEnded(class.name_any())),
            false => Ok(None),
        };
        let class = self.update_class(class, reopen).await?;
        let mut by_user: HashMap<String, Vec<LabSession>> = HashMap::new();
        for session in self.of_class(&class.name_any()).await?.items {
            by_user.entry(session.spec.user.clone().unwrap_or_default()).or_default().push(session);
        }
        let mut users = match request.all {
            true => class.spec.members.iter().map(|member| member.user.clone()).collect(),
            false => request.users.clone(),
        };
        let mut seen = HashSet::new();
        users.retain(|user| seen.insert(user.clone()));
        let work: Vec<_> =
            users.into_iter().map(|user| (by_user.remove(&user).unwrap_or_default(), user)).collect();
        Ok(stream::iter(work)
            .map(|(own, user)| self.readmit_one(&class, user, own))
            .buffered(AT_ONCE)
            .collect()
            .await)
    }

    async fn readmit_one(&self, class: &LabClass, user: String, own: Vec<LabSession>) -> Readmission {
        let mut outcome = Readmission { user, session: None, is_new: false, error: None };
        // The class starts a member's first session itself, when its time has come.
        if own.is_empty() && class.member(&outcome.user).is_some() {
            return outcome;
        }
        match self.admit(class, &outcome.user, own, &LabSessionSpec::default()).await {
            Ok(started) => {
                (outcome.session, outcome.is_new) = (Some(started.session.name_any()), started.is_new)
            }
            Err(Error::Api(kube::Error::Api(status))) => outcome.error = Some(status.message),
            Err(error) => outcome.error = Some(error.to_string()),
        }
        outcome
    }

    /// The member's live session, which is made if they have none. `own` are the user's sessions as last listed.
    pub(crate) async fn admit(
        &self,
        class: &LabClass,
        user: &str,
        own: Vec<LabSession>,
        asked: &LabSessionSpec,
    ) -> Result<Started, Error> {
        self.admit_as(class, user, own, |next| overlay(&mut next.spec, asked)).await
    }

    /// [`Self::admit`], where `prepare` has the last word on a session that is to be made.
    pub(crate) async fn admit_as(
        &self,
        class: &LabClass,
        user: &str,
        mut own: Vec<LabSession>,
        prepare: impl Fn(&mut LabSession),
    ) -> Result<Started, Error> {
        classes::require_member(class, user)?;
        let mut taken = HashSet::new();
        for _ in 0..RACES {
            own.retain(|session| session.class() == class.metadata.name.as_deref());
            taken.extend(own.iter().map(ResourceExt::name_any));
            let latest = members::in_order(own.iter().filter(|session| members::is_in(session, class))).pop();
            // A failed session or a review would keep the member's disk from the new one.
            for holder in own.iter().filter(|session| !session.is_ended()) {
                if holder.is_review() || !holder.is_live() {
                    self.update(holder.clone(), |_| Ok(Change::State(State::Ended))).await?;
                }
            }
            if let Some(live) = latest.filter(|latest| latest.is_live()) {
                return Ok(Started { session: live.clone(), is_new: false, undecodable: Vec::new() });
            }
            if let Some(start) =
                class.spec.start().filter(|&start| latest.is_none() && Timestamp::now() < start)
            {
                return Err(Refusal::NotStarted(class.name_any(), start).into());
            }
            let mut next = members::next_session(class, user, latest, &taken);
            prepare(&mut next);
            if let Some(session) = self.create(&next).await? {
                return Ok(Started { session, is_new: true, undecodable: Vec::new() });
            }
            taken.insert(next.name_any());
            own = self.of_user(Some(&class.spec.lab), user).await?.items;
        }
        Err(Error::NameConflict)
    }

    /// The session that shows an ended one's files, which is made unless it is there already.
    pub async fn review(&self, ended: &LabSession) -> Result<LabSession, Error> {
        if !ended.is_ended() {
            return Err(Refusal::NotEnded.into());
        }
        let mut taken = HashSet::new();
        for _ in 0..RACES {
            let relatives = self.with_relatives(ended).await?;
            match relatives
                .iter()
                .filter(|session| !session.is_ended())
                .min_by_key(|session| session.is_review())
            {
                Some(review) if review.is_review() => return Ok(review.clone()),
                Some(live) => return Err(Refusal::Continued(live.name_any()).into()),
                None => {}
            }
            // Whether a disk is kept shows only once the operator has seen the end.
            let is_ending = relatives.iter().any(|session| session.phase() != Phase::Ended);
            if !members::has_files(&relatives) && !is_ending {
                return Err(Refusal::NoFiles.into());
            }
            taken.extend(relatives.iter().map(ResourceExt::name_any));
            let review = members::review_of(members::in_order(&relatives).pop().unwrap_or(ended), &taken);
            if let Some(created) = self.create(&review).await? {
                return Ok(created);
            }
            taken.insert(review.name_any());
        }
        Err(Error::NameConflict)
    }
}

/// Lays what a start may ask for over what the class gives.
fn overlay(spec: &mut LabSessionSpec, asked: &LabSessionSpec) {
    spec.ttl.clone_from(&asked.ttl);
    spec.reference = asked.reference.clone().or(spec.reference.take());
    if let Some(asked) = &asked.machine {
        let machine = spec.machine.get_or_insert_default();
        machine.image = asked.image.clone().or(machine.image.take());
        if let Some(kind) = asked.disk.as_ref().and_then(|disk| disk.kind) {
            machine.disk.get_or_insert_default().kind = Some(kind);
        }
    }
}
