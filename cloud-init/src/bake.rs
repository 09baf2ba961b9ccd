//! What makes an image of a provisioned guest.

/// A bash script for a guest that has passed its self-test without a data disk. Power the guest off afterwards,
/// without stopping its units, which would write some of its identity again.
pub const BAKE_SCRIPT: &str = concat!(
    "cat >/usr/local/lib/labyard/seed.sh <<'END_OF_SEED' || exit\n",
    include_str!("../guest/bake/seed.sh"),
    "END_OF_SEED\n",
    include_str!("../guest/bake/tune.sh"),
    include_str!("../guest/bake/finish.sh"),
);
