# expect: it has not been applied
end_other_run
