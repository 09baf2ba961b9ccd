# expect: today
note tomorrow
