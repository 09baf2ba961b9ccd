//! How an instructor's visit to a learner's terminal is named and recorded. Nothing here does I/O.

use jiff::Timestamp;
use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::ObjectMeta;
use kube::{Resource, ResourceExt};
use labyard_api::{LabSession, limits, names};
use labyard_protocol::printable_line;

pub struct Visit<'a> {
    /// As Kubernetes knows them.
    pub by: &'a str,
    pub terminal: &'a str,
    /// If the session's machines have names.
    pub machine: Option<&'a str>,
    pub is_watching: bool,
}

impl Visit<'_> {
    /// What the learner sees. Of a ServiceAccount that is only its own name.
    pub fn name(&self) -> &str {
        let account = self.by.strip_prefix("system:serviceaccount:").and_then(|rest| rest.split_once(':'));
        account.map_or(self.by, |(_namespace, name)| name)
    }

    pub fn note(&self) -> String {
        let verb = if self.is_watching { "watched" } else { "joined" };
        let place = self.machine.map(|machine| format!(" on {machine}")).unwrap_or_default();
        format!("{} {verb} the terminal {}{place}.", printable_line(self.by, limits::USER), self.terminal)
    }

    /// Visits that differ in nothing but seconds get one name, so a connection that keeps dropping makes few Events.
    pub fn event(&self, session: &LabSession, now: Timestamp) -> Event {
        let (note, minute) = (self.note(), (now.as_second() / 60).to_string());
        let name = names::hashed(&session.name_any(), &[&session.uid().unwrap_or_default(), &note, &minute]);
        Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            type_: Some("Normal".into()),
            reason: Some(if self.is_watching { "TerminalWatched" } else { "TerminalJoined" }.into()),
            note: Some(note),
            action: Some("Assist".into()),
            regarding: Some(session.object_ref(&())),
            event_time: Some(MicroTime(now)),
            reporting_controller: Some("labyard.dev/gateway".into()),
            reporting_instance: Some("gateway".into()),
            ..Event::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reconnection_is_the_same_visit_and_joining_is_another() {
        let session = LabSession::new("ada", Default::default());
        let name = |is_watching, second| {
            let visit = Visit { by: "grace", terminal: "main", machine: None, is_watching };
            visit.event(&session, Timestamp::from_second(second).unwrap()).metadata.name
        };
        assert_eq!(name(true, 0), name(true, 59));
        assert_ne!(name(true, 0), name(true, 60));
        assert_ne!(name(true, 0), name(false, 0));
    }
}
