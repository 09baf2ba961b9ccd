# expect: the running nginx still does
purge_tasks | sed /notify/d | add_tasks
play
