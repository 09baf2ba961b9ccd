//! Where a cluster keeps its state, and where all clusters share their downloads.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Paths {
    /// One cluster's state: `$LABYARD_HOME`.
    pub home: PathBuf,
    /// Downloads and built disks: `$LABYARD_CACHE`.
    pub cache: PathBuf,
}

impl Paths {
    pub fn from_env() -> Result<Self> {
        Self::resolve(|name| std::env::var_os(name))
    }

    fn resolve(env: impl Fn(&str) -> Option<OsString>) -> Result<Self> {
        let var = |name: &str| env(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let folder = |own: &str, xdg: &str, fallback: &str| {
            let path = var(own)
                .or_else(|| Some(var(xdg)?.join("labyard")))
                .or_else(|| Some(var("HOME")?.join(fallback).join("labyard")))
                .with_context(|| format!("HOME is not set; set it, or {own}"))?;
            anyhow::Ok(std::path::absolute(path)?)
        };
        Ok(Self {
            home: folder("LABYARD_HOME", "XDG_STATE_HOME", ".local/state")?,
            cache: folder("LABYARD_CACHE", "XDG_CACHE_HOME", ".cache")?,
        })
    }

    /// The administrator's kubeconfig.
    pub fn kubeconfig(&self) -> PathBuf {
        self.home.join("kubeconfig")
    }

    /// Holds `kubectl` and `labyard`.
    pub fn bin(&self) -> PathBuf {
        self.home.join("bin")
    }

    /// A folder for each VMI, named by its UID.
    pub(crate) fn guests(&self) -> PathBuf {
        self.home.join("guests")
    }

    /// A folder for each PersistentVolumeClaim that has been used, named by its UID.
    pub(crate) fn volumes(&self) -> PathBuf {
        self.home.join("volumes")
    }

    pub(crate) fn node_settings(&self) -> PathBuf {
        self.home.join("run/node.json")
    }

    pub fn log(&self, process: &str) -> PathBuf {
        self.home.join("logs").join(format!("{process}.log"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(env: &[(&str, &str)]) -> Result<Paths> {
        Paths::resolve(|name| env.iter().find(|(key, _)| *key == name).map(|(_, value)| value.into()))
    }

    #[test]
    fn our_variables_come_before_xdg_and_xdg_before_home() {
        let paths = resolve(&[("HOME", "/h"), ("XDG_STATE_HOME", "/s"), ("LABYARD_HOME", "")]).unwrap();
        assert_eq!(paths, Paths { home: "/s/labyard".into(), cache: "/h/.cache/labyard".into() });
        let paths = resolve(&[("XDG_STATE_HOME", "/s"), ("LABYARD_HOME", "/l"), ("LABYARD_CACHE", "/c")]);
        assert_eq!(paths.unwrap(), Paths { home: "/l".into(), cache: "/c".into() });
    }

    #[test]
    fn without_any_the_error_names_what_to_set() {
        assert!(resolve(&[]).unwrap_err().to_string().contains("LABYARD_HOME"));
    }
}
