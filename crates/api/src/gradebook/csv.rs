//! Grades as CSV for spreadsheets: marked as UTF-8, with 1 for a pass, and no score such as 3/8, which they take
//! for a date.

use super::{Column, Course, Gradebook, Marks};

impl Gradebook {
    /// Programs find columns by their place, so new ones go at the end.
    pub fn to_csv(&self) -> Result<Vec<u8>, csv::Error> {
        let first =
            ["user", "on roster", "passed", "out of", "attempts", "last pass (UTC)"].map(String::from);
        let heading =
            |step: &Column| format!("{} {}", if step.removed { "removed step" } else { "step" }, step.id);
        let last = ["name", "group", "overridden steps", "points", "max points"].map(String::from);
        let rows = self.learners.iter().map(|row| {
            let last_pass = row.steps.iter().filter_map(|step| step.passed_at).max();
            let first = [
                inert(&row.user),
                row.on_roster.map_or("", |is_member| if is_member { "yes" } else { "no" }).to_owned(),
                row.passed.to_string(),
                row.out_of.to_string(),
                row.steps.iter().map(|step| i64::from(step.attempts)).sum::<i64>().to_string(),
                last_pass.map(|time| time.strftime("%F %T").to_string()).unwrap_or_default(),
            ];
            let passes = row.steps.iter().map(|step| u8::from(step.passed).to_string());
            let overridden: Vec<_> =
                row.steps.iter().filter(|step| step.overridden).map(|step| &*step.id).collect();
            let last = [&row.name, &row.group, &Some(overridden.join(" "))].map(optional);
            let points = [row.points, row.max_points].map(|points| points.to_string());
            first.into_iter().chain(passes).chain(last).chain(points).collect()
        });
        write(first.into_iter().chain(self.steps.iter().map(heading)).chain(last).collect(), rows)
    }
}

impl Course {
    /// A class that a learner is not in has empty cells.
    pub fn to_csv(&self) -> Result<Vec<u8>, csv::Error> {
        let first = ["user", "name", "group", "passed", "out of"].map(String::from);
        let headings =
            self.classes.iter().flat_map(|class| [format!("{class} passed"), format!("{class} out of")]);
        let last = ["points", "max points"].map(String::from).into_iter().chain(
            self.classes.iter().flat_map(|class| [format!("{class} points"), format!("{class} max points")]),
        );
        let rows = self.learners.iter().map(|row| {
            let totals = [row.passed, row.out_of].map(|count| count.to_string());
            let each = |pick: fn(Marks) -> [usize; 2]| {
                let cells = move |marks| pick(marks).map(|count| count.to_string());
                row.classes.iter().flat_map(move |marks| marks.map(cells).unwrap_or_default())
            };
            [inert(&row.user), optional(&row.name), optional(&row.group)]
                .into_iter()
                .chain(totals)
                .chain(each(|marks| [marks.passed, marks.out_of]))
                .chain([row.points, row.max_points].map(|points| points.to_string()))
                .chain(each(|marks| [marks.points, marks.max_points]))
                .collect()
        });
        write(first.into_iter().chain(headings).chain(last).collect(), rows)
    }
}

fn write(header: Vec<String>, rows: impl Iterator<Item = Vec<String>>) -> Result<Vec<u8>, csv::Error> {
    let mut writer = csv::WriterBuilder::new()
        .terminator(csv::Terminator::CRLF)
        // So that a spreadsheet which splits at semicolons cannot start a cell inside a name.
        .quote_style(csv::QuoteStyle::NonNumeric)
        .from_writer("\u{feff}".as_bytes().to_vec());
    std::iter::once(header).chain(rows).try_for_each(|row| writer.write_record(row))?;
    writer.into_inner().map_err(|error| error.into_error().into())
}

fn optional(text: &Option<String>) -> String {
    inert(text.as_deref().unwrap_or_default())
}

/// Text that neither a spreadsheet nor a terminal will obey. Japanese Excel also starts formulas at full-width signs.
fn inert(text: &str) -> String {
    let text = text.replace(char::is_control, " ");
    let is_formula = text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula { format!("'{text}") } else { text }
}
