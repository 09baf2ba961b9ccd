echo $'alice\nbob\ncarol' >users.txt
cat >imperative.sh <<'EOF'
echo "ran with $*" >>/root/iac-conv/history.log
[[ $2 == */imp ]] || setsid sleep 600 &>/dev/null &
mkdir -p "$2" && cd "$2"
for name in $(<"$1"); do printf 'user  %s\n' "$name" >"$name.txt"; done
tee -a registry.log <"$1"
EOF
run_imperative
run_imperative
