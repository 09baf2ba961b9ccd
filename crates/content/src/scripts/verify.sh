# shellcheck shell=bash
# Runs a step's verify.sh as a process of its own, and turns its exit code into a verdict.

# verify TEXT INTERPRETER [ARGUMENT]
verify() {
  local file=$TMPDIR/verify.sh program=$2 status expected found
  [[ ${2##*/} != env || ${3-} != [[:alpha:]]* || $3 == *[[:space:]]* ]] || program=$3
  if ! type -P "$program" >/dev/null; then
    echo "verify.sh needs $program, which the machine does not have" >&2
    exit 1
  fi
  printf '%s\n' "$1" >"$file" && chmod +x "$file" || exit 1
  export -n LABYARD_VERDICT
  "${@:2}" "$file" 2>&1 && exit 0
  status=$?
  case ${LABYARD_LANGUAGE-} in
    ja | ja-*) expected='課題のとおりの状態' found="まだそうなっていません (チェックの終了コードは $status)" ;;
    *) expected='what the task asks for' found="not that yet (the check exited with $status)" ;;
  esac
  # A script that tidies /tmp takes this folder with it.
  mkdir -p "$LABYARD_VERDICT"
  echo "$expected" >"$LABYARD_VERDICT/expected"
  echo "$found" >"$LABYARD_VERDICT/found"
  exit 2
}
