#!/usr/bin/env bash
# Starts the one-machine cluster and takes the example sessions to Ready. Usage: run.sh FOLDER_OF_BINARIES
set -euo pipefail

bin=$(cd "$1" && pwd)
PATH=$bin:$PATH
scripts=$(dirname "$0")

# The node gives each guest 2.3 GiB, and starts none that does not fit.
mebibytes=$(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) / 1024 / 1024))
if ((mebibytes < 2560)); then
  echo "A lab VM needs a machine with 3 GiB of memory, and this one has $mebibytes MiB." >&2
  echo "To try Labyard without VMs: $(printf %q "$bin/labyard") local up --node sandbox" >&2
  exit 1
fi

# While any part of the cluster runs, its guests may too, with their files.
was_down=yes
if [[ $(labyard local status -o json 2>/dev/null) == *'"pid": '[0-9]* ]]; then was_down=''; fi
labyard local up
eval "$(labyard local env)"

image=$("$scripts/run-image.sh" find)

# start NAME FILE
start() {
  local state found phase passes current
  # Sessions outlive `make down`.
  state=$(kubectl get labsession "$1" --ignore-not-found \
    -o 'jsonpath={.metadata.name},{.status.phase},{.status.steps[?(@.passed==true)].id},{.spec.machine.image}')
  IFS=, read -r found phase passes current <<<"$state"
  # One that has failed or ended would only show that again. A machine's image cannot be changed, so a session is
  # also replaced to get the baked one, but only if it has no files and no passes to lose.
  if [[ $phase == Failed || $phase == Ended || ($found && $was_down && -z $passes && $current != "$image") ]]; then
    kubectl delete labsession "$1"
    found=''
  fi
  if [[ $image && -z $found ]]; then
    kubectl patch --local -f "$2" --type merge -p "{\"spec\": {\"machine\": {\"image\": \"$image\"}}}" -o yaml |
      kubectl create -f -
    # Which leaves the image out, so that applying the file keeps it.
    kubectl apply set-last-applied --create-annotation -f "$2" >/dev/null
  else
    kubectl apply -f "$2"
  fi
}

start first-lab manifests/examples/lab-session.yaml
if ((mebibytes >= 5120)); then
  shown=alice
  start alice manifests/examples/session.yaml
  labyard status alice --wait
  echo "Waiting for the other session, which has a lab." >&2
  labyard status first-lab --wait >/dev/null
else
  shown=first-lab
  echo "Starting only the session with a lab: a second VM needs a machine with 6 GiB of memory." >&2
  labyard status first-lab --wait
fi
link=$(labyard open first-lab --print)
# Only now, so that it does not slow the sessions, and only with room for one more guest.
if ((mebibytes >= 7680)); then "$scripts/run-image.sh" bake; fi

cat <<END

Try next:
  eval "\$($(printf %q "$bin/labyard") local env)"
  labyard shell $(printf %-9s "$shown") # a root shell in the VM
  kubectl get labsessions
  make down               # stop everything

Or take the lab iac-plan in your browser:
  $link
END
