# A thin front for Meson and scripts/.
PREFIX ?= /usr/local

.PHONY: all quickstart test test-full test-kvm bench lint format install clean
# Targets share one build folder and one package manager.
.NOTPARALLEL:

all:
	@scripts/build.sh

quickstart:
	@scripts/quickstart.sh

test:
	@scripts/test.sh

test-full:
	@SANDLOT_TEST_FULL=1 scripts/test.sh
	@scripts/test-kvm.sh

test-kvm:
	@scripts/test-kvm.sh $(TESTS)

bench:
	@scripts/install-packages.sh build run bench
	@scripts/build.sh
	python3 bench/run.py $(PARTS)

lint:
	@scripts/lint.sh

format:
	@scripts/format.sh

# Installs what `sandlot $(1)` prints as share/$(2).
install_output = text=$$(build/sandlot $(1)) && printf '%s\n' "$$text" | \
	install -D -m 644 /dev/stdin "$(DESTDIR)$(PREFIX)/share/$(2)"

install: all
	install -D -m 755 build/sandlot "$(DESTDIR)$(PREFIX)/bin/sandlot"
	$(call install_output,man,man/man1/sandlot.1)
	$(call install_output,completion bash,bash-completion/completions/sandlot)
	$(call install_output,completion zsh,zsh/site-functions/_sandlot)
	$(call install_output,completion fish,fish/vendor_completions.d/sandlot.fish)

clean:
	rm -rf build
