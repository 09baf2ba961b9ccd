#!/bin/bash
printf 'hello, %s' world >hello/greeting.txt
