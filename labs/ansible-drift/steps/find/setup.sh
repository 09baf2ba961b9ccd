# After a reset the servers have nothing to change yet, which is 3. The task says how to go on from there.
night-shift || (($? == 3))
