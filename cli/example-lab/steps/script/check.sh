#!/bin/bash
# A name that the learner has not seen, so that fixed output cannot pass.
name=$(unseen)

use_copy /root/hello
run_script /root/hello/greet.sh "$name"
[[ $STATUS == 0 && $OUT == "hello, $name" ]] ||
  fail "\`greet.sh $name\` to print \`hello, $name\` and exit 0" "$(outcome)"
