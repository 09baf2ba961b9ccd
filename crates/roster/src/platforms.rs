//! What is known of the files that platforms export. To support another, add to these tables.
//!
//! Headings are written as [`plain`] leaves them.

use crate::Row;

/// Headings of the column of users. A later list counts only in a file that has none of the earlier ones.
pub const USERS: [&[&str]; 4] = [
    &["user", "username", "login", "email"],
    &["loginid", "sisloginid", "emailaddress", "メールアドレス", "ユーザー名"],
    &["benutzername", "anmeldename", "emailadresse", "identifiant", "adressedecourriel", "ユーザ名"],
    &["学籍番号", "学生番号", "matrikelnummer"],
];

/// The columns that make up a full name, in the order that they are joined. The first set that a file has counts.
pub const NAMES: &[&[&str]] = &[
    &["fullname"],
    &["氏名"],
    &["firstname", "lastname"],
    &["firstname", "surname"],
    &["givenname", "familyname"],
    &["vorname", "nachname"],
    &["vorname", "name"],
    &["prénom", "nomdefamille"],
    &["prénom", "nom"],
    &["姓", "名"],
    &["name"],
    &["displayname"],
    &["studentname"],
    &["student"],
    &["名前"],
];

/// Likewise for a group.
pub const GROUPS: &[&[&str]] = &[
    &["group"],
    &["groups"],
    &["section"],
    &["team"],
    &["gruppe"],
    &["gruppen"],
    &["groupe"],
    &["groupes"],
    &["グループ"],
    &["クラス"],
    &["班"],
];

/// Unlikely to be anybody's name, but not sure to head a column of users either.
pub const OTHER_HEADINGS: &[&str] = &[
    "name",
    "names",
    "fullname",
    "id",
    "userid",
    "users",
    "usernames",
    "emails",
    "student",
    "students",
    "studentid",
    "members",
    "roster",
    "名前",
    "氏名",
    "学籍番号",
];

/// The first word of a last row that is probably not a member.
pub const FOOTERS: &[&str] = &["total", "totals", "sum", "count", "合計"];

pub struct Platform {
    pub title: &'static str,
    /// A header that has all of these is this platform's.
    headings: &'static [&'static str],
    /// What it puts before each user.
    pub prefix: &'static str,
    /// A row that has this cell under this heading is not a learner.
    not_learners: &'static [(&'static str, &'static str)],
    /// Whether other tables follow, each under a title of one cell.
    pub has_sections: bool,
}

const PLAIN: Platform =
    Platform { title: "", headings: &[], prefix: "", not_learners: &[], has_sections: false };

const PLATFORMS: &[Platform] = &[
    Platform { title: "a Brightspace export", headings: &["endoflineindicator"], prefix: "#", ..PLAIN },
    Platform {
        title: "a Canvas gradebook",
        headings: &["student", "id", "sisloginid", "section"],
        not_learners: &[
            // The rows of posting policies and possible points, in any language.
            ("id", ""),
            ("student", "Student, Test"),
            ("student", "Test Student"),
        ],
        ..PLAIN
    },
    Platform {
        title: "a Teams attendance report",
        headings: &["participantid(upn)", "role"],
        not_learners: &[("role", "Organizer"), ("role", "Organiser")],
        has_sections: true,
        ..PLAIN
    },
    Platform { title: "a Japanese class list", headings: &["学籍番号", "氏名"], ..PLAIN },
];

impl Platform {
    pub fn of(head: &Row) -> Option<&'static Self> {
        PLATFORMS
            .iter()
            .find(|platform| platform.headings.iter().all(|heading| column(head, heading).is_some()))
    }

    /// The columns and cells that mark a row under this header as not a learner's.
    pub fn not_learners(&self, head: &Row) -> Vec<(usize, &'static str)> {
        self.not_learners.iter().filter_map(|&(heading, cell)| Some((column(head, heading)?, cell))).collect()
    }
}

/// A heading without its case, spaces and hyphens.
pub fn plain(heading: &str) -> String {
    plain_chars(heading).collect()
}

/// [`plain`] for comparing, which can stop at the first difference.
pub fn plain_chars(heading: &str) -> impl Iterator<Item = char> {
    let is_kept = |c: &char| !matches!(c, ' ' | '\u{3000}' | '-' | '_' | ':' | '*' | '#');
    heading.chars().filter(is_kept).flat_map(char::to_lowercase)
}

/// The first column that has this plain heading.
pub fn column(head: &Row, heading: &str) -> Option<usize> {
    head.cells.iter().find(|(_, cell)| plain_chars(cell).eq(heading.chars())).map(|(&column, _)| column)
}
