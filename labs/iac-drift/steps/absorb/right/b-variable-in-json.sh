edit main.tf '/^variable/,/^}/d'
echo '{"variable": {"rules": {"default": ["allow 443", "allow 8443"]}}}' >variables.tf.json
tofu plan -out=absorb.tfplan
tofu apply absorb.tfplan
