//! What becomes of a scenario's Markdown.

use super::*;

#[test]
fn a_marker_after_a_fence_becomes_its_info_string_however_it_is_spelt() {
    for (markers, info) in [
        (
            "{{exec}}|{{execute}}|{{ execute T1 }}|{{ exec}}|{{execute HOST1}}|{{execute T2}}|{{exex}}|{{exeute}}",
            "sh run",
        ),
        ("{{exec}|{exec}}|exec}}| {{exec}}|{{exec|{{EXEC}}|\n{{exec}}|{{exec}}x{{other}}", "sh run"),
        ("{{exec interrupt}}|{{execute interrupt T1}}", "sh run interrupt"),
        ("{{copy}}|{{ecopy}}|{{cope}}|{{fmt}}|{{novel}}|{{execute ctrl-seq}}|{{execute HOST3}}|", ""),
        ("{{}}", "nocopy"),
    ] {
        for marker in markers.split('|') {
            assert_rewrites(&[(
                &format!("```\nls\n```{marker}\nNext"),
                &format!("```{info}\nls\n```\nNext"),
            )]);
        }
    }
    page("```\nls\n```{{execute HOST3}}")
        .assert_says(Kind::LeftOut, &["demo/a.md:3: {{execute HOST3}} has no button"]);
}

#[test]
fn no_fence_swallows_the_text_after_it() {
    for (text, expected) in [
        ("```yaml{1,2}\na: b\n```{{copy}}", "```yaml\na: b\n```"),
        ("```plain\nls\n```{{exec}} Then go on.", "```sh run\nls\n```\nThen go on."),
        ("1. a\n   ```bash\n   ls\n   ```{{exec}}", "1. a\n   ```bash run\n   ls\n   ```"),
        ("1. a\n   ```\nif a\n  b\n```{{exec}}", "1. a\n   ```sh run\n   if a\n     b\n   ```"),
        ("- ```\n  ls\n  ```{{exec}}", "- ```sh run\n  ls\n  ```"),
        ("> ```\n> a\n>\n> b\n> ```{{exec}}", "> ```sh run\n> a\n>\n> b\n> ```"),
        ("a\n\n      ```\n      ls\n      ```{{exec}}", "a\n\n```sh run\nls\n```"),
        ("```\nls\n``{{exec}}", "```sh run\nls\n```"),
        ("```sh\nls\n```sh{{exec}}", "```sh run\nls\n```"),
        ("```\nls\n``` and so on.", "```\nls\n```\nand so on."),
        ("```\nls```{{exec}}", "```sh run\nls\n```"),
        ("```ls -l\n```{{exec}}", "```sh run\nls -l\n```"),
        ("```bash{{exec}}\nls\n```", "```bash run\nls\n```"),
        ("~~~\nls\n~~~{{exec}}", "```sh run\nls\n```"),
        ("```\nls\n```\n```{{exec}}", "```sh run\nls\n```"),
        ("Run: ```bash\nls\n```{{exec}}", "Run: \n```sh run\nls\n```"),
        ("a\n\ncat <<END\nb\n\nc\nEND\n```{{exec}}", "a\n\n```sh run\ncat <<END\nb\n\nc\nEND\n```"),
        ("```sh\na\n```sh\nb\n```{{exec}}", "```sh\na\n```\n```sh run\nb\n```"),
        ("```\ncat <<E\n```c\nb\n```\nE\n```{{exec}}", "````sh run\ncat <<E\n```c\nb\n```\nE\n````"),
        ("<name>\n```\nls\n```{{exec}}", "\\<name>\n```sh run\nls\n```"),
    ] {
        assert_rewrites(&[(text, expected)]);
        let html = to_html(page(&format!("{text}\n\nAfter")).text("intro.md"));
        assert!(html.trim_end().ends_with("<p>After</p>") && html.contains("<pre"), "{html}");
    }
    page("a\n\nls\n```{{exec}}").assert_says(Kind::Warning, &["a.md:4: this fence was never opened"]);
    page("a\n```\nls").assert_says(Kind::Warning, &["a.md:2: this fence is never closed"]);
}

#[test]
fn inline_code_that_runs_gets_a_fence_and_other_braces_stay() {
    assert_rewrites(&[
        ("`ls`{{exec}}", "```sh run\nls\n```"),
        (r"|`a \| b`{{exec}}|", "|`a \\| b`|\n```sh run\na | b\n```"),
        (r"`grep 'a\|b'`{{exec}}", "```sh run\ngrep 'a\\|b'\n```"),
        ("```ls```{{exec}}", "```sh run\nls\n```"),
        ("- `a`{{exec}}\n- `b`{{exec}}", "- ```sh run\n  a\n  ```\n- ```sh run\n  b\n  ```"),
        ("List them: `ls`{{exec}}\nMore", "List them:\n```sh run\nls\n```\nMore"),
        ("Use `a`{{exec}} or\n`b`{{copy}} now.\nMore", "Use `a` or\n`b` now.\n```sh run\na\n```\nMore"),
        ("|a|\n|-|\n|`b`{{exec}}|\n|c|", "|a|\n|-|\n|`b`|\n|c|\n```sh run\nb\n```"),
        ("`a\n\nb`{{execute}}", "```sh run\na\n\nb\n```"),
        ("`a.js`{{open}} and `b`{{}}", "`a.js` and `b`"),
    ]);
    for text in [
        "`a`{{ .Values.x }} `{{exec}}` `b`{} {{ end }}",
        "```\n{{ .Name }}\n`a`{{exec}} <b>c</b>\n```",
        "a\n\n    <b>c</b>",
    ] {
        assert_rewrites(&[(text, text)]);
    }
}

#[test]
fn html_becomes_markdown_but_for_the_allowed_tags_and_placeholders() {
    let kept = "<details><summary>Tip</summary>\n<br>\nUse <table>, <section> or `<b>a</b>` for <your name>.\n</details>";
    assert_rewrites(&[
        (kept, kept),
        ("<strong>a </strong><I>b</I> <code>c &amp;&lt;</code>", "**a** *b* `c &<`"),
        (
            "<div align=\"center\">\n    <h1>a</h1>\n    <p>b <a href='https://example.com/c d'>e</a></p>\n</div>",
            "# a\n\nb [e](https://example.com/c%20d)",
        ),
        ("<ol>\n    <li>a</li>\n    <li><b>b</b></li>\n</ol>", "1. a\n1. **b**"),
        (
            "<table><tr><th>a</th><th>b</th></tr>\n<tr><td>c</td><td>d</td></tr></table>",
            "| a | b |\n|---|---|\n| c | d |",
        ),
        ("a<!-- b\nc -->d\n<!--\n```\n-->", "ad"),
        ("<pre>\na &gt; b\n</pre>", "```\na > b\n```"),
        (
            "<pre class=\"file\" data-filename=\"a b\" data-target=\"append\">EOF</pre>",
            "```sh run\ncat >>~/'a b' <<'EOF_'\nEOF\nEOF_\n```",
        ),
    ]);
    let scripted = page("a\n<script>b()</script>");
    assert_eq!(scripted.text("intro.md"), "a\n");
    scripted.assert_says(Kind::LeftOut, &["a.md:2: a <script>"]);
}

#[test]
fn each_image_is_copied_once_and_one_that_cannot_be_shown_is_named() {
    let text = "![a](../../shared/My%20Logo.PNG \"t\") <img src=\"logo.png\" alt=\"b\" width=\"9\"> ![c][c]\n\
                ![d](/author/demo/assets/d.gif) ![e](https://example.com/e.png)\n![f](gone.png)\n![g](../../../g.png)\n\
                ![h](h.bmp)\n\n[c]: ./logo.png";
    let files = [
        ("one/a.md", text),
        ("../shared/My Logo.PNG", "1"),
        ("one/logo.png", "2"),
        ("assets/d.gif", "3"),
        ("one/h.bmp", "4"),
    ];
    let lab = import(scenario(json!({"steps": [{"title": "One", "text": "./one/a.md"}]})), &files);
    assert_eq!(
        lab.text("steps/one/task.md"),
        "![a](../../images/my-logo.png \"t\") ![b](../../images/logo.png) ![c][c]\n\
         ![d](../../images/d.gif) ![e](https://example.com/e.png)\nf\ng\nh\n\n[c]: ../../images/logo.png\n"
    );
    assert_eq!(
        ["my-logo.png", "logo.png", "d.gif"].map(|name| lab.text(&format!("images/{name}"))),
        ["1", "2", "3"]
    );
    lab.assert_says(Kind::Warning, &["one/a.md:3: the image gone.png does not exist"]);
    lab.assert_says(
        Kind::LeftOut,
        &["a.md:4: the image ../../../g.png is outside", "a.md:5: the image h.bmp"],
    );
}

#[test]
fn katacodas_questions_become_quizzes() {
    let text = "Read.\n\n>>Q1: Which are `even`?<<\n[*] 2\n[ ] 3\n[*] 4\n\n>>Name it<<\n=== ls\n<pre>\n>>Shown<<\n=== a\n</pre>\n";
    let lab = import(scenario(json!({"steps": [{"title": "One", "text": "a.md"}]})), &[("a.md", text)]);
    let quiz = json!({"id": "q1-which-are-even", "title": "Q1: Which are even?", "quiz": {"choices": ["2", "3", "4"], "answer": [1, 3]}});
    assert_eq!(lab.outline()["steps"][1], quiz);
    assert!(!lab.text("steps/one/task.md").contains("[*]"));
    lab.assert_says(Kind::LeftOut, &["a.md:8: the grading of a typed answer"]);
}
