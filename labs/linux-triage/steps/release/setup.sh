set -e
for version in 1.8.0 1.9.2 1.10.0 1.11.0; do
  mkdir -p "/usr/local/shop/releases/$version"
  cd "/usr/local/shop/releases/$version"
  echo "The shop, version $version" >VERSION
  seq --format "$version item %g" 500 >catalogue.txt
  sha256sum VERSION catalogue.txt >SHA256SUMS
done
# The last upload was cut short.
truncate --size 4096 /usr/local/shop/releases/1.11.0/catalogue.txt
ln -sfn releases/1.10.1 /usr/local/shop/current
