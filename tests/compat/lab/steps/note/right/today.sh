note today
