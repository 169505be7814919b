#!/usr/bin/env bash
# Makes a .deb of the command, with its units, manual pages and completions, and prints its path.
# Usage: build.sh [BINARY [FOLDER]]. By default it builds the release, and writes to target/.
# DEBFULLNAME and DEBEMAIL name the maintainer.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
[[ $# -gt 0 ]] || cargo build --release --locked --manifest-path "$checkout/Cargo.toml" >&2
binary=$(realpath "${1:-$checkout/target/release/poolproof}") out=$(realpath "${2:-$checkout/target}")
root=$(mktemp -d)
trap 'rm -rf "$root"' EXIT
umask 022
chmod 755 "$root"
cd "$root"

install -Ds "$binary" usr/bin/poolproof
cc -O2 -s -o usr/bin/poolproof-scrub "$checkout/deploy/scrubber/scrub.c" -ldl
install -Dm644 -t lib/systemd/system "$checkout"/deploy/systemd/*.{service,timer}
mkdir -p usr/share/{poolproof,doc/poolproof}
cp -r "$checkout"/deploy/{slurm,solo,prometheus,systemd/serve-agents.conf} usr/share/poolproof/
sed -i 's|/usr/local/bin/poolproof|/usr/bin/poolproof|' lib/systemd/system/* usr/share/poolproof/*.conf
cp -r "$checkout"/{README.md,SECURITY.md,docs} usr/share/doc/poolproof/
cp "$checkout/LICENSE" usr/share/doc/poolproof/copyright

usr/bin/poolproof manual --out usr/share/man/man1
gzip -9n usr/share/man/man1/*
for pair in bash:bash-completion/completions/poolproof zsh:zsh/vendor-completions/_poolproof \
  fish:fish/vendor_completions.d/poolproof.fish; do
  usr/bin/poolproof completions "${pair%:*}" | install -Dm644 /dev/stdin "usr/share/${pair#*:}"
done

version=$(usr/bin/poolproof --version | cut -d' ' -f2) architecture=$(dpkg --print-architecture)
libc=$(objdump -T usr/bin/poolproof{,-scrub} | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
install -Dt DEBIAN "$checkout"/deploy/debian/post{inst,rm}
cat >DEBIAN/control <<END
Package: poolproof
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The poolproof project} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du -sk . | cut -f1)
Depends: libc6 (>= ${libc#GLIBC_}), libgcc-s1
Suggests: cvc5, tpm2-tools
Section: admin
Priority: optional
Description: decides from signed evidence whether a GPU pool may host a workload
 It verifies evidence about GPUs, their hosts, networks and storage, evaluates
 Cedar rules, and has Kubernetes and Slurm obey the verdicts. Its services are
 installed and not enabled.
END
dpkg-deb --root-owner-group -Zgzip --build . "$out/poolproof_${version}_$architecture.deb" >&2
echo "$out/poolproof_${version}_$architecture.deb"
