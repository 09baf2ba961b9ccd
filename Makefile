# `make run` and `make test` do their own set-up. PROFILE=dev makes `run` build faster and run slower.
PROFILE ?= release
BIN := $(or $(CARGO_TARGET_DIR),target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))
TEST := LABYARD_OFFLINE=1 cargo test --locked --workspace
# The end-to-end tests run the binaries, so those are built first.
BUILD_TESTS := cargo build --locked --workspace --all-targets --test vm

.PHONY: help build run down test test-vm lint manifests bench soak

help: ## List these commands
	@sed -n 's/^\([a-z-]*\):.*## /\1\t/p' Makefile | expand -t 12

build: ## Build labyard, labyard-operator and labyard-agent
	@scripts/setup.sh build
	cargo build --locked --workspace --bins --profile $(PROFILE)

run: build ## Start the one-machine cluster and boot a lab VM
	@scripts/setup.sh vm
	@scripts/run.sh $(BIN)

down: ## Stop the one-machine cluster and its guests
	$(BIN)/labyard local down

test: ## Unit, property, API-server, sandbox and browser tests
	@scripts/setup.sh build test
	$(BUILD_TESTS)
	$(TEST) --lib --bins --tests

test-vm: ## Boot real guests and use them
	@scripts/setup.sh build vm
	$(BUILD_TESTS)
	$(TEST) --test vm -- --nocapture

lint: ## rustfmt, clippy and shellcheck
	@scripts/setup.sh build lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test vm -- --deny warnings
	git ls-files -z '*.sh' .ci/run | xargs -0 shellcheck

manifests: ## Write the generated files again
	LABYARD_REGENERATE=1 $(TEST) --test crds
