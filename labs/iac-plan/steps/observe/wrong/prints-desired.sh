# expect: found: iac-cache alpine:3.20
script actual.sh <<<'cat /root/iac1/desired.json'
