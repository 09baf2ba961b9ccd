# expect: page-one.txt
write_orphans
script orphans.sh <<<'ls "$1"'
