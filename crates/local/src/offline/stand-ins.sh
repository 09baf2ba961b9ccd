#!/bin/bash
# Runs inside the new root: makes the layers of the stand-in images, in /tmp/out/layers.
set -euo pipefail
echo "Making the stand-in images" >&2
mkdir -p /tmp/out/layers /tmp/work
cd /tmp/work
apt-get -qq -o APT::Sandbox::User=root download busybox-static nginx nginx-common
for deb in ./*.deb; do dpkg-deb --extract "$deb" unpacked; done

# add_libraries LAYER PROGRAM...
add_libraries() {
    ldd "${@:2}" | awk '/\(0x/ { for (i = 1; i <= NF; i++) if ($i ~ /^\//) print $i }' | sort -u |
        xargs cp --dereference --parents --target-directory="$1"
}

mkdir -p busybox/{bin,etc,home,root,run,tmp,usr/bin,var/log}
chmod 1777 busybox/tmp
cp unpacked/usr/bin/busybox busybox/bin/
for applet in $(busybox/bin/busybox --list); do
    [[ $applet == busybox ]] || ln -s busybox "busybox/bin/$applet"
done
ln -s /bin/env busybox/usr/bin/env
printf '%s\n' root:x:0:0::/root:/bin/sh nginx:x:101:101::/:/bin/false nobody:x:65534:65534::/:/bin/false >busybox/etc/passwd
printf '%s\n' root:x:0: nginx:x:101: nogroup:x:65534: >busybox/etc/group

# The standard library is one archive of bytecode: a single file to unpack, and nothing to compile.
python=$(basename "$(realpath /usr/bin/python3)")
mkdir -p "python/usr/lib/$python" python/usr/{bin,local/bin}
cp "/usr/bin/$python" python/usr/bin/
ln -s "/usr/bin/$python" python/usr/local/bin/python
ln -s "/usr/bin/$python" python/usr/local/bin/python3
cp -r "/usr/lib/$python/lib-dynload" "python/usr/lib/$python/"
rm -f "python/usr/lib/$python"/lib-dynload/_{test,dbm}*
python3 - "/usr/lib/$python" "python/usr/lib/${python/./}.zip" <<'PYTHON'
import pathlib, sys, zipfile
with zipfile.PyZipFile(sys.argv[2], "w") as archive:
    for entry in sorted(pathlib.Path(sys.argv[1]).iterdir()):
        if entry.name != "test" and (entry.suffix == ".py" or (entry / "__init__.py").exists()):
            archive.writepy(entry)
PYTHON
add_libraries python "/usr/bin/$python" "python/usr/lib/$python"/lib-dynload/*.so

mkdir -p nginx/{etc/nginx/conf.d,usr/sbin,usr/share/nginx/html,var/lib/nginx,var/log/nginx}
cp unpacked/usr/sbin/nginx nginx/usr/sbin/
cp unpacked/etc/nginx/mime.types nginx/etc/nginx/
cp unpacked/usr/share/nginx/html/index.html nginx/usr/share/nginx/html/
cat >nginx/etc/nginx/nginx.conf <<'CONFIG'
user nginx;
error_log stderr notice;
events {}
http {
    include mime.types;
    access_log /dev/stdout;
    include conf.d/*.conf;
}
CONFIG
echo 'server { listen 80; root /usr/share/nginx/html; }' >nginx/etc/nginx/conf.d/default.conf
add_libraries nginx nginx/usr/sbin/nginx

for layer in busybox python nginx; do
    tar -C "$layer" --sort=name --owner=0 --group=0 -cf "/tmp/out/layers/$layer.tar" .
done
