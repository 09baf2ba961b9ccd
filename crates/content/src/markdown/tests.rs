use super::*;

/// Without the line breaks between elements.
fn compact(markdown: &str) -> String {
    to_html(markdown).replace(">\n", ">").replace("\n</p>", "</p>").replace("\n</summary>", "</summary>")
}

#[test]
fn markdown_never_becomes_anything_that_acts() {
    for (markdown, expected) in [
        ("<script>alert(1)</script>", "<pre><code>&lt;script&gt;alert(1)&lt;/script&gt;</code></pre>"),
        ("a <img src=x onerror=y>", "<p>a &lt;img src=x onerror=y&gt;</p>"),
        ("```sh\nls\n```", "<pre><code class=\"language-sh\">ls\n</code></pre>"),
        (
            "<details open ontoggle=x><summary onclick=y>a",
            "<details open=\"\"><summary>a</summary></details>",
        ),
        ("<details><b>a</b></details>", "<details><p>&lt;b&gt;a&lt;/b&gt;</p></details>"),
        ("a <pre data-action=run>b", "<p>a &lt;pre data-action=run&gt;b</p>"),
        ("a <brand> <summary>", "<p>a &lt;brand&gt; &lt;summary&gt;</p>"),
    ] {
        assert_eq!(compact(markdown), expected);
    }
    for markdown in ["[a](javascript:alert(1))", "[a](#other-link)", "![a](/v1/x)", "<data:text/html,a>"] {
        let html = to_html(markdown);
        assert!(!html.contains("href") && !html.contains("src"), "{html}");
    }
    let link = to_html("[a](https://example.com)");
    assert!(link.contains("href=\"https://example.com\"") && link.contains("noreferrer"), "{link}");
}

#[test]
fn details_hold_markdown_however_they_are_laid_out() {
    for (markdown, html) in [
        ("*a*", "<p><em>a</em></p>"),
        ("- a\n- b", "<ul><li>a</li><li>b</li></ul>"),
        ("2. a", "<ol start=\"2\"><li>a</li></ol>"),
        ("> a", "<blockquote><p>a</p></blockquote>"),
        ("```sh run\na\n\nb\n```", "<pre data-action=\"run\"><code>a\n\nb\n</code></pre>"),
        (
            "|a|\n|-|\n|b|",
            "<table><thead><tr><th>a</th></tr></thead><tbody><tr><td>b</td></tr></tbody></table>",
        ),
        ("<div>a</div>", "<pre><code>&lt;div&gt;a&lt;/div&gt;\n</code></pre>"),
    ] {
        let details = format!("<details><summary><code>Tip</code></summary>{html}</details>");
        for layout in [
            "<details><summary>`Tip`</summary>\nBODY\n</details>\n",
            "<details>\n<summary>`Tip`</summary>\n\nBODY\n\n</details>\n\n",
            "<DETAILS>\n    <summary>\n    `Tip`\n    </summary>\nBODY\n</DETAILS>\n",
            "<details>\n\n<summary>\n\n`Tip`\n\n</summary>\n\nBODY\n</details>\n",
        ] {
            let one = layout.replace("BODY", markdown);
            let text = format!("x\n{one}{one}---\ny");
            assert_eq!(compact(&text), format!("<p>x</p>{details}{details}<hr><p>y</p>"), "{text}");
            assert_eq!(to_html(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), to_html(&text));
        }
    }
}

#[test]
fn details_nest_and_unbalanced_tags_stay_in_their_place() {
    for (markdown, expected) in [
        ("a<details>b<details>c</details>d</details>e", "<p>a</p>[<p>b</p>[<p>c</p>]<p>d</p>]<p>e</p>"),
        ("<details>\n    a\n</details>", "[<p>a</p>]"),
        ("</details>\na", "<p>a</p>"),
        ("<details><summary>a\n\nb", "[<summary>a</summary><p>b</p>]"),
        ("<details><summary>a</details>b", "[<summary>a</summary>]<p>b</p>"),
        ("- <details>a\n- b", "<ul><li>[a]</li><li>b</li></ul>"),
        ("<details>\n\n- a</details>\n\nb", "[<ul><li>a</li></ul>]<p>b</p>"),
        ("> <details>\n> a\n> </details>\n> b", "<blockquote>[<p>a</p>]<p>b</p></blockquote>"),
        (
            "1. a\n   <details>\n   b\n   </details>\n2. c",
            "<ol><li><p>a</p>[<p>b</p>]</li><li><p>c</p></li></ol>",
        ),
        ("# a <details>", "<h1>a &lt;details&gt;</h1>"),
    ] {
        assert_eq!(compact(markdown).replace("<details>", "[").replace("</details>", "]"), expected);
    }
}

#[test]
fn a_line_break_hides_no_markdown() {
    assert_eq!(compact("<br>\n---"), "<br><hr>");
    assert_eq!(
        compact("<br>\n# a\n**b:**<br/>c</br>d"),
        "<br><h1>a</h1><p><strong>b:</strong><br>c<br>d</p>"
    );
}

#[test]
fn tags_in_code_stay_as_they_were_typed() {
    let code = "<details>\n  <summary>a</summary>\nb\n\n> </details>\n<br>\n</details>\n";
    let expected = format!("<pre><code>{}</code></pre>", code.replace('<', "&lt;").replace('>', "&gt;"));
    let indented = |margin| code.lines().map(|line| format!("{margin}{line}\n")).collect::<String>();
    for markdown in [format!("```\n{code}```"), indented("    "), format!("- ```\n{}  ```", indented("  "))] {
        let html = to_html(&markdown);
        assert!(html.contains(&expected), "{html:?}");
    }
    assert_eq!(compact("`<br>` \\<br>"), "<p><code>&lt;br&gt;</code> &lt;br&gt;</p>");
}

#[test]
fn a_fence_can_have_an_action() {
    for (info, action) in [
        ("run", Some("run")),
        ("sh run", Some("run")),
        ("run interrupt", Some("interrupt")),
        ("bash  run interrupt", Some("interrupt")),
        ("sh nocopy", Some("nocopy")),
        ("sh interrupt", None),
        ("runner", None),
    ] {
        let html = to_html(&format!("```{info}\na\n```"));
        assert_eq!(html.split("data-action=\"").nth(1).and_then(|rest| rest.split('"').next()), action);
    }
}

#[test]
fn relative_images_are_listed_and_get_a_path_from_the_root() {
    let text = "![a *\"b\"*](./my%20plan.png?raw=1 \"c\") ![](../../logo.svg) ![out](../../../x.png)\n\
                <details><summary>d</summary>\n![e][ref] ![](../../logo.svg)\n</details>\n\n[ref]: e.gif\n\n\
                ![](https://example.com/a.png) ![](/a.png) ![](//example.com/a.png) ![]() `![](code.png)`";
    assert_eq!(images(text), ["./my plan.png", "../../logo.svg", "../../../x.png", "e.gif"]);
    let html = to_html_in("steps/one", text);
    for image in [
        "<img data-path=\"steps/one/my plan.png\" alt=\"a &quot;b&quot;\" title=\"c\">",
        "<img data-path=\"logo.svg\" alt=\"\">",
        "<img alt=\"out\">",
        "<img data-path=\"steps/one/e.gif\" alt=\"e\">",
        "<img src=\"https://example.com/a.png\" alt=\"\">",
    ] {
        assert!(html.contains(image), "{image} is not in {html}");
    }
}

#[test]
fn a_port_link_names_its_port_and_path_and_leads_nowhere_by_itself() {
    for (markdown, tag) in [
        ("[a](port:80)", r#"<a data-port="80" data-path="/" "#),
        ("[a](PORT:8080/b?c=d#e 'Title')", r#"<a data-port="8080" data-path="/b?c=d#e" title="Title" "#),
        ("<port:65535?b>", r#"<a data-port="65535" data-path="/?b" "#),
        ("[a]\n\n[a]: port:1/", r#"<a data-port="1" data-path="/" "#),
        (r#"[a](<port:80/" onclick="b>)"#, r#"<a data-port="80" data-path="/&quot; onclick=&quot;b" "#),
        ("[a](port:web:80/b:c)", r#"<a data-port="80" data-path="/b:c" data-machine="web" "#),
        ("[a](port:80/b:c)", r#"<a data-port="80" data-path="/b:c" "#),
        ("[a](port:)", r#"<a data-port="" "#),
    ] {
        let html = to_html(markdown);
        assert!(html.contains(tag) && html.contains("</a>") && !html.contains("href"), "{html}");
        assert_eq!(malformed_port_links(markdown), [""; 0]);
    }
    for url in [
        "port:0",
        "port:65536",
        "port:http",
        "port://80",
        "port:80a",
        "port:+80",
        "port:/a",
        "port:web:",
        "port:Web:80",
    ] {
        let markdown = format!("[a]({url})");
        assert!(!to_html(&markdown).contains("data-port"), "{url}");
        assert_eq!(malformed_port_links(&markdown), [url]);
    }
    assert!(!to_html("a <a data-port=\"80\">b</a>").contains("<a "));
}
