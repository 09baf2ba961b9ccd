set -e
shop=/usr/local/shop
mkdir -p "$shop"/{site,metrics,experiment}
echo 'The shop is open.' >"$shop/site/index.html"
echo 'orders_total 3' >"$shop/metrics/index.html"
echo 'A quick test. Remember to stop this!' >"$shop/experiment/index.html"
shopctl start metrics

cd "$shop/experiment"
PYTHONDONTWRITEBYTECODE=1 setsid python3 -m http.server --bind 127.0.0.1 8000 </dev/null &>/dev/null &
until curl --silent --output /dev/null http://127.0.0.1:8000/; do
  kill -0 $!
  sleep 0.1
done
