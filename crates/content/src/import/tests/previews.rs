//! What becomes of the placeholders for a machine's web ports, and of dashboards.

use super::*;

const KATACODA: &str = "https://[[HOST_SUBDOMAIN]]-83-[[KATACODA_HOST]].environments.katacoda.com";

#[test]
fn a_placeholder_in_text_becomes_a_link_that_opens_the_preview() {
    for (text, expected) in [
        ("[App]({{TRAFFIC_HOST1_80}}/a?b#c \"d\")", "[App](port:80/a?b#c \"d\")"),
        ("[{{TRAFFIC_HOST1_81}}]({{ TRAFFIC_HOST1_81 }})", "[http://localhost:81](port:81)"),
        ("[`app`]({{TRAFFIC_HOST1_81}}) and `ls`", "[`app`](port:81) and `ls`"),
        ("[Ports]({{TRAFFIC_SELECTOR}})", "[Ports](port:)"),
        ("See {{TRAFFIC_HOST1_82}}/a.html.", "See [http://localhost:82/a.html](port:82/a.html)."),
        ("<{{TRAFFIC_HOST1_82}}>", "[http://localhost:82](port:82)"),
        ("[a]\n\n[a]: {{TRAFFIC_HOST1_82}}/b", "[a]\n\n[a]: port:82/b"),
        ("<a href=\"{{TRAFFIC_HOST1_82}}\">a</a>", "[a](port:82)"),
        (&format!("{KATACODA}/a"), "[http://localhost:83/a](port:83/a)"),
        (&format!("[{KATACODA}]({KATACODA})"), "[http://localhost:83](port:83)"),
        ("[a](http://localhost:3000/b) [c](http://127.0.0.1)", "[a](port:3000/b) [c](port:80)"),
    ] {
        assert_rewrites(&[(text, expected)]);
        page(text).assert_says(Kind::LeftOut, &[]);
        page(text).assert_says(Kind::Warning, &[]);
        assert!(to_html(expected).contains("<a data-port="), "{expected}");
    }
}

#[test]
fn code_that_fetches_or_shows_a_preview_gets_localhost() {
    for (text, expected) in [
        ("Try `curl {{TRAFFIC_HOST1_80}}/a >b` now", "Try `curl http://localhost:80/a >b` now"),
        ("`a` or `{{TRAFFIC_HOST1_80}}`", "`a` or `http://localhost:80`"),
        ("```\necho See {{TRAFFIC_HOST1_80}}\n```{{exec}}", "```sh run\necho See http://localhost:80\n```"),
        (&format!("<pre>{KATACODA}</pre>"), "```\nhttp://localhost:83\n```"),
        ("{{TRAFFIC_HOSTX_Y}}", "http://localhost:PORT"),
        (
            "`[a](http://localhost:80)` [b](http://localhost.example)",
            "`[a](http://localhost:80)` [b](http://localhost.example)",
        ),
    ] {
        assert_rewrites(&[(text, expected)]);
        page(text).assert_says(Kind::LeftOut, &[]);
    }
    let lab = page("`sed 's/PORT/80/g' /etc/killercoda/host`{{exec}}");
    assert!(lab.text("setup.sh").contains("echo http://localhost:PORT >/etc/killercoda/host"));
    lab.assert_says(Kind::LeftOut, &[]);
}

#[test]
fn what_needs_a_previews_own_address_or_a_third_host_is_left_out_by_its_line() {
    for (text, expected, said) in [
        ("`echo API={{TRAFFIC_HOST1_80}} >.env`", "`echo API=http://localhost:80 >.env`", "own address"),
        ("`URL=$(cat /etc/killercoda/host)`", "`URL=$(cat /etc/killercoda/host)`", "own address"),
        ("`[[HOST_SUBDOMAIN]]`", "`[[HOST_SUBDOMAIN]]`", "what [[HOST_SUBDOMAIN]] stands for"),
        ("![a]({{TRAFFIC_HOST1_80}}/a.png)", "[a](port:80/a.png)", "an image from the machine"),
        ("[App]({{TRAFFIC_HOST3_82}}/a)", "App (`http://host03:82/a`)", "after the second"),
        ("`curl {{TRAFFIC_HOST3_82}}`", "`curl http://host03:82`", "after the second"),
        ("`ssh node02`", "`ssh node02`", "two at most"),
    ] {
        let lab = page(&format!("\n{text}"));
        assert_eq!(lab.text("intro.md").trim_end(), expected);
        lab.assert_says(Kind::LeftOut, &[said]);
        lab.assert_says(Kind::LeftOut, &["demo/a.md:2: "]);
    }
}

#[test]
fn dashboards_become_the_labs_ports() {
    let mut dashboards = vec![
        json!({"name": "App", "port": 80}),
        json!({"name": "Again", "port": "80"}),
        json!({"name": "Deep", "href": format!("{KATACODA}/a")}),
        json!({"name": "Site", "href": "https://example.com"}),
        json!({"port": 84, "host": "host03"}),
        json!({"port": 70_000}),
    ];
    dashboards.extend((1..=9).map(|port| json!({"port": port})));
    let lab = import(json!({"title": "Demo", "environment": {"dashboards": dashboards}}), &[]);
    let ports = lab.outline()["ports"].as_array().unwrap().clone();
    let first = json!([{"port": 80, "title": "App"}, {"port": 83, "title": "Deep"}, {"port": 1}]);
    assert_eq!((json!(ports[..3]), ports.len()), (first, 10));
    lab.assert_says(
        Kind::LeftOut,
        &["link to port:83/a", "no port of", "no port of", "no port of", "at most 10"],
    );
}
