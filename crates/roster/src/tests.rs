//! Rosters from bytes to members.

use std::io::{Cursor, Write};

use clap::Parser;
use encoding_rs::{SHIFT_JIS, WINDOWS_1252};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn roster(bytes: impl AsRef<[u8]>, flags: &str) -> Result<Roster, String> {
    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        hints: Hints,
    }
    let hints = Line::parse_from(["import"].into_iter().chain(flags.split_whitespace())).hints;
    parse(bytes.as_ref(), &hints).map_err(|error| format!("{error:#}"))
}

fn users(bytes: impl AsRef<[u8]>, flags: &str) -> Result<Vec<String>, String> {
    Ok(roster(bytes, flags)?.members.into_iter().map(|member| member.user).collect())
}

/// Each member as `user|name|group`.
fn described(bytes: impl AsRef<[u8]>, flags: &str) -> Vec<String> {
    let describe =
        |Member { user, name, group }| [Some(user), name, group].map(Option::unwrap_or_default).join("|");
    roster(bytes, flags).unwrap().members.into_iter().map(describe).collect()
}

#[test]
fn each_platforms_export_gives_its_learners_and_their_names() {
    let brightspace = "\u{feff}OrgDefinedId,Username,Last Name,First Name,Quiz Points Grade,End-of-Line Indicator\r\n\
                       #0042,#alice,Doe,Alice,,#\r\n#0043,#zoe,Roe,Zoë,3,#\r\n";
    assert_eq!(described(brightspace, ""), ["alice|Alice Doe|", "zoe|Zoë Roe|"]);
    assert_eq!(users(brightspace, "--column OrgDefinedId").unwrap(), ["0042", "0043"]);

    let canvas = "Student,ID,SIS User ID,SIS Login ID,Section,Quiz (1)\n,,,,,Manual Posting\n    Points Possible,,,,,5.00\n\
                  \"Doe, Alice\",11,0042,alice,A,4.00\n\"Student, Test\",12,,9be1f0,A and B,\n";
    for flags in ["", "--skip-rows 2-3,5"] {
        assert_eq!(described(canvas, flags), ["alice|Doe, Alice|A"]);
    }
    assert_eq!(described(canvas.replace("\"Doe, Alice\"", ""), ""), ["alice||A"]);
    assert!(roster(canvas, "").unwrap().notes[2].starts_with("Left out row 5, [\"Student, Test\""));

    let moodle = "Vorname,Nachname,E-Mail-Adresse,Gruppen\nAlice,Doe,alice@example.org,Montag\n";
    assert_eq!(described(moodle, ""), ["alice@example.org|Alice Doe|Montag"]);
    assert_eq!(described("Benutzername\r\nalice\r\nbob\r\n", ""), ["alice||", "bob||"]);

    let japanese = "科目,演習\n担当,鈴木\nNo.,学籍番号,氏名,氏名カナ\n1,0042,山田　太郎,ヤマダ　タロウ\n";
    assert_eq!(described(SHIFT_JIS.encode(japanese).0, ""), ["0042|山田　太郎|"]);

    let teams = "\u{feff}1. Summary\nMeeting title\tMonday\n\n2. Participants\n\
                 Name\tFirst Join\tEmail\tParticipant ID (UPN)\tRole\n\
                 Host\t1/2/30, 9:00\thost@x\thost@x\tOrganizer\nAlice Doe\t1/2/30, 9:01\talice@x\ta1@x\tPresenter\n\n\
                 3. In-Meeting Activities\nName\tJoin Time\tEmail\tRole\nAlice Doe\t1/2/30, 9:01\talice@x\tPresenter\n";
    let teams: Vec<u8> = teams.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(described(teams, ""), ["alice@x|Alice Doe|"]);
}

#[test]
fn a_platforms_habits_are_not_applied_to_other_files() {
    assert_eq!(users("Student,Login,Role\nTest Student,#1,Organizer\n", "").unwrap(), ["#1"]);
    assert_eq!(users("学籍番号,氏名,メールアドレス\n0042,山田,yamada@x\n", "").unwrap(), ["yamada@x"]);
}

#[test]
fn flags_overrule_the_columns_of_names_and_groups() {
    let text = "login,Name,Given,Family,Group,Room\nalice,Al,Alice,Doe,A,101\nbob,,,Roe,,\n";
    assert_eq!(described(text, ""), ["alice|Al|A", "bob||"]);
    let flags = "--name-column given --name-column 4 --group-column Room";
    assert_eq!(described(text, flags), ["alice|Alice Doe|101", "bob|Roe|"]);
    assert_eq!(described(text, "--name-column none")[0], "alice||A");
    assert_eq!(described("alice,Al\n", "--column 1 --name-column 2"), ["alice|Al|"]);
    for missing in ["--group-column Team", "--group-column 7"] {
        assert!(users(text, missing).unwrap_err().contains("for --group-column"));
    }
}

#[test]
fn a_name_is_cut_to_its_limit_and_kept_on_one_line() {
    let text = format!("user,name,group\nalice,{},\"A\nB\"\n", "山".repeat(limits::LABEL + 1));
    assert_eq!(described(text, ""), [format!("alice|{}|A B", "山".repeat(limits::LABEL))]);
}

#[test]
fn the_first_row_of_a_bare_column_is_never_guessed_in_silence() {
    let notes = |flags| roster("Kennung\nalice\nbob\n", flags).unwrap().notes;
    for flags in ["", "--skip-rows 3"] {
        assert_eq!(
            notes(flags),
            ["Took row 1, [\"Kennung\"], for a member. If it is a header, pass --skip-rows 1."]
        );
    }
    assert!(notes("--skip-rows 1").is_empty() && notes("--no-header").is_empty());
}

#[test]
fn one_refusal_names_all_rows_that_have_no_user() {
    let text = "name,user\nA,\nB,b\nC,\nD,-\nE,e\n";
    assert!(users(text, "").unwrap_err().contains("--skip-rows 2,4-5 "));
    assert_eq!(users(text, "--skip-rows 2,4-5").unwrap(), ["b", "e"]);
}

#[test]
fn a_workbook_keeps_the_leading_zeros_that_it_shows() {
    let parts = [
        (
            "workbook.xml",
            r#"<workbook><sheets><sheet name="A &amp; B" sheetId="1" r:id="rId7"/></sheets></workbook>"#,
        ),
        (
            "_rels/workbook.xml.rels",
            r#"<Relationships><Relationship Id="rId7" Target="worksheets/list.xml"/></Relationships>"#,
        ),
        (
            "styles.xml",
            r#"<styleSheet><numFmts><numFmt numFmtId="164" formatCode="00000"/></numFmts>
            <cellStyleXfs><xf numFmtId="164"/></cellStyleXfs>
            <cellXfs><xf numFmtId="0"/><xf numFmtId="164"/></cellXfs></styleSheet>"#,
        ),
        (
            "worksheets/list.xml",
            r#"<worksheet><sheetData><row><c r="AB1" s="1" t="inlineStr"><is><t>user</t></is></c></row>
            <row><c r="AB2" s="1"><v>42</v></c></row><row><c r="AB3" s="0"><v>43</v></c></row>
            <row><c r="AB4" s="1"><v>123456</v></c></row></sheetData></worksheet>"#,
        ),
    ];
    assert_eq!(users(zipped(&parts), "").unwrap(), ["00042", "43", "123456"]);
}

fn zipped(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut book = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    for (path, xml) in parts {
        book.start_file(format!("xl/{path}"), stored).unwrap();
        book.write_all(xml.as_bytes()).unwrap();
    }
    book.finish().unwrap().into_inner()
}

/// A workbook whose sheets all have these rows, with one more part.
fn workbook(sheets: usize, rows: &str, part: (&str, &str)) -> Vec<u8> {
    let sheets: String = (0..sheets).map(|name| format!(r#"<sheet name="{name}" r:id="a"/>"#)).collect();
    let relationships = r#"<Relationships><Relationship Id="a" Target="worksheets/a.xml"/></Relationships>"#;
    zipped(&[
        ("workbook.xml", &format!("<workbook>{sheets}</workbook>")),
        ("_rels/workbook.xml.rels", relationships),
        ("worksheets/a.xml", &format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
        part,
    ])
}

#[test]
fn a_table_that_is_too_large_is_refused_with_the_limit() {
    let shared = format!("<sst><si><t>{}</t></si></sst>", "a".repeat(32_000));
    let picture = ("media/a.png", "");
    let row = "<row><c><v>1</v></c></row>";
    let attributes: String = (0..257).map(|name| format!(" a{name}=''")).collect();
    let format = format!("<numFmt formatCode='{}'/>", "0".repeat(2048));
    let files = [
        ("a\n".repeat(50_001).into_bytes(), "50000 rows"),
        (
            format!("user\na{}", ",".repeat(16_384)).into_bytes(),
            "row 2: it is over the limit of 16384 columns",
        ),
        (("a,".repeat(1000) + "\n").repeat(1001).into_bytes(), "1000000 cells"),
        (
            workbook(1, &r#"<row><c t="s"><v>0</v></c></row>"#.repeat(2000), ("sharedStrings.xml", &shared)),
            "32 MiB",
        ),
        (workbook(51, &row.repeat(1000), picture), "50000 rows"),
        (workbook(1, r#"<c r="XFE1"><v>1</v></c>"#, picture), "16384 columns"),
        (format!("user\n{}", ",".repeat(15 << 20)).into_bytes(), "row 2: it is over the limit of 1 MiB"),
        (workbook(257, row, picture), "256 sheets"),
        (workbook(1, &format!("<row{attributes}/>"), picture), "256 attributes"),
        (workbook(1, row, ("styles.xml", &format)), "2048 bytes"),
        (workbook(1, row, ("media/a.png", &" ".repeat(64 << 20))), "64 MiB"),
    ];
    for (file, limit) in files {
        let error = users(file, "--delimiter comma").unwrap_err();
        assert!(error.contains(limit), "{limit}: {error}");
    }
}

#[test]
fn a_cell_in_the_far_corner_and_an_odd_picture_are_within_the_limits() {
    let picture = format!("<a{}>", " b=''".repeat(300));
    let book = workbook(1, r#"<c r="XFD1048576"><v>7</v></c>"#, ("media/a.png", &picture));
    assert_eq!(users(book, "").unwrap(), ["7"]);
}

#[test]
fn lists_and_platform_exports_give_their_members() {
    let saved = [
        "alice\rbob",
        "\n  alice\u{a0}\n\n\u{3000}\"bob\"\n",
        "Roster\nUSER\nalice\nbob\n",
        "sep=;\nName;E-Mail\n\"Doe; Alice\";alice\n;\nRoe, Bob;bob\n",
        "First name,Email address\nA,alice\nB,bob\n",
    ];
    for text in saved {
        assert_eq!(users(text, "").unwrap(), ["alice", "bob"], "{text:?}");
    }
}

#[test]
fn short_rosters_in_legacy_encodings_are_read() {
    let samples = [
        (
            SHIFT_JIS,
            &["山田太郎 佐藤花子", "山田 佐藤", "鈴木", "やまだ", "髙橋 alice", "ヤマダ ｻﾄｳ 鈴木", "林 森"][..],
        ),
        (
            WINDOWS_1252,
            &["José Zoë", "Müller", "Søren Åsa", "Muñoz", "François Hélène", "João alice", "O’Brien"][..],
        ),
    ];
    for (encoding, rosters) in samples {
        for roster in rosters {
            let text = format!("user\r\n{}\r\n", roster.replace(' ', "\r\n"));
            assert_eq!(
                users(encoding.encode(&text).0, "").map(|users| users.join(" ")).as_deref(),
                Ok(*roster)
            );
        }
    }
}

#[test]
fn a_workbook_gives_its_text_and_its_numbers() {
    let book = include_bytes!("../tests/platform.xlsx");
    assert_eq!(users(book, "").unwrap(), ["alice", "山田", "20300042"]);
    assert!(users(book, "--column group").unwrap_err().starts_with("row 6: \"A\" is also on row 4"));
}

#[test]
fn each_doubt_names_its_row_and_a_flag_that_settles_it() {
    let doubts = [
        ("Title\nlogin,email\na,a@x\n", "row 2", "--column", "email", "a@x"),
        ("user,user\na,b\n", "row 1", "--column", "2", "b"),
        ("a,1\nb,2\n", "row 1", "--column", "1", "a b"),
        ("a\nDoe, J\n", "row 2", "--delimiter", "none", "a Doe, J"),
        ("user\nDoe, J\n", "row 2", "--delimiter", "none", "Doe, J"),
        ("a\r\n\r\n\r\nb\r\na\r\n", "row 5", "--duplicates", "merge", "a b"),
        ("a\nA\n", "row 2", "--duplicates", "keep-case", "a A"),
        ("a\nb\nuser\nc\n", "row 3", "--no-header", "", "a b user c"),
        ("Name\na\n", "row 1", "--skip-rows", "1", "a"),
        ("Spring term\na\nb\n", "row 1", "--skip-rows", "1", "a b"),
        ("name,user\nPoints possible,\nA,a\n", "row 2", "--skip-rows", "2", "a"),
        ("user,points\na,1\nTotal,1\n", "row 3", "--skip-rows", "3", "a"),
        ("user\na\n\"b\nc\n", "row 3", "--skip-rows", "3", "a"),
        ("a\n---\nb\n", "row 2", "--skip-rows", "2", "a b"),
        ("a\0\n\0", "row 1", "--encoding", "utf-16le", "a"),
    ];
    for (text, row, flag, value, expected) in doubts {
        let error = users(text, "").unwrap_err();
        assert!(error.starts_with(&format!("{row}:")) && error.contains(flag), "{text:?}: {error}");
        assert_eq!(users(text, &format!("{flag} {value}")).unwrap().join(" "), expected);
    }
}

#[test]
fn a_role_called_user_does_not_make_its_row_the_header() {
    let roster = "Name,Role\nalice,Admin\nbob,User\ncarol,Student\n";
    for flags in ["", "--column 1", "--column 1 --skip-rows 1"] {
        let error = users(roster, flags).unwrap_err();
        assert!(error.starts_with("row 3:") && error.contains("--no-header"), "{flags}: {error}");
    }
    for flags in ["--column name", "--column 1 --skip-rows 1 --no-header"] {
        assert_eq!(users(roster, flags).unwrap(), ["alice", "bob", "carol"]);
    }
    assert_eq!(users("Spring term\nNom,Email\nalice,a@x\n", "--column 1").unwrap(), ["alice"]);
}

#[test]
fn a_roster_over_the_limit_is_refused_with_its_count() {
    let roster = |count: usize| (0..count).map(|index| format!("user{index}\n")).collect::<String>();
    assert_eq!(users(roster(limits::MEMBERS), "").unwrap().len(), limits::MEMBERS);
    assert!(users(roster(10_000), "").unwrap_err().contains("10000 members"));
    assert_eq!(users("user\n", "").unwrap_err(), "it lists no members");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn however_it_is_saved_a_roster_has_the_same_members(
        members in prop::collection::btree_set("[0-9山é][a-z,; '@.=]{0,8}[a-z田]", 1..8),
        heading in "(?i-u)user|username|login|email",
        delimiter in prop::sample::select(b",;\t".to_vec()),
        (column, width) in (1..4_usize).prop_flat_map(|width| (0..width, Just(width))),
        title in "(Spring term, 2030\n\n?)?",
        padding in " {0,2}",
        (line_end, utf16) in ("\n|\r\n|\r\n\r\n", any::<bool>()),
    ) {
        let mut writer = csv::WriterBuilder::new();
        let mut writer = writer.delimiter(delimiter).quote_style(csv::QuoteStyle::Always).from_writer(title.into_bytes());
        for cell in [&heading].into_iter().chain(&members) {
            let mut row = vec!["other".to_owned(); width];
            row[column] = format!("{padding}{cell}{padding}");
            writer.write_record(row).unwrap();
        }
        let text = format!("\u{feff}{}", String::from_utf8(writer.into_inner().unwrap()).unwrap().replace('\n', &line_end));
        let bytes = if utf16 { text.encode_utf16().flat_map(u16::to_le_bytes).collect() } else { text.into_bytes() };
        prop_assert_eq!(users(bytes, ""), Ok(Vec::from_iter(members)));
    }

    #[test]
    fn any_bytes_are_read_or_refused(bytes in prop::collection::vec(prop::sample::select(b"\"\n\r,;\tuser\xef\xbb\xbf\xff\xfe\x83".to_vec()), 0..40)) {
        prop_assert!(users(bytes, "").unwrap_or_default().iter().all(|user| !user.is_empty() && user.trim() == user));
    }
}
