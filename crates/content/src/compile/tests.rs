use labyard_api::{Lab, limits};

use super::*;

const OUTLINE: &str = "title: Demo\nsteps:\n  - id: one\n    title: First\n";

fn compile(changes: &[(&str, &str)]) -> Result<Lab> {
    let base = [("lab.yaml", OUTLINE), ("steps/one/task.md", "TASK"), ("steps/one/check.sh", "CHECK")];
    let files = base.iter().chain(changes).map(|(path, text)| (path.to_string(), text.to_string()));
    Ok(assemble(&Folder::new("demo".into(), "demo", files))?.document.typed()?)
}

fn refusal(changes: &[(&str, &str)]) -> String {
    compile(changes).unwrap_err().to_string()
}

#[test]
fn each_file_becomes_its_field_and_no_answer_does() {
    let lab = compile(&[
        ("intro.md", "INTRO\n \n"),
        ("install.sh", "INSTALL"),
        ("setup.sh", "SETUP"),
        ("lib.sh", "LIBRARY"),
        ("steps/one/hint.md", "HINT"),
        ("steps/one/right/a.sh", "ANSWER"),
        ("tests/lib.sh", "ANSWER"),
    ]);
    let step = json!({"id": "one", "title": "First", "task": "TASK\n", "hint": "HINT\n", "check": "CHECK\n"});
    let spec = json!({"title": "Demo", "intro": "INTRO\n", "machine": {"install": "INSTALL\n"}, "setup": "SETUP\n", "library": "LIBRARY\n", "steps": [step]});
    assert_eq!(json!(lab.unwrap().spec), spec);
}

#[test]
fn a_bad_outline_is_refused_with_its_line() {
    for (more, message) in [
        ("  - id: two\n    title: Second\n", "demo/lab.yaml:5: step `two` is missing its steps/two/task.md"),
        ("  - title: Again\n    id: one\n", "demo/lab.yaml:6: duplicate id: `one` is already step 1"),
        ("  - {id: ../x, title: Up}\n", "demo/lab.yaml:5: \"../x\" is not a step id"),
        ("  - id: two\n", "demo/lab.yaml:5: `title` is missing"),
        ("    check: 'true'\n", "demo/lab.yaml:5: unknown key `check`; the keys here are id, title, timeout"),
        ("    timeout: 1h\n", "demo/lab.yaml:5: timeout must be between 1s and 10m"),
        ("machine:\n  disk:\n    sise: 1Gi\n", "demo/lab.yaml:7: unknown key `sise`"),
        ("machine:\n  images:\n    - a\n    - B b\n", "demo/lab.yaml:8: images[1]: \"B b\" is not an image"),
        ("requires: [Podman]\n", "demo/lab.yaml:5: requires[0]: unknown variant `Podman`"),
        ("name: My Lab\n", "demo/lab.yaml:5: \"My Lab\" is not an object name"),
    ] {
        let refusal = refusal(&[("lab.yaml", &format!("{OUTLINE}{more}"))]);
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[test]
fn a_translation_gathers_its_titles_and_files() {
    let outline = format!("{OUTLINE}translations:\n  - {{language: ja, title: 題}}\n  - language: de\n");
    let lab = compile(&[("lab.yaml", &outline), ("intro.ja.md", "序"), ("steps/one/task.ja.md", "課題")]);
    let japanese =
        json!({"language": "ja", "title": "題", "intro": "序\n", "steps": [{"id": "one", "task": "課題\n"}]});
    assert_eq!(json!(lab.unwrap().spec.translations), json!([japanese, {"language": "de"}]));
}

#[test]
fn a_translation_that_would_never_be_shown_is_refused() {
    for (translations, message) in [
        ("[]", "demo/steps/one/hint.ja.md:1: add `- language: ja` under `translations:`"),
        ("[{language: ja, steps: [{id: two}]}]", "demo/lab.yaml:5: no step has the id `two`"),
        ("[{language: ja, steps: [{id: one}, {id: one}]}]", "`one` is translated twice"),
        ("[{language: ja}, {language: ja}]", "the lab is already in `ja`"),
        ("[{language: ja}, {language: en}]", "the lab is already in `en`"),
        ("[{language: ja}, {language: Japanese}]", "\"Japanese\" is not a language tag"),
        ("[{language: ja, intro: text}]", "unknown key `intro`"),
    ] {
        let outline = format!("{OUTLINE}translations: {translations}\n");
        let refusal = refusal(&[("lab.yaml", &outline), ("steps/one/hint.ja.md", "ヒント")]);
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[test]
fn a_step_folder_that_is_not_listed_is_refused() {
    assert!(
        refusal(&[("steps/lost/check.sh", "true")]).starts_with("demo/lab.yaml:2: no step has the id `lost`")
    );
}

#[test]
fn a_large_setup_is_accepted_up_to_the_limit() {
    compile(&[("setup.sh", &"#".repeat(limits::SCRIPT - 1))]).unwrap();
    let refusal = refusal(&[("setup.sh", &"#".repeat(1 << 20))]);
    assert_eq!(refusal, "demo/setup.sh:1: setup has 1048577 characters; the limit is 262144");
}

#[test]
fn a_lab_too_large_for_the_cluster_is_refused() {
    let wide = "語".repeat(limits::SCRIPT - 1);
    assert!(refusal(&[("setup.sh", &wide), ("lib.sh", &wide)]).contains("the limit is 1048576 (1 MiB)"));
}

#[test]
fn pages_quizzes_and_their_translations_become_their_fields() {
    let outline = format!(
        "{OUTLINE}    points: 3
  - {{id: read, title: Read, optional: true}}
  - {{id: ask, title: Ask, quiz: {{choices: [a, b], answer: [2], tries: 1}}}}
description: LINE
translations: [{{language: ja, description: 行, steps: [{{id: ask, choices: [あ, い]}}]}}]"
    );
    let lab = compile(&[
        ("lab.yaml", &outline),
        ("shell.sh", "SHELL"),
        ("finish.md", "FINISH"),
        ("finish.ja.md", "終"),
        ("steps/read/task.md", "READ"),
        ("steps/read/setup.sh", "BREAK"),
        ("steps/ask/task.md", "ASK"),
    ]);
    let spec = lab.unwrap().spec;
    let page = json!({"id": "read", "title": "Read", "task": "READ\n", "setup": "BREAK\n", "optional": true});
    assert_eq!(json!(spec.steps[1]), page);
    assert_eq!(spec.steps.iter().map(|step| step.worth()).collect::<Vec<_>>(), [3, 0, 1]);
    assert_eq!(json!([spec.description, spec.finish, spec.shell]), json!(["LINE", "FINISH\n", "SHELL\n"]));
    let japanese = spec.translated(&spec.translations[0]);
    assert_eq!(json!([japanese.description, japanese.finish]), json!(["行", "終\n"]));
    assert_eq!(json!(japanese.steps[2].quiz), json!({"choices": ["あ", "い"], "answer": [2], "tries": 1}));
}

#[test]
fn a_step_that_could_not_be_graded_as_written_is_refused() {
    for (fields, message) in [
        ("points: 2", "it is a page and carries no points"),
        ("points: -1", "points must be at least 0"),
        ("quiz: {choices: [a], answer: [1]}", "it needs at least 2"),
        ("quiz: {choices: [a, b], answer: []}", "it needs at least 1"),
        ("quiz: {choices: [a, b], answer: [0]}", "must be at least 1"),
        ("quiz: {choices: [a, b], answer: [3]}", "there is no choice 3"),
        ("quiz: {choices: [a, b], answer: [1, 1]}", "has choice 1 twice"),
        ("quiz: {choices: [a, b], answer: 1}", "put it in [brackets]"),
        ("quiz: {choices: [a, b], answer: [1], tries: 0}", "tries must be at least 1"),
    ] {
        let outline = format!("{OUTLINE}  - {{id: two, title: Two, {fields}}}");
        let refusal = refusal(&[("lab.yaml", &outline), ("steps/two/task.md", "TASK")]);
        assert!(refusal.starts_with("demo/lab.yaml:5: ") && refusal.contains(message), "{refusal}");
    }
    let both = refusal(&[("steps/one/verify.sh", "true")]);
    assert_eq!(
        both,
        "demo/steps/one/verify.sh:1: step `one` has both a check and a verify; keep one of them"
    );
    let choices = format!("{OUTLINE}translations: [{{language: ja, steps: [{{id: one, choices: [あ]}}]}}]");
    assert_eq!(
        refusal(&[("lab.yaml", &choices)]),
        "demo/lab.yaml:5: step `one` has 0 choices, and this has 1"
    );
}

#[test]
fn ports_keep_their_order_and_take_their_titles_from_a_translation() {
    let more = "ports: [{port: 8080, title: Site}, {port: 80}, {port: 81, title: Admin}]\n\
                translations: [{language: ja, ports: [{port: 8080, title: サイト}]}]";
    let lab = compile(&[("lab.yaml", &format!("{OUTLINE}{more}"))]).unwrap().spec;
    let expected = json!([{"port": 8080, "title": "サイト"}, {"port": 80}, {"port": 81, "title": "Admin"}]);
    assert_eq!(json!(lab.translated(&lab.translations[0]).ports), expected);
}

#[test]
fn a_bad_port_is_refused_with_its_line() {
    let many = format!("ports: {}", json!(Vec::from_iter((1..=11).map(|port| json!({"port": port})))));
    for (more, message) in [
        ("ports: [80]", "demo/lab.yaml:5: write each port as {port: 8080"),
        ("ports:\n  - title: A\n    port: '80'", "demo/lab.yaml:7: write each port as"),
        ("ports: 80", "demo/lab.yaml:5: ports: invalid type: integer `80`, expected a sequence"),
        ("ports: [{port: 0}]", "demo/lab.yaml:5: port must be at least 1"),
        ("ports: [{port: 65536}]", "demo/lab.yaml:5: port must be at most 65535"),
        ("ports: [{port: 80, name: A}]", "unknown key `name`; the keys here are machine, port, title"),
        ("ports:\n  - port: 80\n  - port: 80", "demo/lab.yaml:7: port 80 is listed twice"),
        ("translations: [{language: ja, ports: [{port: 80}]}]", "demo/lab.yaml:5: the lab has no port 80"),
        (&many, "ports has 11 entries; the limit is 10"),
    ] {
        let refusal = refusal(&[("lab.yaml", &format!("{OUTLINE}{more}"))]);
        assert!(refusal.contains(message), "{refusal}");
    }
}

#[test]
fn a_port_link_that_opens_nothing_is_named_with_its_line() {
    let files = [("lab.yaml", OUTLINE), ("steps/one/task.md", "[a](port:80)\n`[b](port:b)`\n[c](port:http)")];
    let folder = Folder::new("demo".into(), "demo", files.map(|(path, text)| (path.into(), text.into())));
    let warnings: Vec<_> = assemble(&folder).unwrap().warnings.iter().map(ToString::to_string).collect();
    let expected = "demo/steps/one/task.md:3: the link \"port:http\" opens nothing; write port:8080";
    assert!(warnings.len() == 1 && warnings[0].starts_with(expected), "{warnings:?}");
}

#[test]
fn each_machine_has_a_folder_and_files_of_its_own() {
    let outline = format!(
        "{OUTLINE}    machine: web\nmachines: [{{name: control}}, {{name: web}}]\nports: [{{port: 80}}, {{port: 80, machine: web}}]"
    );
    let lab = compile(&[
        ("lab.yaml", &outline),
        ("intro.md", "[a](port:web:80)\n```sh run machine=web\nls\n```"),
        ("machines/web/install.sh", "INSTALL"),
        ("machines/web/setup.sh", "SETUP"),
    ]);
    let spec = json!(lab.unwrap().spec);
    let web = json!({"name": "web", "machine": {"install": "INSTALL\n"}, "setup": "SETUP\n"});
    assert_eq!(
        (&spec["machines"], &spec["steps"][0]["machine"]),
        (&json!([{"name": "control"}, web]), &json!("web"))
    );
    let html = crate::markdown::to_html(spec["intro"].as_str().unwrap());
    assert!(html.contains(r#"<pre data-action="run" data-machine="web">"#), "{html}");
}

#[test]
fn a_bad_list_of_machines_is_refused_with_its_line() {
    let six = "machines: [{name: a}, {name: b}, {name: c}, {name: d}, {name: e}, {name: f}]";
    for (more, message) in [
        ("machines:\n- name: a\n- name: a", "demo/lab.yaml:7: `a` is already the name of machine 1"),
        ("machines:\n- name: Web_1", "demo/lab.yaml:6: name: \"Web_1\" is not a machine name"),
        ("machines: [{name: localhost}]", "demo/lab.yaml:5: localhost cannot be"),
        ("machines: [{name: a, memory: 1Gi}]", "demo/lab.yaml:5: unknown key `memory`"),
        ("machines: [{name: a, machine: {memory: 1Mi}}]", "demo/lab.yaml:5: memory must be between"),
        (six, "demo/lab.yaml:5: machines has 6"),
        (
            "    machine: db\nmachines: [{name: a}]",
            "demo/lab.yaml:5: there is no machine \"db\"; the machines are a",
        ),
        ("ports: [{port: 80, machine: db}]", "demo/lab.yaml:5: there is no machine \"db\"; this lab has one"),
    ] {
        let refusal = refusal(&[("lab.yaml", &format!("{OUTLINE}{more}"))]);
        assert!(refusal.starts_with(message), "{refusal}");
    }
    let outline = format!("{OUTLINE}machines: [{{name: a}}]");
    for (file, text, line) in [
        ("machines/db/setup.sh", "true", 1),
        ("intro.md", "\n[a](port:db:80)", 2),
        ("intro.md", "\n\n```run machine=db\nls\n```", 3),
    ] {
        let refusal = refusal(&[("lab.yaml", &outline), (file, text)]);
        assert!(
            refusal.starts_with(&format!("demo/{file}:{line}: no machine has the name `db`")),
            "{refusal}"
        );
    }
}
