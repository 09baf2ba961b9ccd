# expect: =alpine:1.36
write_plan
edit plan.sh 's/(.name): .image/(.name): (.image | split(":")[1])/'
