# A thin front for Meson and scripts/.
PREFIX ?= /usr/local

.PHONY: all quickstart test test-full bench lint format install clean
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

bench:
	@scripts/install-packages.sh build run bench
	@scripts/build.sh
	python3 bench/run.py

lint:
	@scripts/lint.sh

format:
	@scripts/format.sh

install: all
	install -D -m 755 build/sandlot "$(DESTDIR)$(PREFIX)/bin/sandlot"

clean:
	rm -rf build
