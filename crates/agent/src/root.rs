//! The files that the agent shares with the provisioning stages.
//!
//! They are small and local, so they are read in place: under emulation a thread costs more than the read.

use std::fs::{self, OpenOptions};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use labyard_protocol::{SETUP, STAGES, limits};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone)]
pub struct Root(PathBuf);

impl Root {
    pub fn new(prefix: PathBuf) -> Self {
        Self(prefix)
    }

    pub fn token(&self) -> PathBuf {
        self.0.join("etc/labyard/token")
    }

    pub fn home(&self) -> PathBuf {
        self.0.join("root")
    }

    /// A stage's `state` or `log`. Those of `setup` belong to the data disk.
    pub fn stage(&self, name: &str, extension: &str) -> PathBuf {
        let directory = if name == SETUP { "data/labyard" } else { "run/labyard/stages" };
        self.0.join(format!("{directory}/{name}.{extension}"))
    }

    pub fn manifest(&self) -> PathBuf {
        self.0.join("etc/labyard/stages")
    }

    /// The names of this machine's stages. Without a manifest they are the standard machine's.
    pub fn stages(&self) -> Vec<String> {
        let manifest = read_text(&self.manifest()).unwrap_or_default();
        let listed: Vec<_> = manifest.split_whitespace().map(String::from).collect();
        if listed.is_empty() { STAGES.map(String::from).into() } else { listed }
    }

    pub fn released(&self) -> PathBuf {
        self.0.join("run/labyard/released")
    }

    pub fn sealed(&self) -> PathBuf {
        self.0.join("var/lib/labyard/sealed")
    }

    /// One of the files that the user-data brings.
    pub fn script(&self, name: &str) -> PathBuf {
        self.0.join("usr/local/lib/labyard").join(name)
    }

    /// Says whether the network card is `separate` from the learner's network or `shared` with it.
    pub fn network(&self) -> PathBuf {
        self.0.join("run/labyard/network")
    }

    pub fn card_namespace(&self) -> PathBuf {
        self.0.join("dev/.labyard-net")
    }

    pub fn join_of_boot(&self) -> PathBuf {
        self.0.join("run/labyard/join.json")
    }

    pub fn join_of_instance(&self) -> PathBuf {
        self.0.join("var/lib/labyard/join.json")
    }

    pub fn inventory(&self) -> PathBuf {
        self.0.join("run/labyard/inventory.json")
    }

    /// Where a process starts. A learner who has deleted their home gets an empty one.
    pub fn working_directory(&self) -> PathBuf {
        let home = self.home();
        if fs::create_dir_all(&home).is_ok() { home } else { self.0.clone() }
    }

    /// The whole environment of a new process. A later entry overrides an earlier one.
    pub fn environment(&self) -> Vec<(String, String)> {
        let home = self.home();
        let base = [
            ("PATH", PATH),
            ("HOME", &home.to_string_lossy()),
            ("USER", "root"),
            ("LOGNAME", "root"),
            ("SHELL", "/bin/bash"),
            ("LANG", "C.UTF-8"),
        ];
        let file = read_text(&self.0.join("etc/labyard/environment")).unwrap_or_default();
        let extra =
            file.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('='));
        base.into_iter().chain(extra).map(|(key, value)| (key.into(), value.into())).collect()
    }
}

/// Opens without blocking, in case a pipe has been put where a file should be.
fn open(path: &Path) -> io::Result<fs::File> {
    let file = OpenOptions::new().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("not a regular file")) }
}

/// The start of a text file.
pub fn read_text(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    open(path)?.take(limits::OUTPUT_BYTES as u64).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// The end of a log.
pub fn read_tail(path: &Path) -> io::Result<Vec<u8>> {
    let limit = limits::OUTPUT_BYTES as u64;
    let mut file = open(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(limit)))?;
    let mut bytes = Vec::new();
    file.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Replaces a file so that neither a reader nor a power cut sees half of it. Only its owner can read it.
pub async fn replace(path: PathBuf, content: String) -> io::Result<()> {
    tokio::task::spawn_blocking(move || {
        let directory = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
        fs::create_dir_all(directory)?;
        let mut file = tempfile::NamedTempFile::new_in(directory)?;
        file.write_all(content.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(&path)?;
        fs::File::open(directory)?.sync_all()
    })
    .await?
}
