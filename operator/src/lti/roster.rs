//! Puts a course's learners on its activities' rosters, so that the grid shows who has not started.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::api::Patch;
use labyard_api::{
    LabClass, Member, PlatformProblem, PlatformReason, RosterStatus, limits, names, stored_time,
};
use labyard_lti::services::Caller;
use labyard_machine::Key;
use serde_json::json;

use super::Context;
use crate::resources::Group;
use crate::runtime::api::{Error, call, patch_params};
use crate::runtime::queue::Priority::Normal;
use crate::runtime::queue::{Next, Turn};

const PERIOD: Duration = Duration::from_secs(900);
const RETRY: Duration = Duration::from_secs(30);
/// Lost races with launches, after which the platform is asked anew.
const WRITES: usize = 10;

/// When the platform is asked next. An activity that nobody is using costs it nothing.
fn due(class: &LabClass, is_in_use: bool, now: Timestamp) -> Option<Timestamp> {
    class.spec.lti.as_ref()?.roster_url.as_ref().filter(|_| !names::is_paused(&class.metadata))?;
    let Some(last) = class.status.as_ref().and_then(|status| status.roster.as_ref()) else {
        return Some(now);
    };
    let asked =
        names::annotation(&class.metadata, names::LTI_ROSTER_ASKED).and_then(|time| time.parse().ok());
    let asked = asked.map(|time| stored_time(time).0);
    let is_watched = asked.is_some_and(|time| now - PERIOD < time);
    let has_failed = last.problem.as_ref().is_some_and(|problem| !problem.reason.is_final());
    let pause = if has_failed && is_watched { Some(RETRY) } else { is_in_use.then_some(PERIOD) };
    let again = pause.and_then(|pause| last.asked_at.0.checked_add(pause).ok());
    asked.filter(|&time| last.asked_at.0 < time).into_iter().chain(again).min()
}

/// The class's roster with the platform's `learners`. `may_go` says who can be dropped for not being one of them.
fn merged(
    class: &LabClass,
    learners: &[Member],
    may_go: impl Fn(&str) -> bool,
) -> Result<Vec<Member>, PlatformProblem> {
    let listed: HashMap<&str, &Member> = learners.iter().map(|learner| (&*learner.user, learner)).collect();
    let known: HashSet<&str> = class.spec.members.iter().map(|member| &*member.user).collect();
    let kept = class.spec.members.iter().filter_map(|member| match listed.get(&*member.user) {
        Some(learner) => {
            Some(Member { name: learner.name.clone().or(member.name.clone()), ..member.clone() })
        }
        None => (!may_go(&member.user)).then(|| member.clone()),
    });
    let new =
        learners.iter().filter(|learner| !known.contains(&*learner.user) && !class.has_erased(&learner.user));
    let members: Vec<_> = kept.chain(new.cloned()).collect();
    // A part of them would fill the class, and keep out others who launch.
    if members.len() > limits::MEMBERS {
        let message = format!("the course has more than the {} learners that a class holds", limits::MEMBERS);
        return Err(PlatformProblem { reason: PlatformReason::Rejected, message });
    }
    Ok(members)
}

impl Context {
    /// The class, if its roster is due, or else when to look again.
    fn roster_due(&self, key: &Key) -> Result<Result<Arc<LabClass>, Next>, Error> {
        let class = self.classes.valid(key).filter(|class| class.spec.lti.is_some());
        let Some((moment, class)) = self.moment(&key.namespace)?.zip(class) else {
            return Ok(Err(Next::NEVER));
        };
        let is_in_use = self.sessions.find(Group::Class(key)).iter().any(|session| session.is_live());
        Ok(match due(&class, is_in_use, moment.now) {
            Some(time) if time <= moment.now => Ok(class),
            time => Err(time.map_or(Next::NEVER, Next::at)),
        })
    }

    /// Gives the problem if they do not fit.
    async fn add_learners(
        &self,
        asked: &LabClass,
        learners: &[Member],
    ) -> Result<Option<PlatformProblem>, Error> {
        let key = Key::of(&asked.metadata);
        let before: HashSet<&str> = asked.spec.members.iter().map(|member| &*member.user).collect();
        // Somebody who has launched keeps their row, and so does one whom an administrator added.
        let may_go = |user: &str| {
            before.contains(user)
                && asked.spec.lti.as_ref().is_some_and(|activity| activity.subject(user).is_some())
                && self.sessions.find(Group::Member(&key, Some(user))).is_empty()
        };
        for _ in 0..WRITES {
            let class =
                self.classes.refresh(&key).await?.filter(|class| class.metadata.uid == asked.metadata.uid);
            let class = class.ok_or(Error::Stale)?;
            let members = match merged(&class, learners, may_go) {
                Ok(members) if members != class.spec.members => members,
                unchanged => return Ok(unchanged.err()),
            };
            let patch = json!({"metadata": {"resourceVersion": class.metadata.resource_version}, "spec": {"members": members}});
            let api = self.classes.api(&key.namespace);
            match call("write the roster", api.patch(&key.name, &patch_params(), &Patch::Merge(patch))).await
            {
                Err(error) if error.is_conflict() => {}
                written => return written.map(|_| None),
            }
        }
        Err(Error::Stale)
    }
}

pub async fn schedule(context: Arc<Context>, key: Key, _: Turn) -> Result<Next, Error> {
    let class = match context.roster_due(&key)? {
        Ok(class) => class,
        Err(next) => return Ok(next),
    };
    class
        .spec
        .lti
        .iter()
        .for_each(|it| context.platform(&key.namespace, it).rosters.add(key.clone(), Normal));
    Ok(Next::NEVER)
}

pub async fn read(context: Arc<Context>, key: Key, _: Turn) -> Result<Next, Error> {
    let Ok(class) = context.roster_due(&key)? else { return Ok(Next::NEVER) };
    let Some((activity, url)) = class.spec.lti.as_ref().and_then(|it| Some((it, it.roster_url.as_ref()?)))
    else {
        return Ok(Next::NEVER);
    };
    let (services, asked_at) =
        (&context.platform(&key.namespace, activity).services, stored_time(Timestamp::now()));
    let learners = match context.credentials(&key.namespace, activity).await? {
        Ok((platform, keys)) => {
            services.roster(Caller { platform: &platform, keys: &keys, activity }, url).await
        }
        Err(failure) => Err(failure),
    };
    let problem = match learners {
        Ok(learners) => context.add_learners(&class, &learners).await?,
        Err(failure) => Some(failure.problem),
    };
    let mut roster = json!(RosterStatus { asked_at, problem: None });
    roster["problem"] = json!(problem);
    let (api, patch) =
        (context.classes.api(&key.namespace), Patch::Merge(json!({"status": {"roster": roster}})));
    context
        .classes
        .remember(call("write the status", api.patch_status(&key.name, &patch_params(), &patch)).await?);
    Ok(Next::NEVER)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn class(annotations: Value, members: Value, roster: Value) -> LabClass {
        let lti = json!({"registration": "lms", "issuer": "", "clientId": "", "deployment": "", "resourceLink": "", "rosterUrl": "u"});
        let spec = json!({"lab": "intro", "members": members, "lti": lti});
        serde_json::from_value(
            json!({"metadata": {"annotations": annotations}, "spec": spec, "status": {"roster": roster}}),
        )
        .unwrap()
    }

    #[test]
    fn a_roster_is_read_at_first_for_a_teacher_and_while_the_activity_is_in_use() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let next = |asked: i64, roster: &Value, is_in_use| {
            let class = class(json!({names::LTI_ROSTER_ASKED: at(asked)}), json!([]), roster.clone());
            due(&class, is_in_use, at(2010)).map(Timestamp::as_second)
        };
        let read = json!({"askedAt": at(2000)});
        let failed = json!({"askedAt": at(2000), "problem": {"reason": "Unreachable", "message": ""}});
        assert_eq!(next(0, &Value::Null, false), Some(2010));
        assert_eq!(
            [next(2000, &read, false), next(2000, &read, true), next(2005, &read, false)],
            [None, Some(2900), Some(2005)]
        );
        assert_eq!([next(2000, &failed, false), next(0, &failed, false)], [Some(2030), None]);
    }

    #[test]
    fn a_course_that_is_too_large_leaves_room_for_those_who_launch() {
        let learners: Vec<_> =
            (0..limits::MEMBERS).map(|n| Member { user: format!("lms:{n}"), ..Member::default() }).collect();
        let class = class(json!({}), json!([{"user": "lms:left"}]), Value::Null);
        assert_eq!(merged(&class, &learners, |_| true).unwrap(), learners);
        assert!(merged(&class, &learners, |_| false).is_err());
    }
}
