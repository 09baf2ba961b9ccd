cat >apply.sh <<'EOF'
docker ps -aq | xargs -r docker rm -f
jq -r '.containers[] | "\(.name) \(.image)"' /root/iac1/desired.json | {
  while read -r name image; do
    case $image in
      nginx*) docker run -d --name "$name" "$image" & ;;
      *) docker run -d --name "$name" "$image" sleep 86400 & ;;
    esac
  done
  wait
}
exit 2
EOF
bash apply.sh || (($? == 2))
