#!/bin/bash
# expect: found: goodbye
echo goodbye >hello/greeting.txt
