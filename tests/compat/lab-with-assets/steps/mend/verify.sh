#!/bin/sh
grep -qx port=80 /root/app/settings
