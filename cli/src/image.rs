//! `labyard image`: baked images, on which a session has nothing left to install.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use kube::ResourceExt;
use labyard_api::Lab;
use labyard_local::Paths;
use labyard_local::image::{self, BuildOptions, Built};

use crate::options::Options;
use crate::{interrupt, manifest, output, text};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Provision a machine once, and keep its disk as a containerDisk. Needs no cluster
    Build(Build),
    /// Push an OCI layout to a registry, and print the name for machine.image
    Push {
        /// The OCI layout's folder
        #[arg(value_name = "DIR")]
        layout: PathBuf,
        /// Where to push it, such as registry.example.com/labs/standard:1
        image: String,
    },
    /// Give an OCI layout to this machine's local clusters, and print the name for machine.image
    Load {
        /// The OCI layout's folder
        #[arg(value_name = "DIR")]
        layout: PathBuf,
    },
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("destination").required(true).multiple(true))]
pub struct Build {
    /// Whose machine to bake: a lab's folder, a Lab's file or a built-in lab [default: the standard machine]
    lab: Option<String>,

    /// Which of the lab's machines to bake, if they need different images
    #[arg(long, value_name = "NAME", requires = "lab")]
    machine: Option<String>,

    /// Write an OCI layout to this folder
    #[arg(long, value_name = "DIR", group = "destination")]
    layout: Option<PathBuf>,

    /// Push to a registry, with the credentials that Docker would use
    #[arg(long, value_name = "IMAGE", group = "destination")]
    push: Option<String>,

    /// The image or OCI layout to start from [default: the machine's image]
    #[arg(long, value_name = "IMAGE|DIR")]
    base: Option<String>,

    /// The operator's configuration, for its default machine and its mirrors
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Use only Debian's and conda-forge's packages, and say what they stand in for
    #[arg(long, env = "LABYARD_OFFLINE", value_parser = clap::builder::FalseyValueParser::new())]
    offline: bool,
}

pub async fn run(command: Command, options: &Options) -> Result<ExitCode> {
    let paths = Paths::from_env()?;
    let name = match command {
        Command::Build(args) => return build(&paths, args, options).await,
        Command::Push { layout, image } => image::push(&layout, &image).await?,
        Command::Load { layout } => image::load(&paths, &layout).await?.to_string(),
    };
    match options.output {
        Some(format) => format.print(&serde_json::json!({"image": name}))?,
        None => output::print(name)?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn build(paths: &Paths, args: Build, options: &Options) -> Result<ExitCode> {
    let Build { lab, machine, layout, push, base, config, offline } = args;
    let lab = lab.as_deref().map(find_lab).transpose()?;
    let interrupted = interrupt::on_interrupt()?;
    let bake = image::build(paths, BuildOptions { lab, machine, base, config, offline, layout, push });
    let Some(built) = interrupted.run_until_cancelled(bake).await.transpose()? else {
        return Ok(ExitCode::from(interrupt::EXIT_CODE));
    };
    match options.output {
        Some(format) => format.print(&built)?,
        None => output::print(describe(&built))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn find_lab(name: &str) -> Result<Lab> {
    if !Path::new(name).exists() {
        let found = crate::lab::builtin()?.into_iter().find(|lab| lab.name_any() == name);
        return found.with_context(|| format!("{name} is not a folder, a file or a built-in lab"));
    }
    let manifests = manifest::load(&[name.into()], false)?;
    match manifests.iter().filter(|manifest| manifest.is::<Lab>()).collect::<Vec<_>>()[..] {
        [lab] => Ok(lab.document.typed()?),
        ref labs => bail!("{name} holds {} labs; name one lab's folder or file", labs.len()),
    }
}

fn describe(built: &Built) -> String {
    let inventory = &built.inventory;
    let mut lines = Vec::new();
    let mut add = |label: &str, values: Vec<String>| {
        for (index, value) in values.iter().enumerate() {
            lines.push(format!("{:13}{}", if index == 0 { label } else { "" }, text::line(value)));
        }
    };
    add("Image:", built.image.iter().cloned().collect());
    add("Layout:", built.layout.iter().map(|folder| folder.display().to_string()).collect());
    add("Machines:", built.machines.clone());
    add("Digest:", vec![built.digest.clone()]);
    add("Size:", vec![format!("{} MB", built.bytes.div_ceil(1_000_000))]);
    add("System:", vec![inventory.os.clone()]);
    add("Kernel:", inventory.kernel.iter().cloned().collect());
    add("Docker:", inventory.docker.iter().cloned().collect());
    add("OpenTofu:", inventory.open_tofu.iter().cloned().collect());
    add("Providers:", inventory.providers.iter().map(|it| format!("{} {}", it.source, it.version)).collect());
    add("Images:", inventory.images.iter().map(|it| format!("{}@{}", it.name, it.digest)).collect());
    add("Substitutes:", inventory.substitutes.clone());
    lines.join("\n")
}
