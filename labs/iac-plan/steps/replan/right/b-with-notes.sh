bash actual.sh >now.json
{
  echo 'Second plan'
  bash plan.sh "$PWD/desired.json" now.json
  echo "exit code: $?"
} | sed 's/$/\r/' >plan2.txt
