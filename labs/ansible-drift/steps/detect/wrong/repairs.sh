# expect: it was repaired
detector --diff
