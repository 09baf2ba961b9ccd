//! What is asked of a guest once it is ready: scripts, checks, notices and file copies.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The body of `POST /v1/run`: a bash script to run to its end, with stdin closed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub script: String,
    pub timeout_seconds: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOutcome {
    /// The exit code as a shell gives it. Absent if the script timed out.
    pub code: Option<i32>,
    /// The end of each stream, at most [`OUTPUT_BYTES`](crate::limits::OUTPUT_BYTES).
    pub stdout: String,
    pub stderr: String,
}

/// The body of `POST /v1/check`: a grader to run in bash.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Check {
    pub script: String,
    /// Already multiplied by `time_scale`.
    pub timeout_seconds: u64,
    /// How many times slower than hardware this guest is.
    pub time_scale: u32,
}

impl Check {
    /// How long the grader may run.
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds)
    }

    /// How long it may wait for earlier graders to finish.
    pub fn queue_time(&self) -> Duration {
        self.timeout().min(Duration::from_secs(30) * self.time_scale.max(1))
    }

    /// How long a grader that timed out has to clean up, between TERM and KILL.
    pub fn grace(&self) -> Duration {
        Duration::from_secs(3) * self.time_scale.max(1)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckOutcome {
    pub verdict: Verdict,
    /// The end of what the grader printed, for the lab's author.
    #[serde(default)]
    pub output: String,
}

/// Decided by the grader's exit code and verdict files, never by what it prints.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "result")]
pub enum Verdict {
    Passed,
    NotYet {
        expected: String,
        found: String,
    },
    /// The grader broke or timed out, which says nothing about the answer.
    CouldNotCheck {
        reason: String,
    },
}

/// The body of `POST /v1/notice`: one line for every open terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    pub text: String,
}

/// The query of `GET` and `PUT /v1/files`, whose bodies are [archives](crate::archive).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileQuery {
    /// Absolute, or relative to `/root`.
    pub path: String,
}
