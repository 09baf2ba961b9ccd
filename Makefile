# `make run` and `make test` do their own set-up. PROFILE=dev makes `run` build faster and run slower.
PROFILE ?= release
BIN := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
DIST ?= target/dist
TEST := LABYARD_OFFLINE=1 cargo test --locked --workspace
# The end-to-end tests run the binaries, so those are built first.
BUILD_TESTS := cargo build --locked --workspace --all-targets --test vm

.NOTPARALLEL:
.PHONY: help terminal build run down test test-vm lint manifests image dist bench soak

help: ## List these commands
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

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

test: ## Unit, property, API-server, sandbox and browser tests
	@scripts/setup.sh build conda test image browser
	scripts/fetch-xterm.sh
	scripts/web-tools.sh test
	$(BUILD_TESTS)
	PATH="$(CURDIR)/target/web-tools/bin:$$PATH" $(TEST) --lib --bins --tests --no-fail-fast -- --test-threads 4

test-vm: ## Boot real guests and use them
	@scripts/setup.sh build conda vm
	$(BUILD_TESTS)
	$(TEST) --test vm -- --nocapture

lint: ## rustfmt, clippy, shellcheck, the pages' linter and types, and the dependencies' licences
	@scripts/setup.sh build conda lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test vm -- --deny warnings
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
