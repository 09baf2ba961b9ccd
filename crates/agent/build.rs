//! Links the agent statically, so that it starts on a guest whatever C library the build host has.
//!
//! `-C target-feature=+crt-static` would do that, but Cargo cannot set it for one package, and it
//! rebuilds every dependency. So the linker is shown scripts, named as the shared libraries that
//! rustc asks for, which name the static archives instead.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

const RUNTIME: &str = "GROUP(-l:libc.a -l:libgcc_eh.a -l:libgcc.a)\n";
const LIBRARIES: [&str; 5] = ["dl", "m", "pthread", "rt", "util"];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") != "linux" || target("ENV") != "gnu" || target("FEATURE").contains("crt-static") {
        return Ok(());
    }

    let scripts = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(scripts.join("libc.so"), RUNTIME)?;
    fs::write(scripts.join("libgcc_s.so"), RUNTIME)?;
    for name in LIBRARIES {
        fs::write(scripts.join(format!("lib{name}.so")), format!("INPUT(-l:lib{name}.a)\n"))?;
    }
    println!("cargo::rustc-link-arg-bins=-L{}", scripts.display());
    // Not -static-pie, which older C libraries lack on arm64.
    println!("cargo::rustc-link-arg-bins=-static");
    println!("cargo::rustc-link-arg-bins=-no-pie");
    Ok(())
}
