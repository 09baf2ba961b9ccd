//! Several classes as one table, with each learner's totals.

use std::collections::{BTreeMap, HashSet};

use serde::Serialize;

use super::{Gradebook, Row};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Course {
    pub classes: Vec<String>,
    /// Sorted by user.
    pub learners: Vec<CourseRow>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CourseRow {
    pub user: String,
    pub name: Option<String>,
    pub group: Option<String>,
    /// Over the classes that they are or were in.
    pub passed: usize,
    pub out_of: usize,
    pub points: usize,
    pub max_points: usize,
    /// One for each class.
    pub classes: Vec<Option<Marks>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Marks {
    pub passed: usize,
    pub out_of: usize,
    pub points: usize,
    pub max_points: usize,
}

impl Course {
    /// `classes` has each one's name.
    pub fn new(classes: &[(String, Gradebook)]) -> Self {
        let mut learners: BTreeMap<String, CourseRow> = BTreeMap::new();
        // Rosters may spell one learner with other capitals. Two spellings in one class are two people.
        let mut distinct = HashSet::new();
        for (_, book) in classes {
            let mut seen = HashSet::new();
            distinct.extend(
                book.learners
                    .iter()
                    .map(|row| row.user.to_lowercase())
                    .filter(|user| !seen.insert(user.clone())),
            );
        }
        let key = |user: &str| {
            Some(user.to_lowercase()).filter(|lower| !distinct.contains(lower)).unwrap_or(user.to_owned())
        };
        for (index, (_, book)) in classes.iter().enumerate() {
            for row in &book.learners {
                let total = learners.entry(key(&row.user)).or_insert_with(|| CourseRow {
                    user: row.user.clone(),
                    classes: vec![None; classes.len()],
                    ..CourseRow::default()
                });
                total.name = row.name.clone().or(total.name.take());
                total.group = row.group.clone().or(total.group.take());
                total.passed += row.passed;
                total.out_of += row.out_of;
                total.points += row.points;
                total.max_points += row.max_points;
                let Row { passed, out_of, points, max_points, .. } = *row;
                total.classes[index] = Some(Marks { passed, out_of, points, max_points });
            }
        }
        Self {
            classes: classes.iter().map(|(name, _)| name.clone()).collect(),
            learners: learners.into_values().collect(),
        }
    }
}
