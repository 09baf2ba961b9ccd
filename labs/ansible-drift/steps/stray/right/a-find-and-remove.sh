purge_tasks | add_tasks
play
