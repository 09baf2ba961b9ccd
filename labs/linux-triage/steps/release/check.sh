[[ -L $shop/current ]] || fail "$shop/current to be a symbolic link" 'it is not one'
[[ -d $shop/current ]] || fail "$shop/current to lead to a folder" "it points at $(readlink "$shop/current"), which is none"
case $(realpath "$shop/current") in
  "$(realpath "$shop/releases")"/1.10.0) ;;
  */releases/1.11.0) fail 'a release that arrived intact' 'this one was damaged on its way here' ;;
  */releases/1.[89].?) fail 'the newest intact release' 'there is a newer one that is intact' ;;
  *) fail "a link to a release in $shop/releases" "it leads to $(realpath "$shop/current")" ;;
esac
(cd "$shop/current" && sha256sum --check --status SHA256SUMS) 2>/dev/null ||
  fail 'the release to be unchanged' 'its files no longer match SHA256SUMS'
