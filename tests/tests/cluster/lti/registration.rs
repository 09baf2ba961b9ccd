//! `labyard lti`, Dynamic Registration, keys and backups.

use labyard_tests::platform::{Browser, CLAIM, Flavor, LaunchForm, Platform};
use labyard_tests::{Cluster, eventually, text};
use serde_json::{Value, json};

use super::{launch, pick, registered, school};

pub async fn an_invitation_works_once(cluster: &Cluster, flavor: Flavor) {
    let platform = Platform::start(flavor).await;
    let ns = school(cluster, &platform).await;
    let browser = Browser::new(&ns, &platform, "lms").await;
    let invite = async || ns.labyard(["lti", "invite", "lms"]).await.success().trim().to_owned();
    let open = async |invitation: &str| browser.open(&platform.registration_url(invitation)).await;

    let lapsed = invite().await;
    let past = json!({"spec": {"invitation": {"expiresAt": "2001-01-01T00:00:00Z"}}});
    ns.patch("LtiRegistration", "lms", past).await;
    assert_eq!(open(&lapsed).await["reason"], "InvitationLapsed");
    let invitation = invite().await;
    assert_eq!(open(&lapsed).await["reason"], "InvitationLapsed");
    let secret = invitation.rsplit('/').next().unwrap();
    assert!(!ns.get("LtiRegistration", "lms").await.unwrap().to_string().contains(secret));

    let with_bad_token = format!("{}-not", platform.registration_url(&invitation));
    assert_eq!(browser.open(&with_bad_token).await["reason"], "RegistrationFailed");
    platform.records().complaints.clear();
    let views = tokio::join!(open(&invitation), open(&invitation));
    assert_ne!(views.0["view"] == "registered", views.1["view"] == "registered", "{views:?}");
    assert_eq!(open(&invitation).await["reason"], "InvitationLapsed");
    ns.labyard(["lti", "invite", "lms"]).await.fails_with("registered already");

    platform.records().tool.as_mut().unwrap().is_pending = false;
    eventually("the key", async || browser.keys().await.pop()).await;
    let bob = browser.learn("bob", pick(&browser, "intro").await).await;
    assert_eq!(ns.get("LabClass", &bob.class).await.unwrap()["spec"]["members"][0]["name"], "Bob");
    assert_eq!(
        ns.get("LtiRegistration", "lms").await.unwrap()["spec"],
        json!({"platform": platform.values()})
    );
    // Canvas's deployment was learnt from its first launch, and no second one is.
    let (mut form, secret) = browser.begin(&launch("ada")).await;
    form.claims[format!("{CLAIM}/deployment_id")] = json!("second");
    let form = LaunchForm { id_token: platform.sign(&Value::Null, &form.claims), ..form };
    assert!(text(&browser.finish(&form, &secret).await, "/detail").contains("second is not registered"));
    assert_eq!(platform.records().complaints, [""; 0]);
}

pub async fn keys_change_on_either_side_without_a_failed_launch(cluster: &Cluster) {
    let (ns, browser) = registered(cluster, Flavor::Moodle).await;
    browser.learn("ada", 0).await;
    browser.platform.rotate_key().await;
    browser.learn("ada", 0).await;

    let old = browser.keys().await;
    ns.labyard(["lti", "rotate", "lms"]).await.success();
    let both =
        eventually("a second key", async || Some(browser.keys().await).filter(|keys| keys.len() == 2)).await;
    assert_eq!(both[0], old[0]);
    pick(&browser, "intro").await;

    ns.labyard(["lti", "rotate", "lms", "--now"]).await.success();
    let is_new = |keys: &Vec<String>| keys.len() == 1 && !both.contains(&keys[0]);
    eventually("only a new key", async || Some(browser.keys().await).filter(is_new)).await;
}

pub async fn one_made_by_hand_is_listed_backed_up_and_removed(cluster: &Cluster) {
    let platform = Platform::start(Flavor::Moodle).await;
    let ns = school(cluster, &platform).await;
    let (browser, values) = (Browser::new(&ns, &platform, "lms").await, platform.values());
    let register = || ns.labyard(["lti", "register", "lms"]);
    assert_eq!(register().args(["-o", "json"]).await.json()["launchUrl"], browser.url("launch"));
    register().args(["--issuer", &platform.issuer]).await.fails_with("also needs --client-id, --auth-url");
    let flags = [
        ("issuer", "issuer"),
        ("client-id", "clientId"),
        ("auth-url", "authUrl"),
        ("jwks-url", "jwksUrl"),
        ("token-url", "tokenUrl"),
    ]
    .map(|(flag, field)| format!("--{flag}={}", values[field].as_str().unwrap()));
    let manifest = cluster.home().join("registration.yaml");
    std::fs::write(&manifest, register().args(&flags).args(["--dry-run"]).await.success()).unwrap();
    ns.labyard(["apply", "--yes", "-f"]).args([&manifest]).await.success();
    register().args(["--deployment", &platform.deployment]).await.success();
    let list = ns.labyard(["lti", "list"]).await.success();
    assert!(list.contains("registered") && list.contains(&platform.deployment), "{list}");

    platform.trust(&browser.gateway, &browser.registration);
    let key = eventually("the key", async || browser.keys().await.pop()).await;
    let ada = browser.learn("ada", 0).await;
    let [whole, keyless] = ["whole", "keyless"].map(|name| cluster.home().join(format!("{name}.jsonl")));
    ns.labyard(["backup", "--with-key"]).args([&whole]).await.success();
    ns.labyard(["backup"]).args([&keyless]).await.success();
    let keyless = std::fs::read_to_string(keyless).unwrap();
    assert!(keyless.contains("LtiRegistration") && !keyless.contains("\"Secret\""));

    ns.labyard(["lti", "remove", "lms", "--yes"]).await.success();
    ns.gone("Secret", "labyard-lti-lms").await;
    let is_gone = async || (browser.login(&launch("ada")).await["reason"] == "NotRegistered").then_some(());
    eventually("launches to be refused", is_gone).await;
    ns.labyard(["restore", "--with-key"]).args([&whole]).await.success();
    assert_eq!(browser.learn("ada", 0).await.session, ada.session);
    ns.wait("Secret", "labyard-lti-lms", |secret| secret["metadata"]["ownerReferences"].is_array()).await;
    assert_eq!(browser.keys().await, [key]);
}
