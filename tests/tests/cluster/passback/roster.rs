//! Names and Roles, and erasing somebody whom the platform still lists.

use labyard_tests::platform::{Course, Flavor, INSTRUCTOR, LEARNER};
use labyard_tests::{eventually, text};

use super::{course, is_down, pass};

/// Has the teacher open the activity until the grid lists this many, and gives them as "user name has-started".
async fn listed(course: &Course, count: usize) -> Vec<String> {
    course.platform.enroll("teacher", "Teacher", INSTRUCTOR);
    let what = format!("{count} rows");
    let rows = eventually(&what, async || {
        course.try_launch("teacher").await?;
        Some(course.rows().await).filter(|rows| rows.len() == count)
    });
    let line = |row| format!("{} {} {}", text(&row, "/user"), row["name"], row["session"].is_object());
    rows.await.into_iter().map(line).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn the_grid_lists_who_has_not_started_and_they_get_no_machine() {
    let lists = async |flavor| {
        let course = &course(flavor).await;
        let leave = |sub: &str| course.platform.records().people.get_mut(sub).unwrap().is_active = false;
        (10..35).for_each(|n| course.platform.enroll(&n.to_string(), &format!("<b>{n}\n"), LEARNER));
        leave("10");
        course.join("ada").await;
        let rows = listed(course, 25).await;
        assert_eq!([&rows[0], &rows[24]], [r#"lms:11 "<b>11" false"#, r#"lms:ada "Learner ada" true"#]);

        ["11", "ada"].into_iter().for_each(leave);
        assert!(listed(course, 24).await[23].starts_with("lms:ada"), "one who has launched keeps their row");
        assert_eq!(course.ns.list("LabSession").await.len(), 1);
        assert_eq!(course.platform.records().complaints, [""; 0]);

        is_down(course, Some(500));
        let class = course.class().await;
        eventually("the grid to say why the roster is old", async || {
            course.try_launch("teacher").await?;
            course
                .ns
                .labyard(["class", "status", &class])
                .await
                .success()
                .find("roster: the platform answered 500")
        })
        .await;
    };
    tokio::join!(lists(Flavor::Moodle), lists(Flavor::Canvas));
}

#[tokio::test(flavor = "multi_thread")]
async fn an_erased_learner_is_neither_sent_nor_listed_until_they_launch_again() {
    let course = &course(Flavor::Moodle).await;
    let (ada, bob) = tokio::join!(course.join("ada"), course.join("bob"));
    is_down(course, Some(503));
    for (sub, session) in [("ada", &ada), ("bob", &bob)] {
        pass(course, session).await;
        course.shows(sub, "Owed", Some("Unreachable")).await;
    }
    course.ns.labyard(["erase", "--user", "lms:ada", "--yes"]).await.success();
    is_down(course, None);
    course.ns.labyard(["class", "resend", &course.class().await, "--all"]).await.success();
    course.holds("bob", "1/3").await;
    course.platform.enroll("new", "New", LEARNER);
    assert_eq!(listed(course, 2).await, [r#"lms:bob "Learner bob" true"#, r#"lms:new "New" false"#]);
    assert!(!course.ns.list("LabClass").await[0].to_string().contains("lms:ada"));
    assert_eq!(course.platform.grade(course.activity, "ada").history, [""; 0]);

    pass(course, &course.join("ada").await).await;
    course.holds("ada", "1/3").await;
}
