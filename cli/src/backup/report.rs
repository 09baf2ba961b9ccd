//! What became of each object in a restore.

use std::collections::HashMap;

use anyhow::{Result, bail};

use crate::{output, text};

const KINDS: [&str; 4] = ["Lab", "LabPool", "LabClass", "LabSession"];

pub enum Outcome {
    Restored,
    Present,
    /// The cluster has its own, and this is how that differs.
    Different(&'static str),
    /// It is not restored, and this is why.
    Failed(String),
}

#[derive(Default)]
pub struct Report {
    /// By kind, in the order of the table's columns.
    counts: HashMap<String, [usize; 4]>,
    /// Sessions whose status does not show their grades yet.
    pub unsettled: usize,
}

impl Report {
    pub fn add(&mut self, kind: &str, name: &str, outcome: &Outcome) {
        let (column, warning) = match outcome {
            Outcome::Restored => (0, None),
            Outcome::Present => (1, None),
            Outcome::Different(how) => (2, Some(format!("{kind} {name} was left as it is: it {how}"))),
            Outcome::Failed(why) => (3, Some(format!("{kind} {name} was not restored: {why}"))),
        };
        self.counts.entry(kind.to_owned()).or_default()[column] += 1;
        warning.iter().map(|warning| text::line(warning)).for_each(output::warn);
    }

    pub fn table(&self) -> String {
        let row = |kind: &str| {
            let counts = self.counts.get(kind).copied().unwrap_or_default();
            [kind.to_owned()].into_iter().chain(counts.map(|count| count.to_string())).collect()
        };
        let kinds = KINDS.into_iter().chain(
            ["ConfigMap", "LtiRegistration"].into_iter().filter(|kind| self.counts.contains_key(*kind)),
        );
        output::table(&["KIND", "RESTORED", "PRESENT", "DIFFERENT", "FAILED"], kinds.map(row))
    }

    pub fn conclude(&self) -> Result<()> {
        let failed: usize = self.counts.values().map(|[.., failed]| failed).sum();
        if self.unsettled > 0 {
            bail!(
                "the operator has yet to show the grades of {}\nThey are stored, and appear once it runs. Check it with \
                 `labyard doctor`.",
                text::count(self.unsettled, "session")
            );
        }
        if failed > 0 {
            bail!("{} could not be restored; see the warnings above", text::count(failed, "object"));
        }
        Ok(())
    }
}
