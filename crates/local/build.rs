//! `include_dir!` does not tell Cargo what it has read.

fn main() {
    println!("cargo::rerun-if-changed=../../manifests/crds");
    println!("cargo::rerun-if-changed=../../manifests/install");
}
