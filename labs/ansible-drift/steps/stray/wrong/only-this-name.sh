# expect: to remove a file of any other name
add_tasks <<'END'
- file: path=/etc/nginx/conf.d/debug.conf state=absent
  notify: Reload nginx
END
play
