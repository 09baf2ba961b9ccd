spoil_motd
cat >detect.sh <<'EOF'
#!/usr/bin/env python3
import json, pathlib, subprocess, sys

def tofu(*args):
    return subprocess.run(["tofu", *args], cwd=sys.argv[1], check=True, stdout=subprocess.PIPE).stdout

try:
    tofu("init")
    tofu("plan", "-refresh-only", "-out=daily.tfplan")
    plan = json.loads(tofu("show", "-json", "daily.tfplan"))
except (subprocess.CalledProcessError, OSError) as error:
    sys.exit(f"ERROR: {error}")
finally:
    pathlib.Path(sys.argv[1], "daily.tfplan").unlink(missing_ok=True)
drift = sorted(change["address"] for change in plan.get("resource_drift", []))
print(*(["DRIFT", *drift] if drift else ["OK"]))
sys.exit(2 if drift else 0)
EOF
