//! Decides whether a grader treated one case fairly.

use std::collections::BTreeSet;

use labyard_protocol::Verdict;

/// What a fair grader says of a case.
#[derive(Clone, Copy, Debug)]
pub enum Wanted<'a> {
    Pass,
    /// A refusal that mentions each of these texts.
    Refusal(&'a [String]),
}

/// Gives the first way in which the check was unfair, if there is one. `changed` lists what it altered.
pub fn misjudgement(wanted: Wanted<'_>, verdict: &Verdict, changed: &[String]) -> Option<String> {
    let unfair = match (wanted, verdict) {
        (_, Verdict::CouldNotCheck { reason }) => Some(format!("could not be checked\n{reason}")),
        (Wanted::Pass, Verdict::Passed) => None,
        (Wanted::Pass, Verdict::NotYet { expected, found }) => {
            Some(format!("was refused\n{}", reason(expected, found)))
        }
        (Wanted::Refusal(_), Verdict::Passed) => Some("passed, but should have been refused".to_owned()),
        (Wanted::Refusal(texts), Verdict::NotYet { expected, found }) => {
            let said = reason(expected, found);
            let missing = texts.iter().find(|text| !said.contains(text.as_str()));
            missing.map(|text| format!("was refused for another reason than `{text}`\n{said}"))
        }
    };
    unfair.or_else(|| {
        (!changed.is_empty()).then(|| format!("was changed by the check\n{}", changed.join("\n")))
    })
}

/// The first few of the things that `changed` during a check, but for those that change `by_itself`.
pub fn blamed(changed: &str, by_itself: &str) -> Vec<String> {
    // A job that is left running may number what it makes.
    let unnumbered = |thing: &str| thing.replace(|c: char| c.is_ascii_digit(), "");
    let excused: BTreeSet<_> = by_itself.lines().map(unnumbered).collect();
    changed
        .lines()
        .filter(|thing| !excused.contains(&unnumbered(thing)))
        .take(10)
        .map(str::to_owned)
        .collect()
}

pub fn no_right_answer(step: &str) -> String {
    format!(
        "is missing, so nothing shows that the step can be passed\nPut the commands that solve it in \
         steps/{step}/right/NAME.sh. Those that its task.md gives are a good start."
    )
}

pub fn reason(expected: &str, found: &str) -> String {
    format!("expected: {expected}\nfound: {found}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn not_yet() -> Verdict {
        Verdict::NotYet { expected: "two rules".into(), found: "one rule".into() }
    }

    #[test]
    fn a_refusal_must_give_every_stated_reason() {
        let judge = |texts: &[&str]| {
            let texts: Vec<_> = texts.iter().map(|text| text.to_string()).collect();
            misjudgement(Wanted::Refusal(&texts), &not_yet(), &[])
        };
        assert_eq!(judge(&["two rules", "found: one"]), None);
        assert!(judge(&["two rules", "found: two"]).unwrap().contains("`found: two`"));
    }

    #[test]
    fn a_broken_grader_does_not_count_as_a_refusal() {
        let broken = Verdict::CouldNotCheck { reason: "exit 127".into() };
        assert!(misjudgement(Wanted::Refusal(&[]), &broken, &[]).unwrap().contains("exit 127"));
    }

    #[test]
    fn a_check_is_not_blamed_for_what_changes_without_it() {
        assert_eq!(blamed("/etc/x\n/srv/job-12\n/srv/tick\n", "/srv/job-9\n/srv/tick\n"), ["/etc/x"]);
    }

    #[test]
    fn the_right_verdict_does_not_excuse_a_change() {
        assert_eq!(misjudgement(Wanted::Pass, &Verdict::Passed, &[]), None);
        assert!(
            misjudgement(Wanted::Pass, &Verdict::Passed, &["/root/x".into()]).unwrap().contains("/root/x")
        );
    }
}
