#!/bin/bash
mkdir -p /root/hello
