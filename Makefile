# `make run` and `make test` do their own set-up. PROFILE=dev makes `run` build faster and run slower.
PROFILE ?= release
BIN := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
DIST ?= target/dist
TEST := LABYARD_OFFLINE=1 cargo test --locked --workspace
# `--all-targets` leaves out the tests that a plain `cargo test` does not run, even if they are named beside it.
OTHER_TESTS := --test vm --test journey --test upgrade
# The end-to-end tests run the binaries, so those are built first.
BUILD_TESTS := cargo build --locked --workspace --all-targets
BUILD_JOURNEY := cargo build --locked --workspace --bins --test journey
WITH_WEB_TOOLS := PATH="$(CURDIR)/target/web-tools/bin:$$PATH"
# Takes a kind of node and a command.
ON_LOCAL_CLUSTER := LABYARD_JOURNEY_UPGRADE=scripts/restart-local-operator.sh \
	scripts/with-local-cluster.sh $(or $(CARGO_TARGET_DIR),target)/debug

.NOTPARALLEL:
.PHONY: help terminal build run down check test test-vm test-cluster test-local test-slow lint manifests image dist bench soak fuzz

help: ## List these commands
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 14

# `build` goes on without xterm.js. What is shipped must not.
terminal:
	@scripts/setup.sh build
	@scripts/fetch-xterm.sh

build: ## Build labyard, labyard-operator and labyard-agent
	@scripts/setup.sh build
	@scripts/fetch-xterm.sh || echo "WARNING: building without xterm.js. The learner's page will have a terminal only where it can reach a public CDN." >&2
	cargo build --locked --workspace --bins --profile $(PROFILE)

run: build ## Start the one-machine cluster and boot a lab VM
	@scripts/setup.sh vm
	@scripts/run.sh $(BIN)

down: ## Stop the one-machine cluster and its guests
	$(BIN)/labyard local down

check: ## Unit tests and the seeded simulation, with no cluster, sandbox or network
	@scripts/setup.sh build unit
	$(TEST) --lib --bins --no-fail-fast

test: ## Unit, property, API-server, sandbox and browser tests
	@scripts/setup.sh build conda unit test image browser
	scripts/fetch-xterm.sh
	scripts/web-tools.sh test
	$(BUILD_TESTS)
	$(WITH_WEB_TOOLS) $(TEST) --lib --bins --tests --no-fail-fast -- --test-threads 4

test-vm: ## Boot real guests and use them
	@scripts/setup.sh build conda vm browser
	scripts/fetch-xterm.sh
	scripts/web-tools.sh test
	$(BUILD_TESTS)
	$(WITH_WEB_TOOLS) $(TEST) --test vm -- --nocapture --skip slow::

# Ctrl-C would end Cargo at once. With the trap it reaches only the journey, and make waits for the clean-up.
test-cluster: ## A learner's journey on the kubeconfig's cluster. It restarts that cluster's operator
	@scripts/setup.sh build
	$(BUILD_JOURNEY)
	trap '' INT; $(TEST) --test journey

test-local: ## test-cluster on a new one-machine cluster of sandboxes, which have no Docker or firewall
	@scripts/setup.sh build conda test
	$(BUILD_JOURNEY)
	LABYARD_JOURNEY_SKIP="docker firewall $$LABYARD_JOURNEY_SKIP" $(ON_LOCAL_CLUSTER) sandbox $(MAKE) test-cluster

test-slow: ## What CI leaves out: the labs' cheats, an upgrade from the release, Persistent disks, Ansible, Kubernetes, and test-cluster on real guests
	@scripts/setup.sh build conda test vm
	$(BUILD_TESTS)
	$(ON_LOCAL_CLUSTER) sandbox labyard lab test --cheats --jobs 2 labs/iac-converge labs/iac-drift labs/iac-state labs/linux-triage
	released=$$(scripts/build-released.sh) && LABYARD_RELEASED_BIN=$$released $(TEST) --test upgrade
	$(TEST) --test vm -- --nocapture slow::
	LABYARD_JOURNEY_TIME_SCALE=$${LABYARD_JOURNEY_TIME_SCALE:-3} $(ON_LOCAL_CLUSTER) vm $(MAKE) test-cluster

lint: ## rustfmt, clippy, shellcheck, the pages' linter and types, and the dependencies' licences
	@scripts/setup.sh build conda lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	cargo clippy --locked --workspace $(OTHER_TESTS) -- --deny warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck
	scripts/lint-web.sh
	scripts/lint-monitoring.sh
	scripts/lint-dependencies.sh

bench: ## Measure speed and memory against baselines. PARTS="warm scale" runs only those
	@scripts/setup.sh build conda test vm
	cargo build --locked --workspace --bins --bench bench --release
	LABYARD_OFFLINE=1 cargo bench --locked --workspace --bench bench -- $(PARTS)

soak: ## The fault test at full size. SOAK is "SESSIONS KILLS SEED"
	@scripts/setup.sh build conda test
	cargo build --locked --workspace --bins --profile $(PROFILE)
	LABYARD_SOAK="$(or $(SOAK),1000 100 1)" $(TEST) --profile $(PROFILE) --test cluster soak:: -- --nocapture

fuzz: ## Fuzz each of our parsers for FUZZ_SECONDS. TARGETS="links rosters" runs only those
	@scripts/setup.sh build
	fuzz/run.sh $(or $(FUZZ_SECONDS),60) $(TARGETS)

manifests: ## Write the generated files again
	@scripts/setup.sh build conda
	LABYARD_REGENERATE=1 $(TEST) --test crds
	scripts/render-install.sh
	$(BUILD_TESTS)
	LABYARD_REGENERATE=1 $(TEST) --test release -- generated:: compat::

image: terminal build ## Build the operator's image, and push it if IMAGE=REGISTRY/NAME is given
	@scripts/setup.sh image
	scripts/image.sh $(BIN) $(DIST)/image $(IMAGE)

dist: terminal build ## Pack the binaries, completions and manifests into a tarball
	scripts/dist.sh $(BIN) $(DIST)
