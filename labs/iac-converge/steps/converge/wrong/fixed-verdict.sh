# expect: the output: stray mallory.txt
script converge.sh <<<'echo stray mallory.txt; exit 3'
