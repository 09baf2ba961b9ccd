# expect: + create iac-web
script plan.sh <<<"printf '%s\n' '+ create iac-web' '+ create iac-cache'; exit 2"
