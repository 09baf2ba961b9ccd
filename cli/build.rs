//! Gathers the labs that ship in the binary, leaving their answers and tests behind.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const LABS: &str = "../labs";
const LEFT_BEHIND: [&str; 3] = ["right", "wrong", "tests"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={LABS}");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?).join("labs");
    if out.exists() {
        fs::remove_dir_all(&out)?;
    }
    fs::create_dir(&out)?;
    for lab in fs::read_dir(LABS)? {
        let lab = lab?;
        if lab.path().join("lab.yaml").is_file() {
            copy(&lab.path(), &out.join(lab.file_name()), false)?;
        }
    }
    Ok(())
}

/// Among the assets, a folder of any name is the learner's.
fn copy(from: &Path, to: &Path, is_assets: bool) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let name = entry.file_name();
        if entry.path().is_file() {
            fs::copy(entry.path(), to.join(name))?;
        } else if is_assets || !LEFT_BEHIND.iter().any(|left| name == *left) {
            copy(&entry.path(), &to.join(&name), is_assets || name == "assets")?;
        }
    }
    Ok(())
}
