#!/bin/bash
expect_file /root/hello/greeting.txt 'hello, world'
