"""Prints what is really installed, as the agent's protocol describes it.

Usage: inventory.py TOFU_HOME PROVIDER_MIRROR allow|refuse IMAGE...

$TOOLS names the machine's tools, and the file $INSTALLED has a name and a version on each line, if it exists.
A stand-in declares itself: a release in a file named SUBSTITUTE, an image in a label, a disk in /etc/labyard.
"""

import json
import os
import platform
import subprocess
import sys
from pathlib import Path

KUBERNETES = Path("/var/lib/labyard/kubernetes")


def output(*command):
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    return result.stdout.strip() if result.returncode == 0 else None


def main(tofu_home, mirror, absent, *names):
    providers = sorted(Path(mirror, "registry.opentofu.org").glob("*/*/*/linux_*"))
    notes = [Path(directory, "SUBSTITUTE") for directory in ["/etc/labyard", tofu_home, *providers, KUBERNETES]]
    substitutes = [line for note in notes if note.exists() for line in note.read_text().splitlines()]
    tools, installed = os.environ["TOOLS"].split(), Path(os.environ["INSTALLED"])
    images = []
    if "kubernetes" in tools and "docker" not in tools:
        seeded = map(str.split, (KUBERNETES / "images").read_text().splitlines())
        images = [{"name": name, "digest": digest} for name, digest in seeded]
    for name in names if "docker" in tools else []:
        found = output("docker", "image", "inspect", "--", name)
        if found:
            image = json.loads(found)[0]
            digest = (image.get("RepoDigests") or [image["Id"]])[0].rpartition("@")[2]
            images.append({"name": name, "digest": digest})
            substitutes.append((image["Config"].get("Labels") or {}).get("dev.labyard.substitute"))
        elif absent == "refuse":
            sys.exit(f"the image {name} is missing")
    lines = installed.read_text().splitlines() if installed.exists() else []
    tofu = output("tofu", "version", "-json") if "opentofu" in tools else None
    inventory = {
        "os": platform.freedesktop_os_release()["PRETTY_NAME"],
        "kernel": platform.release(),
        "docker": output("docker", "version", "--format", "{{.Server.Version}}") if "docker" in tools else None,
        "openTofu": tofu and json.loads(tofu)["terraform_version"],
        "tools": dict(line.split(" ", 1) for line in lines),
        "providers": [{"source": "/".join(path.parts[-4:-2]), "version": path.parts[-2]} for path in providers],
        "images": images,
        "substitutes": [substitute for substitute in substitutes if substitute],
    }
    print(json.dumps(inventory))


main(*sys.argv[1:])
