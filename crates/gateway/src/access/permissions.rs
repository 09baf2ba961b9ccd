//! What each route asks of its caller, as an RBAC rule and as the links that will do in its place.

use serde::Deserialize;

use crate::link::Role;

/// What a request's path names.
#[derive(Clone, Deserialize)]
pub struct Target {
    pub ns: String,
    /// Empty on a route of the whole collection.
    #[serde(default)]
    pub name: String,
    /// Whether `name` is a class's, and not a session's.
    #[serde(skip)]
    pub is_class: bool,
}

pub trait Permission: 'static {
    const VERB: &'static str;
    /// As an RBAC rule writes it.
    const RESOURCE: &'static str;
    /// Whose links have this permission too.
    const ROLES: &'static [Role];
}

macro_rules! permissions {
    ($($name:ident: $verb:literal $resource:literal $(| $role:ident)*,)*) => {$(
        pub enum $name {}

        impl Permission for $name {
            const VERB: &'static str = $verb;
            const RESOURCE: &'static str = $resource;
            const ROLES: &'static [Role] = &[$(Role::$role),*];
        }
    )*};
}

permissions! {
    ListLabs: "list" "labs",
    List: "list" "labsessions",
    Get: "get" "labsessions",
    View: "get" "labsessions" | Learner,
    Watch: "watch" "labsessions" | Learner,
    Create: "create" "labsessions",
    Patch: "patch" "labsessions",
    Resume: "patch" "labsessions" | Learner | NamedInstructor,
    Extend: "patch" "labsessions" | Learner | Instructor,
    Restart: "patch" "labsessions" | Learner | Instructor,
    Reset: "patch" "labsessions" | Learner | Instructor,
    End: "patch" "labsessions" | Instructor,
    Check: "create" "labsessions/check" | Learner,
    Exec: "create" "labsessions/exec",
    Terminal: "create" "labsessions/exec" | Learner,
    Assist: "create" "labsessions/exec" | Helper,
    LinkSession: "create" "labsessions/link",
    LinkClass: "create" "labclasses/link",
    LinkMember: "create" "labsessions/link" | NamedInstructor,
    Trial: "create" "labsessions/link" | NamedInstructor,
    Grades: "get" "labclasses/grades" | Instructor,
    Course: "get" "labclasses/grades",
    Membership: "get" "labclasses/grades" | Member,
    History: "get" "labresults" | NamedInstructor,
    Override: "create" "labsessions/override" | NamedInstructor,
    Review: "create" "labsessions/review" | NamedInstructor,
    Erase: "create" "labsessions/erase",
    Roster: "update" "labclasses/roster",
    Readmit: "create" "labclasses/readmit" | NamedInstructor,
    Resend: "create" "labclasses/resend" | NamedInstructor,
    EndClass: "create" "labclasses/end" | NamedInstructor,
}
