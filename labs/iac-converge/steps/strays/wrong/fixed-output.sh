# expect: the output: mallory.txt
write_orphans
script orphans.sh <<<'echo mallory.txt'
