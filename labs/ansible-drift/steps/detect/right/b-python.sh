cat >drift.sh <<'END'
#!/usr/bin/env python3
import re, subprocess, sys
run = subprocess.run(["ansible-playbook", "-C", "site.yml"], stdout=subprocess.PIPE, text=True, check=True)
drifted = sorted(set(re.findall(r"^changed: \[(\w+)\]", run.stdout, re.M)))
print(*drifted, sep="\n")
sys.exit(2 if drifted else 0)
END
