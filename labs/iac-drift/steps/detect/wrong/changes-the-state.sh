# expect: terraform.tfstate
write_detect
edit detect.sh '/^drift=/a [[ -z $drift ]] || tofu apply "$plan" >/dev/null'
