# expect: apply.sh to start iac-cache when it is missing
script apply.sh <<<'echo applied'
start_by_hand
