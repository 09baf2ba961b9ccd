# shellcheck shell=bash disable=SC2154
if is_as_baked; then return; fi
version=$(timeout "$limit" docker compose version --short) || fail "Docker has no working compose plugin"
installed compose "$version"
version=$(timeout "$limit" docker buildx version) || fail "Docker has no working buildx plugin"
read -r _ version _ <<<"$version"
installed buildx "$version"
