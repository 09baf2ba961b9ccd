need_note() { need_file /root/notes/today; }
