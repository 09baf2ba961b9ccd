cat >parse.sh <<'EOF'
#!/usr/bin/env python3
import json, yaml
print(json.dumps(yaml.safe_load(open("desired.yaml"))))
EOF
python3 parse.sh >desired.json
