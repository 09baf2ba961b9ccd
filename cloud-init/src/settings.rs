//! Writes `/etc/labyard/machine.sh`, the only way that a user's text reaches the guest's scripts.
//!
//! Quoting keeps any text from becoming shell. Values that go on into a path, a URL or another program's
//! configuration must also have the expected form.

use crate::tools::Tools;
use crate::{Architecture, Checksums, Download, Error, UserData, open_tofu_path, pins, provider_path};

const GITHUB: &str = "https://github.com";

pub fn script(data: &UserData, tools: &Tools) -> Result<String, Error> {
    let sources = &data.sources;
    let mut script = Script::default();
    script.text("time_scale", &data.time_scale.max(1).to_string());
    script.text(
        "data_disk",
        data.data_disk.as_deref().map_or(Ok(""), |serial| word("the disk's serial", serial))?,
    );
    script.text("whole_disk", if data.whole_disk { "yes" } else { "" });
    if data.private_network {
        script.text("private_network", "true");
    }
    script.text("apt_mirror", mirror("the apt mirror", &sources.apt, "")?);
    script.text("apt_security_mirror", mirror("the apt security mirror", &sources.apt_security, "")?);
    script.text("registry_mirror", mirror("the registry mirror", &sources.registry, "")?);
    script.text("proxy", mirror("the proxy", &sources.proxy, "")?);
    script.text("unproxied", &hosts("a host that needs no proxy", &sources.unproxied)?.join(","));
    script.text("certificates", &unix_text(sources.certificates.as_deref()));
    script.text("install_script", &unix_text(data.install.as_deref()));
    let bridge = data.docker_range.and_then(|range| range.hosts().next());
    script.text("docker_bridge", &bridge.map(|address| format!("{address}/24")).unwrap_or_default());
    script
        .text("docker_range", &data.docker_range.map(|range| range.trunc().to_string()).unwrap_or_default());
    script.list("tools", &tools.names);
    script.list("stages", tools.lane(false));
    script.list("side_stages", tools.lane(true));
    script.list("packages", arguments("a package", &data.packages)?);
    let runs_images = tools.has("docker") || tools.has("kubernetes");
    script.list("images", if runs_images { arguments("an image", &data.images)? } else { &[] });
    script.list("nameservers", data.nameservers.iter().map(ToString::to_string));

    for (architecture, agent) in &data.agents {
        script.download("agent", *architecture, agent)?;
    }

    if tools.has("kubernetes") {
        script.text("kubernetes_mirror", mirror("the Kubernetes mirror", &sources.kubernetes, "")?);
        let registry = mirror("the Kubernetes registry mirror", &sources.kubernetes_registry, "")?;
        script.text("kubernetes_registry_mirror", registry);
    }
    if tools.has("opentofu") {
        open_tofu(&mut script, data)?;
    } else {
        script.list("providers", [""; 0]);
    }
    Ok(script.0)
}

fn open_tofu(script: &mut Script, data: &UserData) -> Result<(), Error> {
    let sources = &data.sources;
    let version = word("OpenTofu's version", &data.open_tofu.version)?;
    let base = mirror("the OpenTofu mirror", &sources.open_tofu, GITHUB)?;
    script.text("tofu_version", version);
    let checksums = pins::checksums(pins::OPEN_TOFU, version, &data.open_tofu.sha256)?;
    script.release("opentofu", checksums, |architecture| {
        format!("{base}/{}", open_tofu_path(version, architecture))
    })?;

    let base = mirror("the provider mirror", &sources.providers, GITHUB)?;
    let mut providers = Vec::new();
    for provider in &data.providers {
        // OpenTofu folds the case of a provider's address before it looks in a mirror.
        let source = provider.source.to_ascii_lowercase();
        let (namespace, name) = source
            .split_once('/')
            .filter(|(namespace, name)| is_word(namespace) && is_word(name))
            .ok_or_else(|| invalid("a provider's source", &provider.source, "NAMESPACE/NAME"))?;
        let version = word("a provider's version", &provider.version)?;
        let key = format!("{source}/{version}");
        script.release(&key, pins::checksums(&source, version, &provider.sha256)?, |architecture| {
            format!("{base}/{}", provider_path(namespace, name, version, architecture))
        })?;
        providers.push(key);
    }
    script.list("providers", providers);
    Ok(())
}

/// A file's text as bash needs it, whichever editor saved it.
pub fn unix_text(text: Option<&str>) -> String {
    text.unwrap_or_default().trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned()
}

#[derive(Default)]
struct Script(String);

impl Script {
    fn text(&mut self, name: &str, value: &str) {
        self.0 += &format!("{name}={}\n", quote(value));
    }

    fn list(&mut self, name: &str, values: impl IntoIterator<Item = impl AsRef<str>>) {
        let values: Vec<_> = values.into_iter().map(|value| quote(value.as_ref())).collect();
        self.0 += &format!("{name}=({})\n", values.join(" "));
    }

    fn release(
        &mut self,
        key: &str,
        checksums: Checksums,
        url: impl Fn(Architecture) -> String,
    ) -> Result<(), Error> {
        checksums.into_iter().try_for_each(|(architecture, sha256)| {
            self.download(key, architecture, &Download { url: url(architecture), sha256 })
        })
    }

    fn download(&mut self, key: &str, architecture: Architecture, download: &Download) -> Result<(), Error> {
        let Download { url: address, sha256 } = download;
        if sha256.len() != 64 || !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(invalid("a sha256", sha256, "64 hexadecimal digits"));
        }
        let value = format!("{} {}", sha256.to_ascii_lowercase(), url("a download", address)?);
        self.text(&format!("downloads[{key}/{}]", architecture.name()), &value);
        Ok(())
    }
}

/// Quotes for bash in printable ASCII, which YAML 1.1 and JSON then read alike.
fn quote(text: &str) -> String {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !matches!(byte, b'\'' | b'\\');
    if text.bytes().all(is_plain) {
        return format!("'{text}'");
    }
    let escape = |byte| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\x{byte:02x}") };
    format!("$'{}'", text.bytes().map(escape).collect::<String>())
}

fn is_word(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._+-".contains(&byte))
}

fn word<'a>(field: &'static str, text: &'a str) -> Result<&'a str, Error> {
    is_word(text).then_some(text).ok_or_else(|| invalid(field, text, "letters, digits and any of . _ + -"))
}

fn arguments<'a>(field: &'static str, values: &'a [String]) -> Result<&'a [String], Error> {
    match values.iter().find(|value| value.is_empty() || value.starts_with('-') || value.contains('\0')) {
        Some(value) => Err(invalid(field, value, "a name that does not start with a dash")),
        None => Ok(values),
    }
}

fn hosts<'a>(field: &'static str, values: &'a [String]) -> Result<&'a [String], Error> {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._:/".contains(&byte);
    match values.iter().find(|value| value.is_empty() || !value.bytes().all(is_safe)) {
        Some(value) => Err(invalid(field, value, "one host, address or domain, such as .example.com")),
        None => Ok(values),
    }
}

fn mirror<'a>(field: &'static str, mirror: &'a Option<String>, default: &'a str) -> Result<&'a str, Error> {
    mirror.as_deref().map_or(Ok(default), |mirror| url(field, mirror.trim_end_matches('/')))
}

fn url<'a>(field: &'static str, text: &'a str) -> Result<&'a str, Error> {
    let is_safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~:/[]%+".contains(&byte);
    match text.strip_prefix("https://").or_else(|| text.strip_prefix("http://")) {
        Some(rest) if !rest.is_empty() && rest.bytes().all(is_safe) => Ok(text),
        // What follows the scheme is not repeated if it may hold a password.
        _ if text.contains('@') => {
            Err(invalid(field, "...@...", "a URL without credentials, which learners could read"))
        }
        _ => Err(invalid(field, text, "an http or https URL without a query")),
    }
}

fn invalid(field: &'static str, value: &str, expected: &'static str) -> Error {
    Error::Invalid { field, value: value.into(), expected }
}
