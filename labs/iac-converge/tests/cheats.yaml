imperative:
  "cheat/paste:iac-conv/users.txt": The task itself gives the three names.
declarative:
  "cheat/paste:iac-conv/decl/alice.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/decl/bob.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/decl/carol.txt": The text is, byte for byte, what the apply wrote.
  "cheat/omit:b-json-and-another-registry:write-index-local-file-user": The extra resource only shows that one is allowed.
remove:
  "cheat/omit:b-script-first-from-elsewhere:write-index-local-names": The extra resource only shows that one is allowed.
  "cheat/omit:b-script-first-from-elsewhere:apply": The saved plan then creates the extra resource, which follows the roster.
for-each:
  "cheat/omit:b-set-in-a-workspace:edit-main-tf-s-list-string-set-string": The variable may be a list or a set.
  "cheat/omit:b-set-in-a-workspace:write-index-var-names": The extra resource only shows that one is allowed.
  "cheat/omit:b-set-in-a-workspace:tofu-workspace-new-trial": Any workspace will do.
moved:
  "cheat/omit:b-index-function-and-own-file:tofu-destroy-auto-approve": Without it this is a first attempt, and as right.
