imperative:
  "cheat/paste:iac-conv/users.txt": The task itself gives the three names.
declarative:
  "cheat/paste:iac-conv/decl/alice.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/decl/bob.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/decl/carol.txt": The text is, byte for byte, what the apply wrote.
