//! Lists the pages' files for embedding, with xterm.js if `scripts/fetch-xterm.sh` has fetched it.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=web");
    let mut entries = Vec::new();
    for folder in ["web", "web/vendor"] {
        for entry in fs::read_dir(folder).into_iter().flatten() {
            let (name, path) = entry.map(|entry| (entry.file_name(), entry.path()))?;
            let kind = path.extension().and_then(|extension| extension.to_str());
            if matches!(kind, Some("html" | "js" | "css" | "svg" | "txt")) {
                entries.push(format!("({name:?}, include_bytes!({:?})),", path.canonicalize()?));
            }
        }
    }
    entries.sort();
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?);
    fs::write(out.join("web.rs"), format!("&[{}]", entries.concat()))
}
