use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, from_value, json};

use super::*;

const EPOCH: &str = "1970-01-01T00:00:00Z";

fn session(user: &str, phase: &str, reason: &str, steps: Value) -> LabSession {
    let ready =
        json!({"type": "Ready", "status": "", "reason": reason, "message": "", "lastTransitionTime": EPOCH});
    let status = json!({"phase": phase, "conditions": [ready], "steps": steps});
    from_value(json!({"metadata": {"name": phase}, "spec": {"lab": "intro", "user": user}, "status": status}))
        .unwrap()
}

fn pass(id: &str) -> Value {
    json!({"id": id, "passed": true, "attempts": 1, "passedAt": "1970-01-01T00:10:00Z"})
}

fn book(members: &[&str], sessions: &[LabSession], minute: i64) -> Gradebook {
    let members: Vec<_> = members.iter().map(|user| json!({"user": user})).collect();
    let class = LabClass::new("monday", from_value(json!({"lab": "intro", "members": members})).unwrap());
    let steps = ["one", "two"].map(|id| json!({"id": id, "title": id, "task": "", "check": "true"}));
    let lab = Lab::new("intro", from_value(json!({"steps": steps})).unwrap());
    Gradebook::new("intro", Some(&class), Some(&lab), sessions, Timestamp::from_second(minute * 60).unwrap())
}

#[test]
fn passes_merge_and_outlive_the_roster_and_the_step() {
    let mut other_lab = session("carol", "Ended", "Ended", json!([pass("one")]));
    other_lab.spec.lab = "other".parse().ok();
    let sessions = [
        session("bob", "Ready", "Ready", json!([pass("two")])),
        session("bob", "Ended", "Ended", json!([pass("one")])),
        session("alice", "Ended", "Ended", json!([pass("old")])),
        other_lab,
    ];
    let book = book(&["carol", "bob"], &sessions, 0);
    assert_eq!(book.learners[0].phase(), Some(Phase::Ready));
    let csv = String::from_utf8(book.to_csv().unwrap()).unwrap().replace('"', "");
    let expected = [
        "\u{feff}user,on roster,passed,out of,attempts,last pass (UTC),step one,step two,removed step old,name,group,overridden steps,points,max points",
        "bob,yes,2,2,2,1970-01-01 00:10:00,1,1,0,,,,2,2",
        "carol,yes,0,2,0,,0,0,0,,,,0,2",
        "alice,no,0,2,1,1970-01-01 00:10:00,0,0,1,,,,0,2",
    ];
    assert_eq!(csv.split_terminator("\r\n").collect::<Vec<_>>(), expected);
}

#[test]
fn json_numbers_steps_from_one_and_names_why_a_learner_is_stuck() {
    let steps = json!([pass("one"), {"id": "two", "passed": false, "attempts": 3}]);
    let learner = &json!(book(&["a"], &[session("a", "Ready", "Ready", steps)], 0))["learners"][0];
    assert_eq!(json!([learner["currentStep"], learner["stuck"]]), json!([2, "Checks"]));
}

#[test]
fn sessions_alone_are_enough() {
    let sessions = [session("alice", "Ended", "Ended", json!([pass("one")]))];
    let book =
        Gradebook::new(lab_name(None, &sessions).unwrap(), None, None, &sessions, Timestamp::UNIX_EPOCH);
    assert_eq!((book.learners[0].on_roster, book.learners[0].passed, book.total()), (None, 1, 1));
}

#[test]
fn a_learner_is_stuck_on_a_machine_on_checks_or_for_time() {
    let stuck = |phase, reason, steps, minute| {
        book(&["a"], &[session("a", phase, reason, steps)], minute).learners[0].stuck
    };
    let failing = json!([pass("one"), {"id": "two", "passed": false, "attempts": 3}]);
    assert_eq!(stuck("Starting", "Unschedulable", json!([]), 0), Some(Stuck::Machine));
    assert_eq!(stuck("Starting", "Booting", json!([]), 60), None);
    assert_eq!(stuck("Ready", "Ready", failing.clone(), 11), Some(Stuck::Checks { failed: 3 }));
    assert_eq!(stuck("Ended", "Ended", failing, 11), None);
    assert_eq!(stuck("Ready", "Ready", json!([pass("one")]), 29), None);
    assert_eq!(stuck("Ready", "Ready", json!([pass("one")]), 30), Some(Stuck::Time { minutes: 20 }));
    assert_eq!(stuck("Ready", "Ready", json!([pass("one"), pass("two")]), 600), None);
}

#[test]
fn a_member_who_came_back_is_judged_by_their_live_session() {
    let failing = |id| json!([{"id": id, "passed": false, "attempts": 3}]);
    let row = |earlier, live| {
        let sessions = [session("a", "Ended", "Ended", earlier), session("a", "Ready", "Ready", live)];
        let row = book(&["a"], &sessions, 0).learners.remove(0);
        (row.current_step, row.stuck_on)
    };
    assert_eq!(row(failing("one"), json!([])), (Some(1), None));
    assert_eq!(row(json!([pass("one"), pass("two")]), failing("one")), (Some(1), Some("one".into())));
    assert_eq!(row(json!([]), failing("two")), (Some(1), Some("two".into())), "as after a step is added");
}

#[test]
fn an_ended_row_keeps_what_it_was_out_of() {
    let mut ended = session("a", "Ended", "Ended", json!([pass("one"), pass("old")]));
    ended.status.as_mut().unwrap().out_of = Some(["one", "old", "untried"].map(String::from).to_vec());
    let marks = |book: Gradebook| (book.learners[0].passed, book.learners[0].out_of);
    assert_eq!(marks(book(&["a"], std::slice::from_ref(&ended), 0)), (2, 3));
    assert_eq!(marks(Gradebook::new("intro", None, None, &[ended], Timestamp::UNIX_EPOCH)), (2, 3));

    let mut of_the_release = session("a", "Ended", "Ended", json!([pass("one")]));
    of_the_release.status.as_mut().unwrap().score = Some("1/8".into());
    assert_eq!(marks(Gradebook::new("intro", None, None, &[of_the_release], Timestamp::UNIX_EPOCH)), (1, 8));
}

#[test]
fn a_course_adds_up_the_classes_that_each_learner_is_in() {
    let monday = book(&["=a", "b"], &[session("=a", "Ended", "Ended", json!([pass("one")]))], 0);
    let course = Course::new(&[("mon".into(), monday), ("tue".into(), book(&["=a"], &[], 0))]);
    let csv = String::from_utf8(course.to_csv().unwrap()).unwrap().replace('"', "");
    let header = "\u{feff}user,name,group,passed,out of,mon passed,mon out of,tue passed,tue out of,\
                  points,max points,mon points,mon max points,tue points,tue max points";
    assert_eq!(
        csv.lines().collect::<Vec<_>>(),
        [header, "'=a,,,1,4,1,2,0,2,1,4,1,2,0,2", "b,,,0,2,0,2,,,0,2,0,2,,"]
    );
}

fn mixed() -> Lab {
    let steps = "steps: [{id: read, title: t, task: t},
                         {id: bonus, title: t, task: t, check: x, points: 2, optional: true},
                         {id: fix, title: t, task: t, check: x, points: 3},
                         {id: ask, title: t, task: t, quiz: {choices: [a, b], answer: [2], tries: 3}}]";
    Lab::new("intro", serde_yaml::from_str(steps).unwrap())
}

#[test]
fn a_skipped_bonus_and_a_spent_quiz_leave_a_learner_finished_and_not_stuck() {
    let failed = |id| json!({"id": id, "passed": false, "attempts": 3});
    let row = |phase, steps| {
        let (sessions, later) = ([session("a", phase, phase, steps)], Timestamp::from_second(9000).unwrap());
        Gradebook::new("intro", None, Some(&mixed()), &sessions, later).learners.remove(0)
    };
    for phase in ["Ready", "Ended"] {
        let done = row(phase, json!([pass("read"), failed("bonus"), pass("fix"), failed("ask")]));
        assert_eq!((done.finished, done.current_step, done.stuck), (true, None, None));
        assert_eq!([done.passed, done.out_of, done.points, done.max_points], [1, 2, 3, 4]);
    }
    let begun = row("Ready", json!([pass("read"), pass("bonus")]));
    assert_eq!((begun.finished, begun.current_step, begun.stuck_on), (false, Some(3), Some("fix".into())));
    assert_eq!([begun.passed, begun.out_of, begun.points, begun.max_points], [0, 2, 2, 4]);
}

#[test]
fn an_ended_row_keeps_its_weights_and_a_member_with_no_session_has_the_labs() {
    let mut ended = session("a", "Ended", "Ended", json!([pass("bonus"), pass("fix")]));
    ended.status.as_mut().unwrap().rescore(Some(&mixed()), false);
    let mut edited = mixed();
    edited.spec.steps[2].points = Some(30);
    let class = LabClass::new("c", from_value(json!({"lab": "intro", "members": [{"user": "b"}]})).unwrap());
    for (lab, of_b) in [(Some(&edited), (0, 31)), (None, (0, 4))] {
        let book = Gradebook::new("intro", Some(&class), lab, &[ended.clone()], Timestamp::UNIX_EPOCH);
        let points: Vec<_> = book.learners.iter().map(|row| (row.points, row.max_points)).collect();
        assert_eq!(points, [of_b, (5, 4)]);
        let course = Course::new(&[("mon".into(), book.clone()), ("tue".into(), book)]);
        assert_eq!((course.learners[0].points, course.learners[0].max_points), (10, 8));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_name_becomes_a_formula_at_either_separator(user in "[-=+@＝ \t\r\n\",;a山]{1,8}") {
        let csv = book(&[&user], &[], 0).to_csv().unwrap();
        for separator in [b',', b';'] {
            let mut reader = ::csv::ReaderBuilder::new().delimiter(separator).flexible(true).from_reader(&*csv);
            let rows: Vec<_> = reader.records().map(Result::unwrap).collect();
            prop_assert_eq!(rows.len(), 1);
            prop_assert!(!rows[0].iter().any(|cell| cell.trim_start().starts_with(['=', '+', '-', '@', '＝'])));
        }
    }
}

#[test]
fn a_score_of_the_first_release_outlives_the_removal_of_a_passed_step() {
    let steps = "[{id: one, passed: true, attempts: 1}, {id: two, passed: true, attempts: 1}]";
    let session = format!(
        "{{metadata: {{}}, spec: {{lab: intro}}, status: {{phase: Ended, score: 2/2, steps: {steps}}}}}"
    );
    let lab = Lab::new(
        "intro",
        serde_yaml::from_str("steps: [{id: one, title: One, task: '', check: 'true'}]").unwrap(),
    );
    let book = Gradebook::new(
        "intro",
        None,
        Some(&lab),
        &[serde_yaml::from_str(&session).unwrap()],
        Timestamp::UNIX_EPOCH,
    );
    assert_eq!((book.learners[0].passed, book.learners[0].out_of), (2, 2));
}
