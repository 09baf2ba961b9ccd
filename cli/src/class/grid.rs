//! Lays out a gradebook for a terminal. Marks are ASCII, since CJK terminals draw ticks and boxes twice as wide.

use labyard_api::gradebook::{Cell, Gradebook, Row, Stuck};
use labyard_api::{LabClass, PassbackState, Phase};
use unicode_width::UnicodeWidthChar;

use crate::{output, text};

const LEGEND: &str = "# passed   1-9 failed checks   > working on it   . not reached   + x overridden";

/// Those who are stuck come first. With `screen`, as columns and rows, the grid is cut to fit.
pub fn draw(name: &str, class: Option<&LabClass>, book: &Gradebook, screen: Option<(u16, u16)>) -> String {
    let mut rows: Vec<&Row> = book.learners.iter().collect();
    rows.sort_by_key(|row| row.stuck.is_none());
    let count = |holds: fn(&Row) -> bool| book.learners.iter().filter(|row| holds(row)).count();
    let mut lines = vec![format!(
        "Class {name}, lab {}: {}, {} ready, {} finished, {} stuck",
        book.lab,
        text::count(count(|row| row.on_roster != Some(false)), "member"),
        count(|row| row.phase() == Some(Phase::Ready)),
        count(|row| row.finished),
        count(|row| row.stuck.is_some()),
    )];
    match class.map(|class| class.status.as_ref().and_then(|status| status.conditions.first())) {
        None => lines.push("The class has been deleted. Its sessions keep their grades.".to_owned()),
        Some(None) => lines.push("The operator has not answered yet.".to_owned()),
        Some(Some(ready)) if ready.status == "True" => {}
        Some(Some(ready)) => lines.push(text::line(&format!("{}: {}", ready.reason, ready.message))),
    }
    let roster = class.and_then(|class| class.status.as_ref()?.roster.as_ref()?.problem.as_ref());
    lines.extend(roster.map(|problem| text::line(&format!("The platform's roster: {}", problem.message))));
    lines.push(String::new());

    // The header, a count of hidden rows, a gap, the legend and the cursor take a line each.
    let room = screen.map_or(usize::MAX, |(_, height)| usize::from(height).saturating_sub(lines.len() + 5));
    let numbers: Vec<_> = (1..=book.total()).map(|number| (number % 10).to_string()).collect();
    let numbers = numbers.join(" ");
    let is_activity =
        class.is_some_and(|class| class.spec.lti.is_some()) || count(|row| row.passback.is_some()) > 0;
    let mut header = vec!["USER", &numbers, "SCORE", "PHASE", "NOTE"];
    header.splice(3..3, is_activity.then_some("PLATFORM"));
    let table = output::table(&header, rows.iter().take(room).map(|row| cells(row, book, is_activity)));
    lines.extend(table.lines().map(str::to_owned));
    if rows.len() > room {
        lines.push(format!("and {} more; --once shows all", rows.len() - room));
    }
    lines.extend([String::new(), LEGEND.to_owned()]);
    if let Some((width, _)) = screen {
        lines.iter_mut().for_each(|line| clip(line, width.into()));
    }
    lines.join("\n")
}

fn cells(row: &Row, book: &Gradebook, is_activity: bool) -> Vec<String> {
    let mark = |(index, step): (usize, &Cell)| match step.attempts {
        _ if step.overridden => if step.passed { "+" } else { "x" }.to_owned(),
        _ if step.passed => "#".to_owned(),
        failed @ 1.. => failed.min(9).to_string(),
        _ if row.current_step == Some(index + 1) && row.phase() == Some(Phase::Ready) => ">".to_owned(),
        _ => ".".to_owned(),
    };
    let marks: Vec<_> = row.steps.iter().take(book.total()).enumerate().map(mark).collect();
    let phase = row.phase().map_or("-".to_owned(), |phase| phase.to_string());
    let score = format!("{}/{}", row.points, row.max_points);
    if !is_activity {
        return vec![row.user.clone(), marks.join(" "), score, phase, note(row)];
    }
    // A platform's ids mean nothing to a teacher.
    let who = row.name.as_ref().map_or(row.user.clone(), |name| format!("{name} ({})", row.user));
    let own = if row.session.is_none() { "has not started".to_owned() } else { note(row) };
    let why = row.passback.as_ref().and_then(|passback| passback.message.clone());
    let notes: Vec<_> = [own].into_iter().chain(why).filter(|note| !note.is_empty()).collect();
    vec![who, marks.join(" "), score, platform(row).to_owned(), phase, notes.join("; ")]
}

fn platform(row: &Row) -> &'static str {
    match row.passback.as_ref().map(|passback| (passback.state, passback.reason)) {
        None => "-",
        Some((PassbackState::Delivered, _)) => "has it",
        Some((PassbackState::Owed, None)) => "sending",
        Some((PassbackState::Owed, Some(_))) => "RETRYING",
        Some((PassbackState::Refused, _)) => "REFUSED",
        Some((PassbackState::Superseded, _)) => "has another",
    }
}

fn note(row: &Row) -> String {
    let reason = row.session.as_ref().and_then(|session| session.reason.as_deref()).unwrap_or_default();
    let message = row.session.as_ref().and_then(|session| session.message.as_deref()).unwrap_or_default();
    let why_not_ready = || format!("{reason}: {message}");
    match (row.stuck, &row.stuck_on, row.phase()) {
        (Some(Stuck::Machine), ..) => format!("STUCK on {}", why_not_ready()),
        (Some(stuck @ Stuck::Grader), Some(step), _) => {
            format!("STUCK on {step}: {stuck}: {}", row.broken_check.as_deref().unwrap_or_default())
        }
        (Some(stuck), Some(step), _) => format!("STUCK on {step}: {stuck}"),
        _ if row.on_roster == Some(false) => "removed from the roster".to_owned(),
        (.., None) => "no session yet".to_owned(),
        (.., Some(Phase::Ended)) if row.has_files => format!("{reason}; files kept"),
        (.., Some(phase)) if phase.to_string() == reason => String::new(),
        (.., Some(Phase::Pending)) if !reason.is_empty() => why_not_ready(),
        _ => reason.to_owned(),
    }
}

fn clip(line: &mut String, columns: usize) {
    let mut used = 0;
    let end = line.find(|character: char| {
        used += character.width().unwrap_or(0);
        used > columns
    });
    line.truncate(end.unwrap_or(line.len()));
}

#[cfg(test)]
mod tests {
    use labyard_api::{Lab, LabSession};
    use serde_json::{Value, from_value, json};
    use unicode_width::UnicodeWidthStr;

    use super::*;

    fn grid(screen: Option<(u16, u16)>) -> String {
        let session = |user: &str, phase: &str, reason: &str, steps: Value| -> LabSession {
            let time = "1970-01-01T00:00:00Z";
            let ready = json!({"type": "Ready", "status": "", "reason": reason, "message": "空きがない", "lastTransitionTime": time});
            let status = json!({"phase": phase, "conditions": [ready], "steps": steps});
            from_value(json!({"metadata": {}, "spec": {"lab": "intro", "user": user}, "status": status}))
                .unwrap()
        };
        let sessions = [
            session("alice", "Ready", "Ready", json!([{"id": "one", "passed": true, "attempts": 2}])),
            session("bob", "Starting", "Unschedulable", json!([])),
            session("山田 太郎", "Ready", "Ready", json!([{"id": "one", "passed": false, "attempts": 12}])),
        ];
        let steps = ["one", "two"].map(|id| json!({"id": id, "title": id, "task": "", "check": "true"}));
        let lab = Lab::new("intro", from_value(json!({"steps": steps})).unwrap());
        draw(
            "monday",
            None,
            &Gradebook::new("intro", None, Some(&lab), &sessions, Default::default()),
            screen,
        )
    }

    #[test]
    fn the_stuck_come_first_and_wide_names_line_up() {
        let expected = [
            "USER        1 2   SCORE   PHASE      NOTE",
            "bob         . .   0/2     Starting   STUCK on Unschedulable: 空きがない",
            "山田 太郎   9 .   0/2     Ready      STUCK on one: 12 failed checks",
            "alice       # >   1/2     Ready",
        ];
        assert_eq!(grid(None).lines().skip(3).take(4).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_small_screen_is_never_overrun() {
        let grid = grid(Some((64, 9)));
        assert!(grid.lines().count() < 9 && grid.lines().all(|line| line.width() <= 64), "{grid}");
        assert!(grid.contains("bob") && grid.contains("and 2 more"), "{grid}");
    }
}
