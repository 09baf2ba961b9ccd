use super::*;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn graded(name: &str, passes: u32) -> Graded {
    let session = LabSession::new(name, Default::default()).into();
    Graded { session, counts: GradeCounts { passes, overrides: 0 }, passback: None }
}

fn standing(holder: Graded, earlier: Vec<Graded>) -> Standing {
    let score = Score { points: holder.counts.passes as usize, max_points: 3 };
    Standing { score, finished: false, column: String::new(), is_registered: true, holder, earlier }
}

/// Takes every step that is due, and gives what was sent as "score@second", or when to go on.
fn run(standing: &mut Standing, second: i64, failure: Option<PlatformReason>) -> Vec<String> {
    let mut done = Vec::new();
    loop {
        let (session, new) = match standing.next(at(second)) {
            Step::Record(graded, new) => (graded.session.clone(), new),
            Step::Send(sent) => {
                done.push(format!("{}@{}", sent.score, sent.sent_at.as_ref().unwrap().0.as_second()));
                let outcome = failure.map_or(Ok(()), |reason| Err(Failure::new(reason, "")));
                (standing.holder.session.clone(), after(&sent, outcome, at(second)))
            }
            Step::Wait(due) => return [done, vec![format!("wait {}", due.as_second())]].concat(),
            Step::Rest => return done,
        };
        let mut all = standing.earlier.iter_mut().chain([&mut standing.holder]);
        all.find(|graded| graded.session == session).unwrap().passback = Some(new);
    }
}

#[test]
fn every_override_is_sent_a_second_after_the_last_score_even_if_it_is_lower_or_the_same() {
    let member = &mut standing(graded("a", 2), vec![]);
    assert_eq!(run(member, 10, None), ["2/3@10"]);
    assert_eq!(run(member, 10, None), [""; 0]);
    (member.score.points, member.holder.counts) = (1, GradeCounts { passes: 1, overrides: 1 });
    assert_eq!(run(member, 10, None), ["wait 11"]);
    assert_eq!(run(member, 11, None), ["1/3@11"]);
    member.holder.counts.overrides = 2;
    assert_eq!(run(member, 5, None), ["1/3@12"], "the clock has gone back");
}

#[test]
fn a_failure_is_tried_again_for_ever_and_a_refusal_only_after_a_change() {
    let (member, down) = (&mut standing(graded("a", 1), vec![]), Some(PlatformReason::Unreachable));
    assert_eq!(run(member, 0, down), ["1/3@0", "wait 2"]);
    assert_eq!(run(member, 2, down), ["1/3@2", "wait 6"]);
    member.holder.passback.as_mut().unwrap().failures = Some(u32::MAX);
    assert_eq!(run(member, 1000, down), ["1/3@1000", "wait 1300"]);
    assert_eq!(run(member, 1300, Some(PlatformReason::NoGradeColumn)), ["1/3@1300"]);
    assert_eq!(run(member, 9000, None), [""; 0]);
    (member.column, member.is_registered) = ("new".into(), false);
    assert_eq!(run(member, 9000, Some(PlatformReason::NotRegistered)), ["1/3@9000"]);
    member.is_registered = true;
    assert_eq!(run(member, 9001, None), ["1/3@9001"]);
}

#[test]
fn deleting_a_members_latest_session_does_not_lower_their_grade() {
    let mut first = standing(graded("a", 1), vec![]);
    run(&mut first, 0, Some(PlatformReason::Unreachable));
    let mut both = standing(graded("b", 3), vec![first.holder]);
    assert_eq!(run(&mut both, 1, None), ["3/3@1"]);
    let left = &mut standing(both.earlier.remove(0), vec![]);
    assert_eq!(run(left, 9, None), [""; 0]);
    left.holder.counts.overrides = 1;
    assert_eq!(run(left, 9, None), ["1/3@9"]);
}
