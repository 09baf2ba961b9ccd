#!/bin/bash
cat >hello/greet.sh <<'END'
printf 'hello, %s\n' "$1"
END
