# shellcheck source=/dev/null
. /usr/local/lib/iac-state/projects.sh
enter shop
mkdir -p backups
launch web db
cp terraform.tfstate backups/monday.tfstate
launch cache
cp terraform.tfstate backups/tuesday.tfstate

# The newest backup is of another installation of the same code, whose servers are elsewhere.
cp terraform.tfstate backups/wednesday.tfstate
for id in $(jq -r '.lineage, .resources[].instances[].attributes.id' terraform.tfstate); do
  sed -i "s/$id/$(</proc/sys/kernel/random/uuid)/" backups/wednesday.tfstate
done
touch -d '3 days ago' backups/monday.tfstate
touch -d '2 days ago' backups/tuesday.tfstate
lose_state
