#!/bin/bash
# expect: exit code 1
cat >hello/greet.sh <<'END'
echo "hello, $1"
exit 1
END
