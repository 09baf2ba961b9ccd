# expect: the output: OK
script detect.sh <<<'echo OK'
