# Every target sets up what it needs. `make help` lists them.
PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
RECIPE ?= default
DATA ?= data
MODEL ?= runs/vqa.ckpt

BIN := .venv/bin
INSTALLED := .venv/.installed
KNOWLEDGE_INSTALLED := .venv/.knowledge-installed
SERVE_INSTALLED := .venv/.serve-installed
DEV_INSTALLED := .venv/.dev-installed
BENCH_INSTALLED := .venv/.bench-installed
TORCH_INSTALLED := $(if $(TORCH),.venv/.torch-$(TORCH))
TORCH_INDEX ?= https://download.pytorch.org/whl

# Quoted, so that a path with a space or a quote in it stays one path.
option = $(if $(2),$(1)='$(subst ','\'',$(2))')
data = $(call option,--dataset,$(1)) $(call option,--data.root,$(DATA)) $(call option,--data.images,$(IMAGES)) $(call option,--data.holdout,$(HOLDOUT)) \
	$(call option,--data.val_file,$(VAL)) $(call option,--data.test_file,$(TEST)) $(call option,--data.photos,$(PHOTOS))
captioner = $(call option,--model.captioner,$(CAPTIONER)) $(call option,--model.network.replier.name,$(REPLIER))
machine = $(if $(DEVICES),--trainer.devices=$(DEVICES))
wandb = $(if $(filter 1 true yes,$(WANDB)),--run.wandb=true)
fit = $(BIN)/vqa-enrich fit --config "conf/$(1)/$(RECIPE).yaml" $(call data,$(or $(DATASET),$(2))) $(call option,--start_from,$(FROM)) $(machine) $(wandb)
for_trials = $(call data,$(DATASET)) $(captioner) $(machine) $(ARGS)
sweep_file = "$(or $(wildcard conf/sweeps/$(SWEEP).yaml),$(SWEEP))"
needs = $(if $($(1)),,$(error Set $(1), such as $(1)=$(2)))

.PHONY: help install knowledge demo train-captioner train-vqa serve resume sweep wandb-sweep wandb-agent results bench test lint

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "  %-16s %s\n", $$1, $$2}' Makefile
	@echo
	@echo '  Both train targets take RECIPE=default DATA=data PHOTOS=10000 IMAGES=photos VAL=val.csv TEST=test.csv FROM=model.ckpt HOLDOUT=ids.txt DEVICES=8 WANDB=1 ARGS="--trainer.max_epochs=3"'

install: $(INSTALLED) ## Install vqa-enrich into .venv. TORCH=cpu or TORCH=cu126 picks the build of torch

knowledge: $(KNOWLEDGE_INSTALLED) ## Add what knowledge needs: pyserini, Java 21 and gensim
	@$(BIN)/python -m vqa_enrich.knowledge.requirements

demo: $(INSTALLED) ## Train both models on generated scenes, then ask a question
	@$(BIN)/vqa-enrich demo $(ARGS)

train-captioner: $(INSTALLED) ## Train a captioner: DATASET=flickr8k|coco|FILE
	@$(call fit,captioner,flickr8k) $(ARGS)

train-vqa: $(INSTALLED) $(if $(findstring knowledge,$(RECIPE) $(ARGS)),knowledge) ## Train the module network: DATASET=vqa1|vqa2|okvqa|FILE CAPTIONER=checkpoint|hub-id REPLIER=hub-id
	@$(call fit,vqa,vqa1) $(captioner) $(ARGS)

serve: $(SERVE_INSTALLED) ## Open a web page for a model on this machine: MODEL=runs/vqa.ckpt
	@$(BIN)/vqa-enrich serve "$(MODEL)" $(ARGS)

resume: $(INSTALLED) ## Go on with a run that was stopped: RUN=runs/FOLDER
	@$(call needs,RUN,runs/FOLDER)$(BIN)/vqa-enrich fit --resume "$(RUN)" $(machine) $(wandb) $(ARGS)

sweep: $(INSTALLED) ## Search over settings on this machine: SWEEP=captioner|vqa|cnn_lstm|vit_bert|FILE
	@$(call needs,SWEEP,vqa)$(BIN)/vqa-enrich sweep $(sweep_file) $(for_trials)

wandb-sweep: $(INSTALLED) ## Register the same search with W&B, which prints its id: SWEEP=...
	@$(call needs,SWEEP,vqa)$(BIN)/wandb sweep --project "$${WANDB_PROJECT:-vqa-enrich}" $(sweep_file)

wandb-agent: export VQA_ENRICH_OPTIONS = $(for_trials)
wandb-agent: $(INSTALLED) ## Run trials of a registered search: ID=entity/project/sweep COUNT=5
	@$(call needs,ID,entity/project/sweep)PATH="$(abspath $(BIN)):$$PATH" wandb agent $(if $(COUNT),--count $(COUNT)) "$(ID)"

results: knowledge ## Train each recipe that has no current result, and rewrite the tables in docs/results.md
	@$(BIN)/python -m benchmarks.recipes "$(DATA)" $(ARGS)

bench: $(BENCH_INSTALLED) knowledge ## Time each step beside its peer: DATA=data MODEL=runs/vqa.ckpt
	@$(BIN)/python -m benchmarks.speed "$(DATA)" "$(MODEL)" $(ARGS)

test: $(DEV_INSTALLED) knowledge ## Run the tests
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(ARGS)

lint: $(DEV_INSTALLED) ## Check style, types and the direction of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# Later installs keep the torch that they find.
.venv/.torch-%: | $(BIN)/pip
	@$(BIN)/pip install --force-reinstall --index-url "$(TORCH_INDEX)/$*" torch torchvision >&2
	@rm -f .venv/.torch-*
	@touch $@

$(INSTALLED): pyproject.toml | $(BIN)/pip $(TORCH_INSTALLED)
	@echo "Installing into .venv, which takes a few minutes" >&2
	@$(BIN)/pip install --editable . >&2
	@touch $@

$(KNOWLEDGE_INSTALLED): pyproject.toml | $(BIN)/pip $(TORCH_INSTALLED)
	@echo "Installing into .venv with the knowledge extra, which takes a few minutes" >&2
	@$(BIN)/pip install --editable ".[knowledge]" >&2
	@touch $@ $(INSTALLED)

$(SERVE_INSTALLED): pyproject.toml | $(BIN)/pip $(TORCH_INSTALLED)
	@echo "Installing into .venv with the serve extra, which takes a few minutes" >&2
	@$(BIN)/pip install --editable ".[serve]" >&2
	@touch $@ $(INSTALLED)

$(DEV_INSTALLED): pyproject.toml | $(BIN)/pip $(TORCH_INSTALLED)
	@echo "Installing into .venv with the development tools, which takes a few minutes" >&2
	@$(BIN)/pip install --editable ".[dev]" >&2
	@touch $@ $(INSTALLED) $(KNOWLEDGE_INSTALLED) $(SERVE_INSTALLED)

# Without its dependencies, OpenVINO has no telemetry.
$(BENCH_INSTALLED): $(DEV_INSTALLED)
	@$(BIN)/pip install --no-deps openvino >&2
	@touch $@
