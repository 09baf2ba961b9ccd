#!/bin/bash
echo 'hello, world' >hello/greeting.txt
