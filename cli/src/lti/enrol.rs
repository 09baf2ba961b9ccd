//! The two ways to register a platform: by invitation, and by hand.

use anyhow::{Context, Result, bail, ensure};
use clap::builder::NonEmptyStringValueParser;
use jiff::Timestamp;
use kube::ResourceExt;
use kube::api::PostParams;
use labyard_api::names::SYSTEM_NAMESPACE;
use labyard_api::{Config, Duration, LtiInvitation, LtiPlatform, LtiRegistration, Origin, stored_time};
use labyard_lti::{Addresses, Rules};
use serde_json::json;

use crate::cluster::Cluster;
use crate::gateway::public_origin;
use crate::options::{Options, object_name};
use crate::output::{self, Format};

const NAME_LENGTH: usize = 63;

#[derive(clap::Args)]
struct Common {
    /// A name for the registration, such as moodle. Its learners' users begin with it
    #[arg(value_parser = name)]
    name: String,
    /// Add a site that shows activities in a frame, if it is not the issuer's: a hosted Canvas's own, or Open edX's Studio
    #[arg(long, value_name = "ORIGIN")]
    frame_origin: Vec<Origin>,
}

#[derive(clap::Args)]
pub struct InviteArgs {
    #[command(flatten)]
    common: Common,
    /// How long the address works
    #[arg(long, value_name = "DURATION", default_value = "72h")]
    lifetime: Duration,
}

#[derive(clap::Args)]
pub struct RegisterArgs {
    #[command(flatten)]
    common: Common,
    /// The platform's issuer, or platform ID
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    issuer: Option<String>,
    /// The client ID that the platform gave Labyard
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    client_id: Option<String>,
    /// Add a deployment that may launch. With none, the first that launches is taken
    #[arg(long, value_name = "ID", value_parser = NonEmptyStringValueParser::new())]
    deployment: Vec<String>,
    /// The platform's authentication request URL
    #[arg(long, value_name = "URL", value_parser = url)]
    auth_url: Option<String>,
    /// The platform's public keyset URL
    #[arg(long, value_name = "URL", value_parser = url)]
    jwks_url: Option<String>,
    /// The platform's access token URL
    #[arg(long, value_name = "URL", value_parser = url)]
    token_url: Option<String>,
    /// The audience of a request for an access token, if that is not its URL
    #[arg(long, value_name = "AUDIENCE", value_parser = NonEmptyStringValueParser::new())]
    token_audience: Option<String>,
    /// Only print the LtiRegistration, to keep in Git. Needs no cluster
    #[arg(long)]
    dry_run: bool,
}

fn name(text: &str) -> Result<String> {
    ensure!(text.len() <= NAME_LENGTH, "it may have at most {NAME_LENGTH} characters");
    Ok(object_name(text)?)
}

fn url(text: &str) -> Result<String> {
    let is_sound = text.starts_with("http") && labyard_lti::web_url(text).is_some();
    is_sound.then(|| text.to_owned()).context("it is not an http or https URL")
}

fn add_missing<T: Clone + PartialEq>(list: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !list.contains(item) {
            list.push(item.clone());
        }
    }
}

impl Common {
    fn over(&self, stored: Option<LtiRegistration>) -> LtiRegistration {
        let mut registration = stored.unwrap_or_else(|| LtiRegistration::new(&self.name, Default::default()));
        add_missing(&mut registration.spec.frame_origins, &self.frame_origin);
        registration
    }
}

impl RegisterArgs {
    /// What is given is laid over what is stored. Nothing at all is a request for the tool's addresses.
    fn platform(&self, stored: Option<&LtiPlatform>) -> Result<Option<LtiPlatform>> {
        let mut platform = stored.cloned().unwrap_or_default();
        add_missing(&mut platform.deployments, &self.deployment);
        platform.token_audience = self.token_audience.clone().or(platform.token_audience);
        let mut missing = Vec::new();
        for (flag, given, field) in [
            ("--issuer", &self.issuer, &mut platform.issuer),
            ("--client-id", &self.client_id, &mut platform.client_id),
            ("--auth-url", &self.auth_url, &mut platform.auth_url),
            ("--jwks-url", &self.jwks_url, &mut platform.jwks_url),
            ("--token-url", &self.token_url, &mut platform.token_url),
        ] {
            given.iter().for_each(|given| field.clone_from(given));
            missing.extend(field.is_empty().then_some(flag));
        }
        if platform == LtiPlatform::default() && !self.dry_run {
            return Ok(None);
        }
        ensure!(missing.is_empty(), "a new registration also needs {}", missing.join(", "));
        Ok(Some(platform))
    }
}

/// The settings are left out for one who may not read them and has passed `--gateway`.
async fn addresses(cluster: &Cluster, name: &str, options: &Options) -> Result<(Addresses, Option<Config>)> {
    let config = match labyard_client::read_config(&cluster.client, SYSTEM_NAMESPACE).await {
        Err(error) if options.gateway.is_none() => {
            bail!("{error:#}\nPass --gateway with the gateway's public URL.")
        }
        config => config.ok(),
    };
    let origin = match config.as_ref().and_then(|config| config.links.public_url.clone()) {
        Some(origin) => origin,
        None => public_origin(cluster, options).await?.context(
            "a platform needs the gateway's public address; set links.publicUrl in the operator's settings",
        )?,
    };
    Ok((Addresses::new(&origin, &cluster.namespace, name), config))
}

/// One that was read is replaced only if it has not changed since.
async fn store(cluster: &Cluster, registration: &LtiRegistration) -> Result<()> {
    let (api, params) = (cluster.api::<LtiRegistration>(), PostParams::default());
    match registration.resource_version() {
        Some(_) => cluster.call(api.replace(&registration.name_any(), &params, registration)).await,
        None => cluster.call(api.create(&params, registration)).await,
    }
    .map(drop)
}

pub async fn invite(InviteArgs { common, lifetime }: InviteArgs, options: &Options) -> Result<()> {
    ensure!(lifetime.seconds() > 0, "--lifetime must be at least 1s");
    let (cluster, name) = (Cluster::connect(options).await?, &common.name);
    let mut registration = common.over(cluster.find(name).await?);
    if registration.spec.platform.is_some() {
        bail!(
            "{name} is registered already\nChoose another name, or first run `labyard lti remove {name}{}`.",
            cluster.scope
        );
    }
    let (secret, expires_at) =
        (labyard_lti::random_token()?, stored_time(Timestamp::now() + lifetime.to_std()));
    let (url, until) = (addresses(&cluster, name, options).await?.0.invitation(&secret), expires_at.0);
    registration.spec.invitation =
        Some(LtiInvitation { sha256: labyard_lti::digest(&secret).parse()?, expires_at });
    store(&cluster, &registration).await?;
    if let Some(format) = options.output {
        return format.print(&json!({"name": name, "url": url, "expiresAt": until}));
    }
    output::print(url)?;
    output::note(format!(
        "Give this to the platform's administrator. It works once, until {until}, and lets their users into the namespace {}.",
        cluster.namespace
    ));
    Ok(())
}

pub async fn register(args: RegisterArgs, options: &Options) -> Result<()> {
    if args.dry_run {
        let mut registration = args.common.over(None);
        registration.spec.platform = args.platform(None)?;
        registration.metadata.namespace.clone_from(&options.namespace);
        return options.output.unwrap_or(Format::Yaml).print(&registration);
    }
    let (cluster, name) = (Cluster::connect(options).await?, &args.common.name);
    let mut registration = args.common.over(cluster.find(name).await?);
    let platform = args.platform(registration.spec.platform.as_ref())?;
    let (addresses, config) = addresses(&cluster, name, options).await?;
    if let Some(platform) = &platform {
        let rules = config.as_ref().map(Rules::new);
        for why in rules.iter().filter_map(|rules| rules.check_platform(platform).err()) {
            output::warn(format!("the operator's settings do not let it fetch from this platform: {why}"));
        }
        registration.spec.invitation = None;
    }
    let advice = match platform {
        Some(_) => format!("{name} is registered. The platform needs these addresses."),
        None => {
            "Enter these in the platform, and run this again with the values that it gives you.".to_owned()
        }
    };
    registration.spec.platform = platform;
    store(&cluster, &registration).await?;
    if let Some(format) = options.output {
        return format.print(&addresses);
    }
    output::note(advice);
    let Addresses { login_url, launch_url, jwks_url, .. } = addresses;
    let rows = [
        ("Login URL", login_url),
        ("Tool, redirect and deep linking URL", launch_url),
        ("Keyset URL", jwks_url),
    ];
    output::print(output::table(&[], rows.map(|(label, url)| vec![label.to_owned(), url])))
}
