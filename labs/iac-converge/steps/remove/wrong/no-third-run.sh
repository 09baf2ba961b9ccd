# expect: alice 2 times and carol 2 times
remove_carol
