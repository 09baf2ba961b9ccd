# expect: ]0;title
write_imperative
run_imperative
run_imperative
script imperative.sh <<<'printf "\xff\xfe\0\033]0;title\a"; rm -r /root/iac-conv/imp'
