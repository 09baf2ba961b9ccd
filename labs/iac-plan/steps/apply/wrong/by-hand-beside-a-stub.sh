# expect: with iac-cache missing, a new iac-cache
script apply.sh <<<'echo applied'
start_by_hand
