# expect: so that a run changes nothing
{ echo '  pre_tasks:' && purge_tasks | sed '/excludes/d; s/^./    &/'; } >>site.yml
play
