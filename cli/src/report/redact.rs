//! Keeps secrets out of a support bundle: by dropping fields that may hold one, and by hiding what looks like one.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::Value;

const HIDDEN: &str = "[hidden]";
/// Annotations can hold a copy of any other field.
const DROPPED: [&str; 2] = ["annotations", "managedFields"];
/// Inline cloud-init, a Lab's scripts, a container's variables and a webhook's address.
const WITHHELD: [&str; 10] = [
    "userData",
    "userDataBase64",
    "networkData",
    "networkDataBase64",
    "install",
    "setup",
    "library",
    "check",
    "env",
    "url",
];

/// Each alternative is a secret, after a prefix that is kept.
static SECRET: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| {
    Regex::new(
        r#"(?x)
          (?<digest>sha256:[0-9a-f]{64})
        | (?:labyard1\.|eyJ)[\w.-]+                      # links, and Kubernetes tokens
        | [0-9a-fA-F]{32,}                               # agents' tokens, and keys
        | (?<base64>[A-Za-z0-9+/]{40,}={0,2})
        | (?<scheme>://)[^/\s]*@
        | (?<setting>\bwebhooks(?:\[\d+\])?(?:\.\w+)?:\ ).+  # an error in the settings quotes the value
        | (?<name>(?i)
              bearer\ | password:\ * | invalid\ type:\ string\x20
            | (?:token|secret|password|passwd|key)(?:_\w+)?(?:\ *=|\\?["']:)\ *
          )
          (?: "(?:\\.|[^"\\\n])*"? | '[^'\n]*'? | [^\s"'&\\][^\s"'&]*
            | \\"(?:\\[^"]|[^\\\n])*(?:\\")?                 # quoted within a quoted line of a log
            | \\[^\s"'&]*
          )
        "#,
    )
});

pub fn text(text: &str) -> String {
    let Ok(secret) = &*SECRET else { return HIDDEN.into() };
    let hide = |found: &Captures<'_>| {
        // A long path has the same letters, but neither padding nor many capitals.
        let is_path = |run: &str| !run.ends_with('=') && run.matches(char::is_uppercase).count() < 4;
        let kept = ["digest", "scheme", "setting", "name"].into_iter().find_map(|group| found.name(group));
        match (found.name("base64").map(|run| run.as_str()), kept) {
            (Some(run), _) if is_path(run) => run.split('/').map(hide_if_long).collect::<Vec<_>>().join("/"),
            (_, Some(kept)) if kept.len() == found[0].len() => kept.as_str().to_owned(),
            (_, kept) => format!("{}{HIDDEN}", kept.map_or("", |kept| kept.as_str())),
        }
    };
    secret.replace_all(text, hide).into_owned()
}

fn hide_if_long(segment: &str) -> &str {
    if segment.len() < 32 { segment } else { HIDDEN }
}

pub fn value(value: &mut Value) {
    match value {
        Value::String(string) => *string = text(string),
        Value::Array(items) => items.iter_mut().for_each(self::value),
        Value::Object(fields) => {
            // A Lab's setup script may print anything.
            let is_setup = fields.get("name").is_some_and(|name| name == labyard_protocol::SETUP);
            fields.retain(|name, _| !DROPPED.contains(&name.as_str()));
            for (name, field) in fields {
                match WITHHELD.contains(&name.as_str()) || is_setup && name == "log" {
                    true => *field = HIDDEN.into(),
                    false => self::value(field),
                }
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_looks_like_a_secret_is_hidden() {
        let token = "5e".repeat(32);
        for (given, shown) in [
            (format!("sent {token} twice"), "sent [hidden] twice"),
            (format!("GET /agent/{token}"), "GET /agent/[hidden]"),
            ("/learn#labyard1.eyJhIjoxfQ.c2ln-_".into(), "/learn#[hidden]"),
            ("eyJhbGciOiJSUzI1NiJ9.e30.c2ln, then".into(), "[hidden], then"),
            ("key: q3RZ/8xVn0Lp+WbYc7TfGhJk2MdSa9UeXo1iNvC4rBw=".into(), "key: [hidden]"),
            ("via http://me:p@ss@proxy:3128/".into(), "via http://[hidden]proxy:3128/"),
            ("Bearer abc and ?token=def&x=1".into(), "Bearer [hidden] and ?token=[hidden]&x=1"),
        ] {
            assert_eq!(text(&given), shown);
        }
    }

    #[test]
    fn a_quoted_secret_is_hidden_whole() {
        for (given, shown) in [
            (r#"PASSWORD="a \" b" next"#, "PASSWORD=[hidden] next"),
            ("token='a b' next", "token=[hidden] next"),
            ("SECRET_KEY_BASE = a next", "SECRET_KEY_BASE = [hidden] next"),
            (r#"{"password": "a b", "n": 1}"#, r#"{"password": [hidden], "n": 1}"#),
            (r#"error="token=\"a b\" next""#, r#"error="token=[hidden] next""#),
            ("key=\"never closed\nnext", "key=[hidden]\nnext"),
        ] {
            assert_eq!(text(given), shown);
        }
    }

    #[test]
    fn an_error_in_the_settings_does_not_quote_a_webhooks_address() {
        for settings in [
            "webhooks: URL",
            "webhooks: [URL]",
            "webhooks: [{'URL': a}]",
            "webhooks: [{name: 'URL'}]",
            "webhooks:URL",
        ] {
            let settings = settings.replace("URL", "https://chat.invalid/planted");
            // An older operator logs the parser's error as it is.
            let error = serde_yaml::from_str::<labyard_api::Config>(&settings).unwrap_err().to_string();
            assert!(error.contains("planted") && !text(&error).contains("planted"), "{error}");
        }
    }

    #[test]
    fn each_machines_scripts_and_setup_log_are_withheld() {
        let mut machines = serde_json::json!({"machines": [{
            "name": "web", "address": "198.18.1.2", "setup": "planted", "machine": {"install": "planted"},
            "stages": [{"name": "setup", "log": "planted"}],
        }]});
        value(&mut machines);
        assert!(!machines.to_string().contains("planted"), "{machines}");
        assert_eq!(machines["machines"][0]["address"], "198.18.1.2");
    }

    #[test]
    fn what_support_needs_stays() {
        let digest = format!("nginx@sha256:{}", "5e".repeat(32));
        let uid = "0b9c3a52-7f1e-4c1d-9a55-3f2e8d6b7c10";
        for plain in [&digest, uid, "/api/v1/namespaces/default/persistentvolumeclaims/alice-533abe40fa"] {
            assert_eq!(text(plain), plain);
        }
    }
}
