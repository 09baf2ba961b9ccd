printf '\xef\xbb\xbfcarol\r\n\r\nalice\r\nbob' >users.txt
cat >imperative.sh <<'EOF'
#!/usr/bin/env python3
import pathlib, sys
out = pathlib.Path(sys.argv[2])
out.mkdir(exist_ok=True)
for name in open(sys.argv[1], encoding="utf-8-sig").read().split():
    (out / f"{name}.txt").write_text(f"user {name}")
    print(name, file=open(out / "registry.log", "a"))
EOF
for _ in 1 2 3; do python3 imperative.sh "$PWD/users.txt" "$PWD/imp"; done
