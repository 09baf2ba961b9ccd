# shellcheck shell=bash
# Copies a lab's files into place, from the archive of its assets that was uploaded first.

assets=/data/labyard/assets

unpack() {
  rm -rf "$assets"
  trap 'rm -rf "$assets"' EXIT
  mkdir "$assets" && tar --extract --gzip --no-same-owner --file "$1" --directory "$assets" && rm "$1" && return
  echo "cannot unpack the lab's assets" >&2
  exit 1
}

# place FROM TO [MODE]: a folder is merged into TO, whose own mode stays as it is.
place() {
  local from=$assets/$1 to=$2 mode=${3-}
  if [[ -d $from ]]; then
    # Unlike cp, tar goes through a folder that is a link, as /lib and /bin are.
    mkdir -p "$to" && tar --create --directory "$from" . |
      tar --extract --directory "$to" --keep-directory-symlink --no-overwrite-dir --no-same-owner --touch &&
      { [[ -z $mode ]] || find "$from/" -type f -printf '%P\0' | (cd "$to" && xargs -0r chmod "$mode" --); }
  else
    mkdir -p "${to%/*}/" && cp -T --remove-destination "$from" "$to" && { [[ -z $mode ]] || chmod "$mode" "$to"; }
  fi && return
  echo "cannot copy assets/$1 to $to; mend files in lab.yaml" >&2
  exit 1
}
