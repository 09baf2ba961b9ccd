#!/bin/bash
# expect: hello, world
echo 'cat /root/hello/greeting.txt' >hello/greet.sh
