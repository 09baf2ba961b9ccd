# expect: exit code 2 and a line that starts with "not-converged"
write_converge
edit converge.sh '/detailed-exitcode/,/esac/d'
