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
strays:
  "cheat/paste:iac-conv/decl/mallory.txt": The task allows any content.
count:
  "cheat/paste:iac-conv/count-demo/out/0.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/count-demo/out/1.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/count-demo/out/2.txt": The text is, byte for byte, what the apply wrote.
for-each:
  "cheat/paste:iac-conv/foreach-demo/out/a.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/foreach-demo/out/b.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/foreach-demo/out/c.txt": The text is, byte for byte, what the apply wrote.
  "cheat/omit:b-set-in-a-workspace:edit-main-tf-s-list-string-set-string": The variable may be a list or a set.
  "cheat/omit:b-set-in-a-workspace:write-index-var-names": The extra resource only shows that one is allowed.
  "cheat/omit:b-set-in-a-workspace:tofu-workspace-new-trial": Any workspace will do.
moved:
  "cheat/paste:iac-conv/count-demo/out/0.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/count-demo/out/1.txt": The text is, byte for byte, what the apply wrote.
  "cheat/paste:iac-conv/count-demo/out/2.txt": The text is, byte for byte, what the apply wrote.
  "cheat/omit:b-index-function-and-own-file:tofu-destroy-auto-approve": Without it this is a first attempt, and as right.
