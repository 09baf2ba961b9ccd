declare:
  "cheat/omit:c-keyed-with-bom-and-crlf:printf-xef-xbb-xbf-desired-yaml": The byte order mark only shows that one is allowed.
replan:
  "cheat/paste:iac1/plan2.txt": The task itself gives the words, and the check asks Docker whether they are true.
drift:
  "cheat/omit:b-already-healed:apply-sh": That apply belongs to the next step.
heal:
  "cheat/paste:iac1/plan3.txt": The task itself gives the words, and the check asks Docker whether they are true.
