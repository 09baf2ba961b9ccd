cat >plan.sh <<'EOF'
#!/usr/bin/python3 -u
import json, sys
want, have = ({c["name"]: c["image"] for c in json.load(open(path))["containers"]} for path in sys.argv[1:])
lines = [f"\033[31m-\033[0m destroy {name}" for name in have.keys() - want.keys()]
lines += [f"\033[32m+\033[0m  create\t{name}" for name in want.keys() - have.keys()]
lines += [f"  ~ update {name}" for name in want.keys() & have.keys() if want[name] != have[name]]
print("comparing", file=sys.stderr)
print("\r\n\r\n".join(lines) or "no changes", end="")
sys.exit(2 if lines else 0)
EOF
