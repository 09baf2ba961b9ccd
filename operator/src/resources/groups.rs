//! The groups in which sessions are looked up, so that no lookup goes through all that have ever ended.

use labyard_api::{LabSession, Phase, names};
use labyard_machine::Key;

#[derive(Clone, Copy, Debug)]
pub enum Group<'a> {
    /// A class's sessions, ended ones included.
    Class(&'a Key),
    /// Those among them that one user has had.
    Member(&'a Key, Option<&'a str>),
    /// Those that continue or review this session.
    Successors(&'a Key),
    /// A namespace's sessions, without those that have ended or that failed unused.
    Live(&'a str),
    /// A namespace's ended sessions that keep a disk.
    KeepingDisk(&'a str),
    /// Those that an edit of this Lab can change.
    Lab(&'a Key),
}

impl Group<'_> {
    pub(super) fn tag(self) -> String {
        match self {
            Self::Class(class) => format!("class {class}"),
            Self::Member(class, user) => format!("member {class} {}", user.unwrap_or_default()),
            Self::Successors(session) => format!("after {session}"),
            Self::Live(namespace) => format!("live {namespace}"),
            Self::KeepingDisk(namespace) => format!("disk {namespace}"),
            Self::Lab(lab) => format!("lab {lab}"),
        }
    }
}

pub(super) fn tags(session: &LabSession) -> Vec<String> {
    let (key, status) = (Key::of(&session.metadata), session.status.as_ref());
    let class = names::annotation(&session.metadata, names::CLASS_LABEL).map(|name| key.sibling(name));
    let [lab, predecessor] = [session.spec.lab.as_ref(), session.predecessor()]
        .map(|name| name.map(|name| key.sibling(name.as_str())));
    let is_ended = session.phase() == Phase::Ended;
    let failed_unused = session.phase() == Phase::Failed && status.is_some_and(|it| it.in_use != Some(true));
    let has_final_score = is_ended && status.is_some_and(|status| status.out_of.is_some());
    let groups = [
        class.as_ref().map(Group::Class),
        class.as_ref().map(|class| Group::Member(class, session.spec.user.as_deref())),
        predecessor.as_ref().map(Group::Successors),
        (!is_ended && !failed_unused).then_some(Group::Live(&key.namespace)),
        status.and_then(|status| status.disk_kept_until.as_ref()).map(|_| Group::KeepingDisk(&key.namespace)),
        lab.as_ref().filter(|_| !has_final_score).map(Group::Lab),
    ];
    groups.into_iter().flatten().map(Group::tag).collect()
}
