# A thin front for Meson and scripts/.

.PHONY: all quickstart test test-full test-cluster test-kvm test-systemd test-sanitizers fuzz \
	soak bench lint format install uninstall clients deb clean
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
	@SANDLOT_TEST_FULL=1 scripts/test-cluster.sh
	@scripts/test-kvm.sh
	@scripts/test-systemd.sh

test-cluster:
	@scripts/test-cluster.sh $(TESTS)

test-kvm:
	@scripts/test-kvm.sh $(TESTS)

test-systemd:
	@scripts/test-systemd.sh

fuzz:
	@scripts/fuzz.sh $(TARGETS)

test-sanitizers:
	@scripts/test-sanitizers.sh $(TESTS)

soak:
	@scripts/soak.sh

bench:
	@scripts/install-packages.sh build run bench node cluster
	@scripts/install-cluster-tools.sh weed
	@scripts/build.sh
	python3 bench/run.py $(PARTS)

lint:
	@scripts/lint.sh

format:
	@scripts/format.sh

# This and the next take PREFIX (/usr/local) and DESTDIR.
install:
	@scripts/install.sh

uninstall:
	@scripts/install.sh --remove

clients:
	@scripts/install-packages.sh node clients
	@scripts/install-python-tools.sh test
	@scripts/pack-clients.sh

deb:
	@scripts/make-deb.sh

clean:
	rm -rf build
