play --check --diff | awk '
  /^--- before: / { path = $3 }
  /^ *"path": / { path = $2; gsub(/[",]/, "", path) }
  /^changed: / && path { gsub(/[][]/, "", $2); print $2, path; path = "" }' >drift.txt
