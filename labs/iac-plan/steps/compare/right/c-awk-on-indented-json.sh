script plan.sh <<'EOF'
#!/bin/sh
[ -r "$1" ] && [ -r "$2" ] || exit 1
awk -F '"' -v first="$1" '
  $2 == "name" { name = $4 }
  $2 == "image" { if (FILENAME == first) want[name] = $4; else have[name] = $4 }
  END {
    for (n in want) if (!(n in have)) { print "+ create", n; c = 2 } else if (want[n] != have[n]) { print "~ update", n; c = 2 }
    for (n in have) if (!(n in want)) { print "- destroy", n; c = 2 }
    if (!c) print "no changes"
    exit c
  }' "$1" "$2"
EOF
