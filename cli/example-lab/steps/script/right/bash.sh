#!/bin/bash
cat >hello/greet.sh <<'END'
#!/bin/bash
echo "hello, $1"
END
chmod +x hello/greet.sh
