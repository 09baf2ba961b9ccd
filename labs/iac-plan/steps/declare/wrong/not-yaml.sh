# expect: valid YAML
printf 'containers:\n\t- name: iac-web\n' >desired.yaml
