# shellcheck shell=bash disable=SC2154
try_tofu() {
    timeout "$limit" tofu "$@" || fail "OpenTofu cannot load its providers without a network"
}

# These very files loaded each provider when they were baked.
if is_as_baked; then return; fi
# One configuration each, as two versions of a provider cannot share one.
count=0 configurations=('')
for provider in "${providers[@]}"; do
    configurations[count++]="it = { source = \"${provider%/*}\", version = \"${provider##*/}\" }"
done
for provider in "${configurations[@]}"; do
    directory=$(mktemp -d -p "$scratch")
    printf 'terraform {\n required_providers {\n %s\n }\n}\n' "$provider" >"$directory/main.tf"
    try_tofu -chdir="$directory" init -no-color
    try_tofu -chdir="$directory" providers schema -json >/dev/null
done
