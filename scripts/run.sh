#!/usr/bin/env bash
# Starts the one-machine cluster and takes the example sessions to Ready. Usage: run.sh FOLDER_OF_BINARIES
set -euo pipefail

bin=$(cd "$1" && pwd)
PATH=$bin:$PATH

# The node gives each guest 2.3 GiB, and starts none that does not fit.
mebibytes=$(($(getconf _PHYS_PAGES) * $(getconf PAGESIZE) / 1024 / 1024))
if ((mebibytes < 2560)); then
  echo "A lab VM needs a machine with 3 GiB of memory, and this one has $mebibytes MiB." >&2
  echo "To try Labyard without VMs: $(printf %q "$bin/labyard") local up --node sandbox" >&2
  exit 1
fi

labyard local up
eval "$(labyard local env)"

# Sessions outlive `make down`, and one that has failed or ended would only show that again.
for name in alice first-lab; do
  case $(kubectl get labsession "$name" --ignore-not-found -o 'jsonpath={.status.phase}') in
    Failed | Ended) kubectl delete labsession "$name" ;;
  esac
done
kubectl apply -f manifests/examples/lab-session.yaml
if ((mebibytes >= 5120)); then
  shown=alice
  kubectl apply -f manifests/examples/session.yaml
  labyard status alice --wait
  echo "Waiting for the other session, which has a lab." >&2
  labyard status first-lab --wait >/dev/null
else
  shown=first-lab
  echo "Starting only the session with a lab: a second VM needs a machine with 6 GiB of memory." >&2
  labyard status first-lab --wait
fi
link=$(labyard open first-lab --print)

cat <<END

Try next:
  eval "\$($(printf %q "$bin/labyard") local env)"
  labyard shell $(printf %-9s "$shown") # a root shell in the VM
  kubectl get labsessions
  make down               # stop everything

Or take the lab iac-plan in your browser:
  $link
END
