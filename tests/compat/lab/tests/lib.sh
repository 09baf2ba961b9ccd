note() { echo hello >"/root/notes/$1"; }
