//! The releases whose checksums are built in.

use crate::{Architecture, Checksums, Error};

pub const OPEN_TOFU: &str = "OpenTofu";

struct Pin {
    what: &'static str,
    version: &'static str,
    amd64: &'static str,
    arm64: &'static str,
}

const PINS: [Pin; 2] = [
    Pin {
        what: OPEN_TOFU,
        version: "1.9.0",
        amd64: "638dd3fb9ecfa6fd9f54a0024b195b12b407c51ccee6f83b18a75a8be79f8214",
        arm64: "c66ae849239c2c98bad79e68aae2bd72aac40c03f1071608febcc3a1b51586fc",
    },
    Pin {
        what: "hashicorp/local",
        version: "2.5.3",
        amd64: "7d60de08fac427fb045e4590d1b921b6778498eee9eb16f78c64d4c577bde096",
        arm64: "4cf958e631e99ed6c8b522c9b22e1f1b568c0bdadb01dd002ca7dffb1c927764",
    },
];

/// The checksums to hold a release to: those given, and the pinned ones for any other architecture.
pub fn checksums(what: &str, version: &str, given: &Checksums) -> Result<Checksums, Error> {
    let mut checksums = Checksums::new();
    if let Some(pin) = PINS.iter().find(|pin| pin.what == what && pin.version == version) {
        checksums.extend([(Architecture::Amd64, pin.amd64.into()), (Architecture::Arm64, pin.arm64.into())]);
    }
    checksums.extend(given.clone());
    if checksums.is_empty() {
        let pinned = match PINS.iter().find(|pin| pin.what == what) {
            Some(pin) => format!("version {}", pin.version),
            None => "a provider that has one".into(),
        };
        return Err(Error::Unpinned { what: what.into(), version: version.into(), pinned });
    }
    Ok(checksums)
}
