cat >converge.sh <<'EOF'
#!/bin/sh
set -eu
verdict() { printf '\033[1m%s\033[0m\n' "$2" >&2; exit "$1"; }
cd "$1"
tofu apply -auto-approve -input=false >/dev/null 2>&1 || verdict 1 error
code=0
tofu plan -detailed-exitcode >/dev/null 2>&1 || code=$?
[ $code != 1 ] || verdict 1 error
[ $code != 2 ] || verdict 2 'not-converged: the second plan has changes'
unknown=$(bash /root/iac-conv/orphans.sh "$2" . || true)
[ -z "$unknown" ] || verdict 3 "stray files: $unknown"
verdict 0 converged
EOF
