# Reasons in the learner's language, which the gateway names in LABYARD_LANGUAGE.

_language=${LABYARD_LANGUAGE:-en}
_language=${_language,,}
declare -A _translations=()

# translate LANGUAGE: reads texts from stdin, each followed by an indented line with its translation.
translate() {
  local language=${1,,} line text=''
  [[ $_language- == "$language"-* ]] || return 0
  while IFS= read -r line; do
    [[ $line != '#'* && $line =~ ^([[:blank:]]*)(.*[^[:space:]]) ]] || continue
    if [[ -z ${BASH_REMATCH[1]} ]]; then
      text=${BASH_REMATCH[2]}
    else
      _translations["$language $text"]=${BASH_REMATCH[2]}
    fi
  done
}

# say TEXT VALUE...: prints TEXT in the learner's language, with the values in place of {1} to {9}.
say() { _say "$@"; }

# The library calls this one, as a lab may have a `say` of its own.
_say() {
  local language=$_language- rest='' said='' number
  while [[ -z $rest && $language == *-* ]]; do
    language=${language%-*}
    rest=${_translations["$language $1"]:-}
  done
  rest=${rest:-$1}
  shift
  # One pass over the text alone, so that nothing in a value is ever taken for a placeholder.
  while [[ $rest == *'{'[1-9]'}'* ]]; do
    said+=${rest%%'{'[1-9]'}'*}
    [[ $rest =~ \{([1-9])\}(.*) ]]
    number=${BASH_REMATCH[1]} rest=${BASH_REMATCH[2]}
    [[ ${!number:-} != *$'\n'* || -z $said ]] || said=${said% }$'\n'
    said+=${!number-"{$number}"}
  done
  printf '%s\n' "$said$rest"
}
