use serde_json::json;

use super::*;
use crate::keys::ToolKeys;
use crate::keys::tests::KEYS;

const NOW: i64 = 1_800_000_000;
const LEARNER: &str = "http://purl.imsglobal.org/vocab/lis/v2/membership#Learner";

fn now() -> Timestamp {
    Timestamp::from_second(NOW).unwrap()
}

fn signer(index: usize) -> ToolKeys {
    let mut keys = ToolKeys::default();
    keys.add(KEYS[index].clone(), now());
    keys
}

/// A learner's claims with some changed. A name that starts with a slash is one of LTI's.
fn claims(changes: &Value) -> Value {
    let usual = json!({
        "iss": "https://lms.test", "aud": "client", "sub": "7", "nonce": "n", "iat": NOW, "exp": NOW + 60,
        "/version": "1.3.0", "/message_type": "LtiResourceLinkRequest", "/deployment_id": "1", "/roles": [LEARNER],
        "/resource_link": {"id": "link"}, "/context": {"id": 2}, "/custom": {"lab": "intro"},
        "/target_link_uri": "https://labs.test/lti/launch/school/moodle",
    });
    let all = [&usual, changes].into_iter().flat_map(|claims| claims.as_object().unwrap());
    let long = |name: &str| {
        name.strip_prefix('/').map(|name| format!("https://purl.imsglobal.org/spec/lti/claim/{name}"))
    };
    all.map(|(name, value)| (long(name).unwrap_or(name.clone()), value.clone())).collect()
}

fn judge(token: &str) -> Result<Purpose, Rejection> {
    let platform = LtiPlatform {
        issuer: "https://lms.test".into(),
        client_id: "client".into(),
        deployments: vec!["1".into()],
        ..LtiPlatform::default()
    };
    let registration = "moodle".parse().unwrap();
    let expected =
        Expected { namespace: "school", registration: &registration, platform: &platform, nonce: "n" };
    let keys = PlatformKeys::parse(signer(0).jwks(now()).to_string().as_bytes()).unwrap();
    verify(token, &keys, &expected, now()).map(|launch| launch.purpose)
}

fn launch(changes: Value) -> Result<Purpose, Rejection> {
    judge(&signer(0).sign(&claims(&changes), now()).unwrap())
}

fn visit(changes: Value) -> Visit {
    let Ok(Purpose::Learn(visit)) = launch(changes) else { panic!("not a learner's launch") };
    visit
}

#[test]
fn each_wrong_claim_is_rejected_for_its_own_reason() {
    for (changes, rejection) in [
        (json!({"iss": "https://other.test"}), Rejection::Issuer),
        (json!({"aud": "other"}), Rejection::Audience),
        (json!({"aud": ["client", "other"]}), Rejection::Audience),
        (json!({"azp": "other"}), Rejection::Audience),
        (json!({"exp": NOW - 60}), Rejection::Expired),
        (json!({"iat": NOW + 61}), Rejection::Expired),
        (json!({"exp": null}), Rejection::Claim("exp")),
        (json!({"nonce": "m"}), Rejection::Nonce),
        (json!({"sub": ""}), Rejection::Claim("sub")),
        (json!({"/version": "1.1"}), Rejection::Claim("version")),
        (json!({"/message_type": "LtiSubmissionReviewRequest"}), Rejection::Claim("message_type")),
        (json!({"/message_type": "LtiDeepLinkingRequest"}), Rejection::Role),
        (json!({"/deployment_id": "2"}), Rejection::Deployment("2".into())),
        (json!({"/target_link_uri": "https://labs.test/lti/launch/other/moodle"}), Rejection::Target),
        (json!({"/custom": []}), Rejection::NoLab),
        (json!({"/custom": {"lab": "../other/intro"}}), Rejection::NoLab),
        (json!({"/roles": []}), Rejection::Role),
    ] {
        assert_eq!(launch(changes.clone()), Err(rejection), "{changes}");
    }
    assert_eq!(visit(json!({"aud": ["client", "other"], "azp": "client"})).member.user, "moodle:7");
}

#[test]
fn only_rs256_by_one_of_the_platforms_keys_is_a_signature() {
    use base64::Engine;
    let [good, other] = [0, 1].map(|index| signer(index).sign(&claims(&json!({})), now()).unwrap());
    assert_eq!(judge(&other), Err(Rejection::UnknownKey));
    let forged = format!("{}.{}", good.rsplit_once('.').unwrap().0, other.rsplit_once('.').unwrap().1);
    assert_eq!(judge(&forged), Err(Rejection::Signature));
    for algorithm in ["none", "HS256", "PS256"] {
        let header =
            base64::engine::general_purpose::URL_SAFE_NO_PAD.encode(json!({"alg": algorithm}).to_string());
        assert_eq!(
            judge(&format!("{header}.{}", good.split_once('.').unwrap().1)),
            Err(Rejection::Algorithm)
        );
    }
}

#[test]
fn only_a_role_in_this_course_makes_a_learner_a_teacher() {
    for (role, teaches) in [
        ("membership#Instructor", true),
        ("membership/Instructor#TeachingAssistant", false),
        ("institution/person#Instructor", false),
        ("institution/person#Administrator", false),
    ] {
        let roles = json!({"/roles": [LEARNER, format!("http://purl.imsglobal.org/vocab/lis/v2/{role}")]});
        assert_eq!(matches!(launch(roles).unwrap(), Purpose::Teach(_)), teaches, "{role}");
    }
}

#[test]
fn a_name_is_one_line_and_a_copy_is_another_class() {
    let named = visit(json!({"name": "", "given_name": "\u{1b}[2J<b>\n", "family_name": "山田\u{202e}"}));
    assert_eq!(named.member.name.as_deref(), Some("[2J<b> 山田"));
    assert_eq!(visit(json!({"/resource_link": {"id": "link", "title": "Renamed"}})).class(), named.class());
    assert_ne!(visit(json!({"/context": {"id": 3}})).class(), named.class());
}
