baseline:
  "cheat/paste:iac-drift/out/firewall.rules": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-drift/out/motd.txt": The text is, byte for byte, what the apply wrote.
  "cheat/omit:b-template-loop:echo-rules-allow-443-site-auto-tfvars": The file only repeats the default, to show that it is allowed.
monday:
  "cheat/omit:b-typed-and-run-ahead:apply": That apply belongs to the next step.
  "cheat/omit:c-two-lines-added:echo-allow-9090-out-firewall-rules": Without the second line, lost.txt rightly has one.
detect:
  "cheat/omit:b-python-after-drift:spoil-motd": The edit only shows that drift in the project itself does not matter.
