//! The check of the namespace's learning platforms. It fetches nothing, since this machine's network is not the operator's.

use kube::ResourceExt;
use labyard_lti::Rules;

use super::Verdict;
use super::facts::{Facts, Seen};
use crate::text;

pub fn platforms(facts: &Facts) -> Seen<Verdict> {
    let all = facts.registrations.as_ref()?;
    if all.is_empty() {
        return Ok(Verdict::ok("no learning platform is registered"));
    }
    facts.config_map.as_ref()?;
    let config = facts.config();
    let rules = Rules::new(&config);
    for registration in all {
        if let Some(Err(why)) =
            registration.spec.platform.as_ref().map(|platform| rules.check_platform(platform))
        {
            let fix =
                "Mend the registration with `labyard lti register`, or change the settings under `lti`.";
            return Ok(Verdict::failed(format!("{}: {why}", registration.name_any()), fix));
        }
    }
    let is_secure = config.links.public_url.is_some_and(|url| url.as_str().starts_with("https:"));
    Ok(match is_secure || facts.is_local() {
        true => Verdict::ok(format!(
            "the settings allow the addresses of {}",
            text::count(all.len(), "registration")
        )),
        false => Verdict::warning(
            "the gateway has no fixed https address, and platforms compare its address exactly",
            "Set links.publicUrl to the address that the platforms were given.",
        ),
    })
}

#[cfg(test)]
mod tests {
    use labyard_api::LtiRegistration;

    use super::*;

    #[test]
    fn a_platform_needs_addresses_that_are_allowed_and_a_gateway_with_a_fixed_one() {
        let mut facts = Facts::healthy();
        let urls = "authUrl: 'https://lms.test', jwksUrl: 'https://lms.test', tokenUrl: 'https://10.0.0.8'";
        let spec = serde_yaml::from_str(&format!("platform: {{issuer: i, clientId: c, {urls}}}")).unwrap();
        facts.registrations = Ok(vec![LtiRegistration::new("moodle", spec)]);
        assert_eq!(facts.troubles(), ["lti Failed"]);
        facts.set_config("lti: {allowedRanges: [10.0.0.8/32]}");
        assert_eq!(facts.troubles(), ["lti Warning"]);
        facts.set_config("{lti: {allowedRanges: [10.0.0.8/32]}, links: {publicUrl: 'https://labs.test'}}");
        assert_eq!(facts.troubles(), [""; 0]);
    }
}
