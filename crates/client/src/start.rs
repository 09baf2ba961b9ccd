//! Starts a session at most once, however many callers ask at the same time.
//!
//! There is no lock: all callers choose the same name, and the API server lets one of them have it.
//! [`labyard_api::starting`] has the decisions.

use std::collections::HashSet;

use jiff::Timestamp;
use kube::ResourceExt;
use labyard_api::starting::{self, RACES};
use labyard_api::{LabClass, LabSession, ObjectName, State, members, names};

use crate::change::Change;
use crate::decode::{Listing, Undecodable};
use crate::error::Error;
use crate::refusal::Refusal;
use crate::sessions::Sessions;

#[derive(Debug)]
pub struct Started {
    pub session: LabSession,
    /// If not, the session existed already, and its spec may differ from the one that was asked for.
    pub is_new: bool,
    /// Sessions of the same user and lab that could not be considered for reuse.
    pub undecodable: Vec<Undecodable>,
}

impl Sessions {
    /// Creates `wanted`, unless it exists already.
    ///
    /// With a name, a session of that name is given back. With only a user, their live session of the same lab is.
    /// With neither, a session is always created, under a generated name. A user whose session in an open class is
    /// over is readmitted to that class.
    pub async fn start(&self, wanted: LabSession) -> Result<Started, Error> {
        match (&wanted.metadata.name, &wanted.spec.user) {
            (None, Some(user)) => self.start_for_user(&wanted, user).await,
            _ => self.start_by_name(wanted).await,
        }
    }

    /// Gives the user of `wanted` their live session of an open class, whose lab it must name.
    pub async fn start_in_class(&self, class: &str, wanted: &LabSession) -> Result<Started, Error> {
        let (class, user) = (self.class(class).await?, wanted.spec.user.as_deref().unwrap_or_default());
        if wanted.spec.lab.as_ref() != Some(&class.spec.lab) {
            return Err(Refusal::OtherLab(class.name_any(), class.spec.lab.to_string()).into());
        }
        if class.has_ended(Timestamp::now()) {
            return Err(Refusal::ClassEnded(class.name_any()).into());
        }
        let earlier = self.recent_of_user(Some(&class.spec.lab), user).await?.items;
        self.admit(&class, user, earlier, &wanted.spec).await
    }

    /// The open class that the latest of a user's `earlier` sessions belongs to, if they are still its member.
    async fn open_class(&self, earlier: &[LabSession], user: &str) -> Result<Option<LabClass>, Error> {
        for session in members::in_order(earlier).into_iter().rev() {
            let Some(name) = session.class() else { continue };
            let class = match self.find::<LabClass>(name).await {
                // A role that may only start sessions goes on doing that.
                Err(Error::Api(kube::Error::Api(status))) if status.code == 403 => None,
                found => found?,
            };
            let is_open =
                |class: &LabClass| !class.has_ended(Timestamp::now()) && class.member(user).is_some();
            if let Some(class) = class.filter(|class| is_open(class) && members::is_in(session, class)) {
                return Ok(Some(class));
            }
        }
        Ok(None)
    }

    async fn start_by_name(&self, mut wanted: LabSession) -> Result<Started, Error> {
        if wanted.metadata.name.is_none() {
            let stem = wanted.spec.lab.as_ref().map_or("session", ObjectName::as_str);
            wanted.metadata.generate_name = Some(format!("{:.50}-", stem.replace('.', "-")));
        }
        for _ in 0..RACES {
            if let Some(name) = &wanted.metadata.name
                && let Some(session) = self.find(name).await?
            {
                return Ok(Started { session, is_new: false, undecodable: Vec::new() });
            }
            if let Some(session) = self.create(&wanted).await? {
                return Ok(Started { session, is_new: true, undecodable: Vec::new() });
            }
        }
        Err(Error::NameConflict)
    }

    async fn start_for_user(&self, wanted: &LabSession, user: &str) -> Result<Started, Error> {
        let lab = wanted.spec.lab.as_ref();
        let mut taken = HashSet::new();
        for lost_races in 0..RACES {
            let Listing { items: earlier, undecodable } = match lost_races {
                0 => self.recent_of_user(lab, user).await?,
                _ => self.of_user(lab, user).await?,
            };
            if let Some(current) = starting::current(&earlier) {
                return Ok(Started { session: current.clone(), is_new: false, undecodable });
            }
            if let Some(class) = self.open_class(&earlier, user).await? {
                return self.admit(&class, user, earlier, &wanted.spec).await;
            }
            taken.extend(earlier.iter().map(ResourceExt::name_any));
            taken.extend(undecodable.into_iter().map(|session| session.name));
            let name = names::session(lab.map_or("", ObjectName::as_str), user, &taken);
            let mut named = wanted.clone();
            named.metadata.name = Some(name.clone());
            if let Some(created) = self.create(&named).await? {
                return self.end_duplicates(created, user).await;
            }
            taken.insert(name);
        }
        Err(Error::NameConflict)
    }

    /// Two callers choose different names if an earlier session is deleted between their lists. This ends all but
    /// one of the sessions that they made, and gives the one that is left.
    async fn end_duplicates(&self, created: LabSession, user: &str) -> Result<Started, Error> {
        // The cache has every session that was made before this one, and the maker of a later one will see both.
        let cached = self.cached_of_user(created.spec.lab.as_ref(), user);
        if cached.is_some_and(|all| all.iter().all(|other| !other.is_live() || other.uid() == created.uid()))
        {
            return Ok(Started { session: created, is_new: true, undecodable: Vec::new() });
        }
        for _ in 0..RACES {
            let Listing { items: sessions, undecodable } =
                self.of_user(created.spec.lab.as_ref(), user).await?;
            let Some(duplicate) = starting::surplus(&created, &sessions) else {
                let other = starting::current(&sessions).filter(|kept| kept.uid() != created.uid());
                return Ok(Started {
                    is_new: other.is_none(),
                    session: other.cloned().unwrap_or(created),
                    undecodable,
                });
            };
            self.patch(duplicate, &Change::State(State::Ended)).await?;
        }
        Err(Error::DuplicateConflict)
    }
}
