# expect: printing more than 1 MiB
script plan.sh <<<'yes + create iac-web'
