# expect: found: nothing
script actual.sh <<<"echo '{\"containers\":[]}'"
