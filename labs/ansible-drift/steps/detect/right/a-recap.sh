detector --check
