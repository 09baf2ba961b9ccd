//! Limits on running sessions. Those over a limit wait, and are let in oldest first.

use std::collections::HashMap;
use std::sync::Arc;

use labyard_api::{Finding, LabSession, Phase, Reason, SessionLimits, State};

use crate::cluster::Cluster;
use crate::runtime::Key;

pub fn holds_slot(session: &LabSession) -> bool {
    match session.phase() {
        Phase::Starting | Phase::Provisioning | Phase::Ready => true,
        Phase::Failed => session.status.as_ref().is_some_and(|status| status.in_use == Some(true)),
        Phase::Pending | Phase::Stopped | Phase::Ended => false,
    }
}

/// A session that waits for something else, such as its Lab, keeps nobody else waiting.
fn is_in_line(session: &LabSession) -> bool {
    let ready = session.ready_condition();
    let wants_to_run = session.spec.state.unwrap_or_default() == State::Running
        && session.metadata.deletion_timestamp.is_none();
    wants_to_run && ready.is_none_or(|ready| ready.reason == Reason::WaitingForSlot.as_str())
}

/// Goes down the line, and gives each session in it with what it must wait for, if anything.
/// `sessions` are one namespace's in order of arrival, and `also` is one that is only now joining the line.
fn line<'a>(
    sessions: &'a [Arc<LabSession>],
    also: Option<&Key>,
    limits: SessionLimits,
) -> Vec<(&'a LabSession, Option<Finding>)> {
    let user = |session: &'a LabSession| session.spec.user.as_deref().filter(|user| !user.is_empty());
    let mut by_user: HashMap<Option<&str>, usize> = HashMap::new();
    let (running, rest): (Vec<&LabSession>, Vec<_>) =
        sessions.iter().map(Arc::as_ref).partition(|session| holds_slot(session));
    running.iter().for_each(|session| *by_user.entry(user(session)).or_default() += 1);
    let mut total = running.len();

    let is_joining =
        |session: &LabSession| also.is_some_and(|key| session.metadata.name.as_ref() == Some(&key.name));
    let mut waiting: Vec<_> =
        rest.into_iter().filter(|session| is_in_line(session) || is_joining(session)).collect();
    waiting.sort_by_key(|session| session.metadata.creation_timestamp.as_ref().map(|time| time.0));
    let verdict = |session: &'a LabSession| {
        let own = by_user.entry(user(session)).or_default();
        let wait = if let Some(limit) =
            limits.per_user.filter(|&limit| user(session).is_some() && *own >= limit)
        {
            Some(format!(
                "Waiting for one of this user's sessions to end or stop: limits.perUser is {limit}."
            ))
        } else if let Some(limit) = limits.per_namespace.filter(|&limit| total >= limit) {
            Some(format!(
                "Waiting in line for a session in this namespace to end or stop: limits.perNamespace is {limit}."
            ))
        } else {
            (*own, total) = (*own + 1, total + 1);
            None
        };
        (session, wait.map(|message| Finding::no(Reason::WaitingForSlot, message)))
    };
    waiting.into_iter().map(verdict).collect()
}

fn sessions(cluster: &Cluster, namespace: &str) -> Vec<Arc<LabSession>> {
    cluster.sessions.in_namespace(namespace).iter().filter_map(|stored| stored.valid().cloned()).collect()
}

pub fn are_limited(cluster: &Cluster) -> bool {
    cluster.site.config.limits != SessionLimits::default()
}

/// What a session that wants to start must wait for.
pub fn wait(cluster: &Cluster, key: &Key) -> Option<Finding> {
    let sessions = sessions(cluster, &key.namespace);
    let line = line(&sessions, Some(key), cluster.site.config.limits);
    line.into_iter().find(|(session, _)| session.metadata.name.as_ref() == Some(&key.name))?.1
}

/// Wakes whoever can start, after a session has given up its slot or its place in line.
pub fn wake_next_in_line(
    cluster: &Cluster,
    key: &Key,
    old: Option<&Arc<LabSession>>,
    new: Option<&Arc<LabSession>>,
) {
    let counts = |session: Option<&Arc<LabSession>>| {
        session.is_some_and(|session| holds_slot(session) || is_in_line(session))
    };
    if are_limited(cluster) && counts(old) && !counts(new) {
        let sessions = sessions(cluster, &key.namespace);
        for (session, _) in
            line(&sessions, None, cluster.site.config.limits).iter().filter(|(_, wait)| wait.is_none())
        {
            cluster.queues.sessions.add(Key::of(&session.metadata));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admitted(sessions: &[(&str, &str, &str)], limits: &str) -> Vec<String> {
        let session = |(name, user, status): &(&str, &str, &str)| {
            let yaml = format!("{{metadata: {{name: {name}}}, spec: {{user: '{user}'}}, status: {status}}}");
            Arc::new(serde_yaml::from_str(&yaml).unwrap())
        };
        let sessions: Vec<_> = sessions.iter().map(session).collect();
        let line = line(&sessions, None, serde_yaml::from_str(limits).unwrap());
        line.iter()
            .filter(|(_, wait)| wait.is_none())
            .map(|(session, _)| session.metadata.name.clone().unwrap())
            .collect()
    }

    #[test]
    fn free_slots_go_to_those_who_came_first() {
        let sessions = [("z", "", "{phase: Ready}"), ("c", "", "{}"), ("a", "", "{}"), ("b", "", "{}")];
        assert_eq!(admitted(&sessions, "{perNamespace: 3, perUser: 1}"), ["c", "a"]);
    }

    #[test]
    fn a_user_over_their_own_limit_holds_nobody_else_up() {
        let sessions = [("a1", "alice", "{phase: Ready}"), ("a2", "alice", "{}"), ("b1", "bob", "{}")];
        assert_eq!(admitted(&sessions, "{perNamespace: 2, perUser: 1}"), ["b1"]);
    }
}
