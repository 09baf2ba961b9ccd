//! Checks of the domain under which guests' web servers are shown.

use super::Verdict;
use super::facts::{Facts, Seen};

pub fn reach(facts: &Facts) -> Seen<Verdict> {
    facts.config_map.as_ref()?;
    let Some(domain) = facts.config().previews.domain else {
        return Ok(Verdict::ok(
            "they are in the basic mode, for plain pages; real apps need previews.domain",
        ));
    };
    let fix = match facts.is_local() && domain.is_localhost() {
        true => "Run `labyard local up`.".to_owned(),
        false => format!(
            "Give *.{} a DNS record and a certificate, and route it to the gateway, as the chart's\n\
             previews.domain does. Or unset previews.domain, for the basic mode.",
            domain.name()
        ),
    };
    Ok(match &facts.previews {
        _ if facts.gateway.is_err() => Verdict::skipped("mend the gateway first"),
        Err(error) => Verdict::failed(error, fix),
        Ok(()) => Verdict::ok(format!("each has an origin of its own, and *.{domain} reaches this gateway")),
    })
}

/// A page can set cookies for every host under its registrable domain, and is sent their SameSite cookies.
pub fn neighbours(facts: &Facts) -> Seen<Verdict> {
    facts.config_map.as_ref()?;
    let config = facts.config();
    let Some(domain) = config.previews.domain.filter(|domain| !domain.is_localhost()) else {
        return Ok(Verdict::ok("previews share a domain with no other site"));
    };
    let preview = format!("preview.{}", domain.name());
    let site = psl::domain_str(&preview).unwrap_or(&preview);
    let others =
        config.links.public_url.iter().chain(&config.links.frame_origins).map(|origin| origin.host());
    let sharing: Vec<_> = others.filter(|host| psl::domain_str(host) == Some(site)).collect();
    Ok(match sharing.is_empty() {
        true => Verdict::ok(format!("neither the gateway nor a site that frames it is under {site}")),
        false => Verdict::warning(
            format!(
                "previews share {site} with {}, for which a learner's page can set cookies",
                sharing.join(", ")
            ),
            "Register a domain for previews alone, and set previews.domain to it.",
        ),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_must_reach_the_gateway() {
        let mut facts = Facts::healthy();
        assert!(reach(&facts).unwrap().message.contains("basic mode"));
        facts.set_config("previews: {domain: example.net}");
        assert_eq!(facts.troubles(), [""; 0]);
        facts.previews = Err("cannot reach 80-0.example.net".into());
        assert_eq!(facts.troubles(), ["previews Failed"]);
        facts.gateway = Err("it is down".into());
        assert_eq!(facts.troubles(), ["gateway Failed", "previews Skipped"]);
    }

    #[test]
    fn a_registrable_domain_that_is_shared_is_warned_of() {
        for (domain, links, expected) in [
            ("p.example.com", "publicUrl: 'https://labs.example.com'", "preview-domain Warning"),
            ("p.example.ac.jp:8443", "frameOrigins: ['https://lms.example.ac.jp']", "preview-domain Warning"),
            ("example.com", "publicUrl: 'https://example.com'", "preview-domain Warning"),
            ("previews.ac.jp", "frameOrigins: ['https://lms.example.ac.jp']", ""),
            ("p.example.net", "publicUrl: 'https://labs.example.com'", ""),
            ("localhost:20100", "frameOrigins: ['http://localhost:3000']", ""),
        ] {
            let mut facts = Facts::healthy();
            facts.set_config(&format!("{{previews: {{domain: '{domain}'}}, links: {{{links}}}}}"));
            assert_eq!(facts.troubles().join(", "), expected, "{domain}");
        }
    }
}
