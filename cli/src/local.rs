//! `labyard local`: the cluster on this machine.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use labyard_local::{Cluster, NodeKind, Paths, Status, UpOptions};

use crate::options::Options;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Start the cluster, or restart what has died. Options that are left out stay as they were; --offline lasts until down
    Up(Up),
    /// End every process of the cluster. Its objects and persistent disks are kept
    Down {
        /// Delete those too
        #[arg(long)]
        purge: bool,
    },
    /// Show the cluster's processes. Exits 1 unless all of them run
    Status,
    /// Print the variables for kubectl and labyard: eval "$(labyard local env)"
    Env,
    #[command(hide = true)]
    Serve { process: String },
}

#[derive(clap::Args)]
struct Up {
    /// What a VirtualMachine becomes [default: vm]
    #[arg(long, value_name = "KIND")]
    node: Option<NodeKind>,

    /// Use only Debian's and conda-forge's packages, and say what they stand in for
    #[arg(long, env = "LABYARD_OFFLINE", value_parser = clap::builder::FalseyValueParser::new())]
    offline: bool,

    /// How long a simulated guest takes to provision [default: 0s]
    #[arg(long, value_name = "DURATION", value_parser = boot_time)]
    boot_time: Option<std::time::Duration>,

    /// The default machine's image: a name, or the OCI layout from `labyard image build`
    #[arg(long, value_name = "IMAGE|DIR")]
    image: Option<String>,

    /// YAML to lay over the operator's configuration
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

/// Those of the built-in labs, which `up` has put in the namespace `default`.
async fn store_config_maps(paths: &Paths) -> Result<()> {
    let local = Options { kubeconfig: Some(paths.kubeconfig()), ..Options::default() };
    let cluster = crate::cluster::Cluster::connect(&local).await?;
    for lab in crate::lab::builtin_manifests()? {
        labyard_client::blobs::write(&cluster.client, "default", &lab.config_maps)
            .await
            .with_context(|| format!("cannot store the files of the lab {}", lab.name))?;
    }
    Ok(())
}

pub async fn run(args: Args, options: &Options) -> Result<ExitCode> {
    let paths = Paths::from_env()?;
    match args.command {
        Command::Up(Up { node, offline, boot_time, image, config }) => {
            let labs = crate::lab::builtin()?;
            let cluster =
                labyard_local::up(&paths, UpOptions { node, offline, boot_time, image, config, labs })
                    .await?;
            store_config_maps(&paths).await?;
            for substitute in &cluster.substitutes {
                output::note(format!("Substitute: {substitute}"));
            }
            output::note("The local cluster is up. To use kubectl with it: eval \"$(labyard local env)\"");
            if let Some(format) = options.output {
                format.print(&labyard_local::status(&paths)?)?;
            }
        }
        Command::Down { purge } => {
            let was_running = labyard_local::down(&paths, purge).await?;
            output::note(if was_running {
                "The local cluster is down."
            } else {
                "The local cluster was not running."
            });
        }
        Command::Status => {
            let status = labyard_local::status(&paths)?;
            match options.output {
                Some(format) => format.print(&status)?,
                None => output::print(describe(&status))?,
            }
            if !status.running {
                return Ok(ExitCode::FAILURE);
            }
        }
        Command::Env => {
            let cluster =
                Cluster::load(&paths)?.context("there is no local cluster; run `labyard local up`")?;
            output::raw(&export("KUBECONFIG", paths.kubeconfig().as_os_str().as_bytes(), ""))?;
            output::raw(&export("LABYARD_GATEWAY", cluster.gateway_url().as_bytes(), ""))?;
            output::raw(&export("PATH", paths.bin().as_os_str().as_bytes(), ":\"$PATH\""))?;
        }
        Command::Serve { process } => labyard_local::serve(&paths, &process).await?,
    }
    Ok(ExitCode::SUCCESS)
}

fn boot_time(text: &str) -> Result<std::time::Duration, &'static str> {
    let duration = text.parse::<jiff::SignedDuration>().ok().filter(|duration| duration.as_hours() < 24);
    duration.and_then(|d| d.try_into().ok()).ok_or("expected a duration under a day, such as 500ms or 1m30s")
}

fn describe(status: &Status) -> String {
    let Some((node, gateway)) = status.node.zip(status.gateway.as_ref()) else {
        return format!(
            "There is no local cluster in {}. Start one with `labyard local up`.",
            status.home.display()
        );
    };
    let rows = status.processes.iter().map(|process| {
        let pid = process.pid.map_or("not running".into(), |pid| pid.to_string());
        vec![process.name.clone(), pid, process.log.display().to_string()]
    });
    let mut text = format!("Node:     {node}\nHome:     {}\nGateway:  {gateway}\n\n", status.home.display());
    text += &output::table(&["PROCESS", "PID", "LOG"], rows);
    if !status.substitutes.is_empty() {
        text += &format!("\n\nSubstitutes:\n  {}", status.substitutes.join("\n  "));
    }
    if !status.running {
        text += "\n\n`labyard local up` starts what is not running, and keeps the data.";
    }
    text
}

/// A line for a POSIX shell, in which `value` stays text.
fn export(name: &str, value: &[u8], suffix: &str) -> Vec<u8> {
    [format!("export {name}=").as_bytes(), &crate::text::shell_quote(value), suffix.as_bytes(), b"\n"]
        .concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shell_reads_back_exactly_what_was_exported() {
        for value in ["/plain/path", "/it's $(echo a) \"home\"\n`b`\\"] {
            let script =
                String::from_utf8(export("VALUE", value.as_bytes(), "")).unwrap() + "printf %s \"$VALUE\"";
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), value);
        }
    }

    #[test]
    fn a_boot_time_needs_a_unit_and_cannot_be_negative() {
        assert_eq!(boot_time("1m30s"), Ok(std::time::Duration::from_secs(90)));
        assert!(boot_time("5").is_err() && boot_time("-1s").is_err());
    }
}
