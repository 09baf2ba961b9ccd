add_tasks <<'END'
- command: ls /etc/nginx/conf.d
  register: listed
  check_mode: false
  changed_when: false
- file: path=/etc/nginx/conf.d/{{ item }} state=absent
  loop: "{{ listed.stdout_lines | difference(['shop.conf']) }}"
  notify: Reload nginx
END
play
