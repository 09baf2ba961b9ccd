# What the steps' setups share. Each makes a project of its own, so it needs nothing that a learner did before a reset.

set -euo pipefail

# enter PROJECT: makes its folder, and goes there.
enter() {
  project=$1
  mkdir -p "/root/iac-state/$project"
  cd "/root/iac-state/$project"
}

# declare_servers RESOURCE...: adds them to main.tf.
declare_servers() {
  local resource
  for resource; do
    cat <<END
resource "terraform_data" "$resource" {
  provisioner "local-exec" {
    command = "cloud create \${self.id} $project-$resource"
  }
  provisioner "local-exec" {
    when    = destroy
    command = "cloud delete \${self.id}"
  }
}

END
  done >>main.tf
}

# launch RESOURCE...: declares and applies them, and gives each server the data that it would have gathered.
launch() {
  local -A kinds=([web]=uploads [db]=records [cache]=entries)
  local resource id
  declare_servers "$@"
  tofu apply -auto-approve
  for resource; do
    id=$(jq -r --arg name "$resource" '.resources[] | select(.name == $name) | .instances[0].attributes.id' terraform.tfstate)
    echo "$((RANDOM + 1000)) ${kinds[$resource]}" >"/root/.cloud/$id/data"
  done
}

lose_state() { rm -f terraform.tfstate terraform.tfstate.backup; }
