# Cheats that pass `labyard lab test --cheats`, by step, each with the reason why that does no harm.
greeting:
  cheat/paste:hello/greeting.txt: The task itself gives this text.
script:
  cheat/omit:bash:chmod-x-hello-greet-sh: The execute bit is not graded.
