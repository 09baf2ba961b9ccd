use std::path::Path;
use std::process::{Command, Output};

use labyard_cloud_init::{Architecture, UserData};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use crate::{TOKEN, run, standard};

fn parse(user_data: &str) -> Value {
    serde_json::from_str(user_data.strip_prefix("#cloud-config\n").unwrap()).unwrap()
}

/// The words that bash expands `expression` to, once it has read the settings.
fn read_back(data: &UserData, expression: &str) -> Vec<String> {
    let config = parse(&data.render().unwrap());
    let files = config["write_files"].as_array().unwrap();
    let settings = files.iter().find(|file| file["path"] == "/etc/labyard/machine.sh").unwrap();
    let settings = settings["content"].as_str().unwrap();
    let script = format!("set -eu; declare -A downloads\n{settings}printf '%s\\0' {expression}");
    let words = String::from_utf8(run(&mut Command::new("bash"), script)).unwrap();
    words.split_terminator('\0').map(String::from).collect()
}

/// Runs `cloud-init schema` from the distribution's package, unpacked because installing it would enable it here.
fn validate(user_data: &str) -> Output {
    let unpacked = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cloud-init");
    let work = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    if !unpacked.exists() {
        let script = "apt-get download cloud-init && dpkg-deb --extract cloud-init_*.deb root";
        run(Command::new("sh").args(["-c", script]).current_dir(&work), "");
        std::fs::rename(work.path().join("root"), &unpacked).unwrap();
    }
    let file = work.path().join("user-data");
    std::fs::write(&file, user_data).unwrap();
    let mut command = Command::new("/usr/bin/python3");
    command.arg(unpacked.join("usr/bin/cloud-init")).args(["schema", "--config-file"]).arg(file);
    command.env("PYTHONPATH", unpacked.join("usr/lib/python3/dist-packages")).output().unwrap()
}

#[test]
fn cloud_init_accepts_the_user_data() {
    let hostile = vec!["yes".into(), "a: 'b' # \u{85}\u{2028}\u{1f600}\n".into()];
    let user_data = UserData { packages: hostile, ..standard() }.render().unwrap();
    let output = validate(&user_data);
    let advice =
        "cloud-init needs python3-{configobj,jinja2,jsonpatch,jsonschema,netifaces,requests,serial,yaml}";
    assert!(output.status.success(), "{output:?}\n{advice}");
    // Without its validator, cloud-init accepts anything.
    assert!(!validate(&user_data.replace("gz+b64", "rot13")).status.success(), "{advice}");
}

#[test]
fn the_user_data_is_small_and_has_the_token_only_in_a_private_file() {
    let user_data = standard().render().unwrap();
    assert!(user_data.len() < 32_000, "{} bytes", user_data.len());
    assert_eq!(user_data.matches(TOKEN).count(), 1);
    let config = parse(&user_data);
    let file =
        config["write_files"].as_array().unwrap().iter().find(|file| file["content"] == TOKEN).unwrap();
    assert_eq!(file["permissions"], "0600");
    assert!(!format!("{:?}", standard()).contains(TOKEN));
}

#[test]
fn only_a_machine_that_will_be_joined_is_told_so_and_gets_the_script() {
    let joined = UserData { private_network: true, ..standard() };
    assert_eq!(read_back(&joined, "$private_network"), ["true"]);
    assert!(joined.render().unwrap().contains("/usr/local/lib/labyard/join.sh"));
    let alone = standard().render().unwrap();
    assert!(!alone.contains("join.sh") && !alone.contains("private_network"));
}

#[test]
fn pinned_releases_come_from_github_for_both_architectures() {
    let words =
        read_back(&standard(), "${downloads[opentofu/arm64]} ${downloads[hashicorp/local/2.5.3/amd64]}");
    assert!(words[0].starts_with("c66ae849") && words[2].starts_with("7d60de08"), "{words:?}");
    assert_eq!(
        words[1],
        "https://github.com/opentofu/opentofu/releases/download/v1.9.0/tofu_1.9.0_linux_arm64.zip"
    );
    assert_eq!(
        words[3],
        "https://github.com/opentofu/terraform-provider-local/releases/download/v2.5.3/\
         terraform-provider-local_2.5.3_linux_amd64.zip"
    );
}

#[test]
fn an_unpinned_version_needs_its_checksum() {
    let mut data = standard();
    data.open_tofu.version = "1.10.0".into();
    let error = data.render().unwrap_err().to_string();
    assert_eq!(error, "OpenTofu 1.10.0 has no built-in checksum: set its sha256, or use version 1.9.0");
    data.open_tofu.sha256.insert(Architecture::Amd64, "AB".repeat(32));
    assert_eq!(read_back(&data, "${downloads[opentofu/amd64]}")[0], "ab".repeat(32));
}

#[test]
fn a_value_that_would_escape_its_place_is_refused() {
    let refusal = |change: fn(&mut UserData)| {
        let mut data = standard();
        change(&mut data);
        data.render().unwrap_err().to_string()
    };
    assert!(refusal(|data| data.packages.push("-oDebug=1".into())).contains("a package"));
    assert!(refusal(|data| data.providers[0].source = "../etc".into()).contains("NAMESPACE/NAME"));
    assert!(refusal(|data| data.open_tofu.version = "1]=$(id)".into()).contains("version"));
    assert!(
        refusal(|data| data.sources.registry = Some("http://a\", \"b".into())).contains("registry mirror")
    );
    assert!(refusal(|data| data.token.push('\n')).contains("token"));
    assert!(!refusal(|data| data.sources.apt = Some("http://me:hunter2@mirror".into())).contains("hunter2"));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_text_stays_text(
        names in prop::collection::vec(r#"[^-\x00](\$\(echo x\)|`echo x`|\$HOME|['"\\\n\r\t *;#\x01\x7f\u{85}]|[^\x00]){0,12}"#, 1..5),
    ) {
        let data = UserData { images: names.clone(), packages: names.clone(), ..standard() };
        // YAML 1.1 and JSON agree on what such a document means.
        prop_assert!(data.render().unwrap().bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')));
        prop_assert_eq!(read_back(&data, r#""${images[@]}" "${packages[@]}""#), [names.clone(), names].concat());
    }
}
