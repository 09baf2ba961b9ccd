//! Launches that must open nothing.

use labyard_tests::platform::{Browser, CLAIM, Flavor, Launch, LaunchForm, Platform};
use labyard_tests::{Cluster, Namespace, text};
use serde_json::{Value, json};

use super::{HOSTILE, launch, registered, school};

pub async fn a_bad_launch_gets_a_page_and_starts_nothing(cluster: &Cluster) {
    let (ns, browser) = registered(cluster, Flavor::Moodle).await;
    let (platform, (form, secret)) = (&browser.platform, browser.begin(&launch("ada")).await);
    let changed = |name: &str, value: Value| {
        let mut claims = form.claims.clone();
        claims[name] = value;
        platform.sign(&Value::Null, &claims)
    };
    let (other, other_secret) = browser.begin(&launch("bob")).await;
    let signed = form.id_token.rsplit_once('.').unwrap().0;
    for (id_token, reason, detail) in [
        (format!("{signed}.{}", other.id_token.rsplit_once('.').unwrap().1), "Invalid", "signature"),
        (platform.sign(&json!({"alg": "HS256"}), &form.claims), "Invalid", "RS256"),
        (platform.sign(&json!({"alg": "none"}), &form.claims), "Invalid", "RS256"),
        ("not a token".into(), "Invalid", "RS256"),
        (changed("aud", json!("other")), "Invalid", "client ID"),
        (changed(&format!("{CLAIM}/deployment_id"), json!(HOSTILE)), "Invalid", HOSTILE),
        (other.id_token.clone(), "Invalid", "nonce"),
        (changed("exp", json!(1)), "Stale", "expired"),
        (changed(&format!("{CLAIM}/roles"), json!([])), "NoRole", "roles"),
        (changed(&format!("{CLAIM}/custom"), json!({})), "NoLab", "lab=NAME"),
    ] {
        let proof = json!({"idToken": id_token, "state": form.state, "secret": secret});
        let page = browser.finish(&LaunchForm { id_token, ..form.clone() }, &secret).await;
        assert!(page["status"].as_u64() >= Some(400), "{page}");
        for view in [page, browser.ask("enter", proof).await] {
            assert!(view["reason"] == reason && text(&view, "/detail").contains(detail), "{detail}: {view}");
        }
    }
    for secret in ["", &other_secret] {
        assert_eq!(browser.finish(&form, secret).await["reason"], "OtherBrowser");
    }
    let gone =
        LaunchForm { id_token: changed(&format!("{CLAIM}/custom"), json!({"lab": "gone"})), ..form.clone() };
    assert_eq!(browser.finish(&gone, &secret).await["reason"], "NoLab");
    let unsealed = LaunchForm { state: "state".into(), ..form.clone() };
    assert_eq!(browser.finish(&unsealed, &secret).await["reason"], "Invalid");
    let refused =
        browser.submit("launch", [("state", form.state.as_str()), ("error", "login_required")]).await;
    assert_eq!(refused["reason"], "PlatformRefused");
    assert_eq!(
        browser.submit("login", [("iss", "https://other.test"), ("login_hint", "ada")]).await["reason"],
        "Invalid"
    );
    assert_eq!(browser.open(&format!("{}-not", browser.url("login"))).await["reason"], "NotRegistered");
    assert_eq!(browser.enter(&Launch { sub: "ada".into(), activity: None }).await["reason"], "NoRole");
    assert_eq!(browser.ask("pick", json!({"ticket": form.state, "lab": "intro"})).await["reason"], "Stale");

    assert_eq!([ns.list("LabClass").await.len(), ns.list("LabSession").await.len()], [0, 0]);
    assert_eq!(browser.finish(&form, &secret).await["view"], "go");
}

pub async fn a_launch_stays_used_when_its_learner_is_erased(cluster: &Cluster) {
    let (ns, browser) = registered(cluster, Flavor::Moodle).await;
    let (form, secret) = browser.begin(&launch("ada")).await;
    assert_eq!(browser.finish(&form, &secret).await["view"], "go");
    let class = text(&ns.list("LabClass").await[0], "/metadata/name").to_owned();
    let has_copy =
        |class: &Value| class["metadata"]["annotations"][labyard_api::names::LTI_NONCES].is_string();
    ns.wait("LabClass", &class, has_copy).await;
    let session = text(&ns.list("LabSession").await[0], "/metadata/name").to_owned();
    ns.labyard(["erase", "--user", "lms:ada", "--yes"]).await.success();
    ns.gone("LabSession", &session).await;

    assert_eq!(browser.finish(&form, &secret).await["reason"], "Replayed");
    assert_eq!(ns.list("LabSession").await.len(), 0);
    assert!(!ns.get("LabClass", &class).await.unwrap()["spec"].to_string().contains("lms:ada"));
    ns.ready(&browser.learn("ada", 0).await.session).await;
}

pub async fn one_platform_reaches_nothing_of_anothers(cluster: &Cluster) {
    let (ns, own) = registered(cluster, Flavor::Canvas).await;
    let neighbor = own.platform.neighbor().await;
    let elsewhere = school(cluster, &neighbor).await;
    let next_door = Browser::register(&ns, &neighbor, "other").await;
    let (ada, namesake) = (own.learn("ada", 0).await, next_door.learn("ada", 0).await);
    assert!(ada.class != namesake.class && ada.user != namesake.user);
    let teacher = next_door.teach("tea", 0).await;
    assert_eq!(own.api("GET", &format!("classes/{}/grades", ada.class), &teacher.token).await.status(), 403);

    // A registration elsewhere with the very same values gets neither this one's launches nor its keys.
    elsewhere.resource("LtiRegistration", "lms", json!({"platform": own.platform.values()})).await;
    let copy = Browser::new(&elsewhere, &own.platform, "lms").await;
    let (form, secret) = own.begin(&launch("bob")).await;
    assert_eq!(copy.finish(&form, &secret).await["reason"], "Invalid");
    let refusal = own.platform.authorize(text(&copy.login(&launch("bob")).await, "/url")).unwrap_err();
    assert!(refusal.1.contains("redirect_uri"), "{refusal:?}");
    let keys = labyard_tests::eventually("the copy's key", async || copy.keys().await.pop()).await;
    assert!(!own.keys().await.contains(&keys));
    assert_eq!(elsewhere.list("LabSession").await.len(), 0);

    let page =
        own.submit("launch", [("id_token", form.id_token.as_str()), ("state", form.state.as_str())]).await;
    assert!(text(&page, "/policy").contains(&format!("frame-ancestors {};", own.platform.url)), "{page}");
}

#[tokio::test]
async fn by_default_a_platform_on_a_private_address_without_tls_is_not_fetched_from() {
    let (ns, platform) = (Namespace::shared().await, Platform::start(Flavor::Moodle).await);
    platform.enroll("ada", "Ada", labyard_tests::platform::LEARNER);
    platform.add_activity("course", json!({"lab": "intro"}));
    let browser = Browser::register(&ns, &platform, "lms").await;
    let invitation = ns.labyard(["lti", "invite", "new"]).await.success();
    for view in [
        browser.enter(&launch("ada")).await,
        browser.open(&platform.registration_url(invitation.trim())).await,
    ] {
        assert!(text(&view, "/detail").contains("lti.allowHttp"), "{view}");
    }
    assert!(platform.records().registered.is_none());
}
