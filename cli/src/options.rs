//! The flags that every command takes. They follow kubectl where it has the same flag.

use std::io::{BufRead, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Result, bail};
use labyard_api::{Malformed, ObjectName};

use crate::output::Format;

/// Accepts what Kubernetes accepts as a name. Names become parts of URLs, so nothing else may pass.
pub fn object_name(text: &str) -> Result<String, Malformed> {
    text.parse().map(|name: ObjectName| name.to_string())
}

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Common options")]
pub struct Options {
    /// The namespace to work in [default: the context's]
    #[arg(short, long, global = true, value_parser = object_name)]
    pub namespace: Option<String>,

    /// The kubeconfig context to use
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,

    /// The kubeconfig to use [default: $KUBECONFIG, else ~/.kube/config, else the local cluster's]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,

    /// The gateway's address [default: found through the cluster]
    #[arg(long, global = true, env = "LABYARD_GATEWAY", value_name = "URL", hide_env_values = true)]
    pub gateway: Option<String>,

    /// Print data in place of text
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,

    /// Answer yes to every question
    #[arg(short, long, global = true)]
    pub yes: bool,
}

impl Options {
    /// Succeeds only if the user agrees to `action`, a sentence that says what is about to happen.
    pub fn confirm(&self, action: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        if !std::io::stdin().is_terminal() {
            bail!("{action}\nThere is no terminal to ask on: pass --yes to go ahead.");
        }
        write!(std::io::stderr(), "{} Go ahead? [y/N] ", crate::text::block(action))?;
        let mut answer = String::new();
        std::io::stdin().lock().read_line(&mut answer)?;
        if !matches!(answer.trim().to_lowercase().as_str(), "y" | "yes") {
            bail!("cancelled; nothing was changed");
        }
        Ok(())
    }
}
