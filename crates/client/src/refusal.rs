//! Why a session or a class cannot take what was asked of it.

use jiff::Timestamp;
use labyard_api::starting::Superseded;
use labyard_api::{CannotExtend, NoSuchMachine, TooManyOverrides, limits};

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the session has ended; start a new one")]
    Ended,
    #[error("the session is stopped; resume it")]
    Stopped,
    #[error("the session's machine has never worked, so there is nothing to restart; reset the session")]
    NeverWorked,
    #[error("the session has no machines yet; wait until it has started")]
    NoMachinesYet,
    #[error(transparent)]
    NoSuchMachine(#[from] NoSuchMachine),
    #[error(transparent)]
    CannotExtend(#[from] CannotExtend),
    #[error(transparent)]
    Superseded(#[from] Superseded),
    #[error("this session only shows a learner's files, so it is neither graded nor reset")]
    Review,
    #[error("the learner has been readmitted, and their work is now in the session {0}; use that one")]
    Continued(String),
    #[error("the session is still taking over from the learner's earlier one; try again in a moment")]
    TakingOver,
    #[error("the session has not ended; open it with its own link")]
    NotEnded,
    #[error(
        "the session's disk is not kept, so there are no files to open; `labyard history` still has its attempts"
    )]
    NoFiles,
    #[error("the session has no step {0}; it has {1}")]
    NoSuchStep(String, String),
    #[error("the quiz {0} has no tries left")]
    NoTriesLeft(String),
    #[error("an override needs a reason of 1 to {} characters", limits::REASON)]
    BadReason,
    #[error(transparent)]
    TooManyOverrides(#[from] TooManyOverrides),
    #[error("there is no class {0} in this namespace")]
    NoSuchClass(String),
    #[error("the class {0} takes the lab {1}, and that cannot change")]
    OtherLab(String, String),
    #[error("{0} is not on the roster of the class {1}; add them first")]
    NotAMember(String, String),
    #[error("{0} is not on the roster, and {1} is; capitals count")]
    OtherSpelling(String, String),
    #[error("the class {0} starts at {1}, and makes its members' sessions shortly before that")]
    NotStarted(String, Timestamp),
    #[error("the class {0} has ended; readmit all of it, with a new end if it had reached its own")]
    ClassEnded(String),
    #[error(
        "the class {0} is no activity of a learning platform, so its scores go nowhere; export them instead"
    )]
    NotAnActivity(String),
    #[error("the class's end must be in the future")]
    EndHasPassed,
    #[error("the session {0} is protected, so nothing was erased; set its spec.protect to false first")]
    Protected(String),
}
