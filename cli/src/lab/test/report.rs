//! The results of `lab test`, as a table, as data and as JUnit XML.

use std::time::Duration;

use serde::Serialize;

use crate::{output, text};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub labs: Vec<LabReport>,
}

#[derive(Debug, Default, Serialize)]
pub struct LabReport {
    pub lab: String,
    pub cases: Vec<Case>,
    /// Why the lab could not be tested to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// What weakens the proof without failing it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Case {
    pub step: String,
    /// `untouched`, `wrong/<name>`, `right/<name>`, `cheat/<name>` or `setup`.
    pub name: String,
    pub passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
    /// For a cheat that passes, the author's reason for accepting that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    pub seconds: f64,
}

impl Case {
    pub fn new(step: &str, name: &str, problem: Option<String>, took: Duration) -> Self {
        let seconds = took.as_millis() as f64 / 1000.0;
        let (step, name) = (step.to_owned(), name.to_owned());
        Self { step, name, passed: problem.is_none(), problem, accepted: None, seconds }
    }

    /// The problem under a heading that names the case.
    fn explain(&self, lab: &str) -> Option<String> {
        let problem = self.problem.as_deref()?;
        let (summary, detail) = problem.split_once('\n').unwrap_or((problem, ""));
        let explanation = format!(
            "{lab}, step {}: {} {summary}\n{}",
            self.step,
            text::line(&self.name),
            text::indent(detail, 4)
        );
        Some(explanation.trim_end().to_owned())
    }

    fn progress(&self, lab: &str) -> String {
        let took = text::duration(Duration::from_secs_f64(self.seconds));
        let accepted = if self.accepted.is_some() { " passes, which is accepted" } else { "" };
        match self.explain(lab) {
            None => {
                format!("ok      {lab}, step {}: {}{accepted} ({took})", self.step, text::line(&self.name))
            }
            Some(explanation) => format!("FAILED  {explanation}"),
        }
    }
}

impl Report {
    pub fn passed(&self) -> bool {
        self.labs.iter().all(|lab| lab.error.is_none() && lab.failures() == 0)
    }

    pub fn text(&self) -> String {
        let has_cheats =
            self.labs.iter().flat_map(|lab| &lab.cases).any(|case| case.name.starts_with("cheat"));
        let kinds = &["untouched", "wrong", "right", "cheat"][..3 + usize::from(has_cheats)];
        let rows: Vec<_> = self.labs.iter().flat_map(|lab| lab.rows(kinds)).collect();
        let mut parts = Vec::new();
        if !rows.is_empty() {
            let tallies = &["UNTOUCHED", "WRONG", "RIGHT", "CHEATS"][..kinds.len()];
            parts.push(output::table(&[&["LAB", "STEP"], tallies, &["TIME", "RESULT"]].concat(), rows));
        }
        parts.extend(
            self.labs.iter().flat_map(|lab| lab.cases.iter().filter_map(|case| case.explain(&lab.lab))),
        );
        let warnings = self.labs.iter().flat_map(|lab| &lab.warnings);
        parts.extend(warnings.map(|warning| format!("warning: {}", text::line(warning))));
        parts.push(self.labs.iter().map(LabReport::summary).collect::<Vec<_>>().join("\n"));
        parts.join("\n\n")
    }

    pub fn junit(&self) -> String {
        let suites: String = self.labs.iter().map(LabReport::junit).collect();
        format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n{suites}</testsuites>\n")
    }
}

impl LabReport {
    /// Also shows it, as progress.
    pub fn add(&mut self, case: Case) {
        output::note(case.progress(&self.lab));
        // A step is walked through again for each optional step before it.
        let after = self.cases.iter().rposition(|other| other.step == case.step);
        self.cases.insert(after.map_or(self.cases.len(), |index| index + 1), case);
    }

    fn failures(&self) -> usize {
        self.cases.iter().filter(|case| !case.passed).count()
    }

    fn rows(&self, kinds: &[&str]) -> impl Iterator<Item = Vec<String>> {
        self.cases.chunk_by(|a, b| a.step == b.step).map(|cases| {
            let tally = |kind: &str| {
                let of_kind = || cases.iter().filter(|case| case.name.starts_with(kind));
                match of_kind().count() {
                    0 => "-".to_owned(),
                    all => format!("{}/{all}", of_kind().filter(|case| case.passed).count()),
                }
            };
            let took = text::duration(Duration::from_secs_f64(cases.iter().map(|case| case.seconds).sum()));
            let result = if cases.iter().all(|case| case.passed) { "ok" } else { "FAILED" };
            let tallies = kinds.iter().map(|kind| tally(kind));
            [self.lab.clone(), cases[0].step.clone()]
                .into_iter()
                .chain(tallies)
                .chain([took, result.into()])
                .collect()
        })
    }

    fn summary(&self) -> String {
        let cases = text::count(self.cases.len(), "case");
        let accepted = self.cases.iter().filter(|case| case.accepted.is_some()).count();
        match (&self.error, self.failures()) {
            (None, _) if self.cases.is_empty() => {
                format!("{}: only pages, which have nothing to prove", self.lab)
            }
            (None, 0) if accepted > 0 => {
                format!(
                    "{}: {cases}, all judged fairly but for {}",
                    self.lab,
                    text::count(accepted, "accepted cheat")
                )
            }
            (None, 0) => format!("{}: {cases}, all judged fairly", self.lab),
            (None, failures) => format!("{}: {failures} of {cases} FAILED", self.lab),
            (Some(error), _) if self.cases.is_empty() => format!("{}: not tested: {error}", self.lab),
            (Some(error), failures) => {
                format!("{}: stopped after {cases} ({failures} failed): {error}", self.lab)
            }
        }
    }

    fn junit(&self) -> String {
        let lab = xml(&self.lab);
        let errors = usize::from(self.error.is_some());
        let (tests, failures) = (self.cases.len() + errors, self.failures());
        let mut suite = format!(
            "  <testsuite name=\"{lab}\" tests=\"{tests}\" failures=\"{failures}\" errors=\"{errors}\">\n"
        );
        for case in &self.cases {
            let (step, name, seconds) = (xml(&case.step), xml(&case.name), case.seconds);
            let accepted = case
                .accepted
                .as_deref()
                .map(|reason| format!("<system-out>passes, which is accepted: {}</system-out>", xml(reason)));
            let failure = case.problem.as_deref().map(|problem| element("failure", problem));
            let inside = failure.or(accepted).unwrap_or_default();
            suite += &format!(
                "    <testcase classname=\"{lab}.{step}\" name=\"{name}\" time=\"{seconds}\">{inside}</testcase>\n"
            );
        }
        if let Some(error) = &self.error {
            suite += &format!(
                "    <testcase classname=\"{lab}\" name=\"run\">{}</testcase>\n",
                element("error", error)
            );
        }
        if !self.warnings.is_empty() {
            suite += &format!("    <system-err>{}</system-err>\n", xml(&self.warnings.join("\n")));
        }
        suite + "  </testsuite>\n"
    }
}

fn element(tag: &str, text: &str) -> String {
    format!("<{tag} message=\"{}\">{}</{tag}>", xml(text.lines().next().unwrap_or_default()), xml(text))
}

/// XML cannot hold control characters or U+FFFE and U+FFFF, even escaped.
fn xml(raw: &str) -> String {
    let text = text::block(raw).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report(problem: Option<&str>, error: Option<&str>) -> Report {
        let cases = vec![
            Case::new("greet", "untouched", None, Duration::from_secs(1)),
            Case::new("greet", "right/echo", problem.map(String::from), Duration::from_secs(2)),
        ];
        let error = error.map(String::from);
        Report { labs: vec![LabReport { lab: "demo".into(), cases, error, warnings: Vec::new() }] }
    }

    #[test]
    fn a_lab_passes_only_when_tested_to_its_end_without_a_failure() {
        assert!(report(None, None).passed());
        assert!(!report(Some("was refused"), None).passed());
        assert!(!report(None, Some("interrupted")).passed());
    }

    #[test]
    fn the_table_is_followed_by_each_problem() {
        assert_eq!(
            report(Some("was refused\nfound: nothing"), None).text(),
            "LAB    STEP    UNTOUCHED   WRONG   RIGHT   TIME   RESULT\n\
             demo   greet   1/1         -       0/1     3.0s   FAILED\n\n\
             demo, step greet: right/echo was refused\n    found: nothing\n\n\
             demo: 1 of 2 cases FAILED"
        );
    }

    #[test]
    fn a_guests_text_cannot_break_the_xml() {
        let junit = report(Some("\"a\" & <b>\n\u{1}"), Some("gone")).junit();
        assert!(junit.contains(r#"tests="3" failures="1" errors="1""#), "{junit}");
        assert!(junit.contains("&quot;a&quot; &amp; &lt;b&gt;\n</failure>"), "{junit}");
    }
}
