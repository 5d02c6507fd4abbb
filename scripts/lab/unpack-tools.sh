#!/bin/bash
# Usage: unpack-tools.sh LAYER PACKAGE...
# Unpacks Debian's packages, with the dependencies that this machine lacks, into a layer that only the enclosure mounts.
# No package is installed and none of their scripts runs, so no service can be started, enabled or upgraded.
set -euo pipefail
layer=$1 layers=$(dirname "$1")
shift

# The other directories are layers for packages that the machine has since changed, or are left by an interrupted run.
find "$layers" -mindepth 1 -maxdepth 1 ! -path "$layer" -exec rm -rf {} +
work=$layers/partial
mkdir -p "$work"/{archives/partial,files/usr/{bin,sbin},files/etc} "$layer"
trap 'rm -rf "$work"' EXIT

flock /var/lib/apt/lists apt-get -qq update
apt-get -qq install --download-only --reinstall --no-install-recommends \
  -o "Dir::Cache::archives=$work/archives" -o APT::Sandbox::User=root -o Debug::NoLocking=true "$@"
cd "$work/files"
for archive in ../archives/*.deb; do dpkg-deb --extract "$archive" .; done

# The machine's /bin, /sbin and /lib are links into /usr, but older packages still name them.
for directory in bin sbin lib lib64; do
  [ ! -d $directory ] || cp --archive --link --force $directory usr/
done
# The packages' own scripts would have made these links.
[ ! -e usr/bin/gcc ] && [ ! -L usr/bin/gcc ] || ln -sf gcc usr/bin/cc
if [ -e usr/sbin/xtables-nft-multi ]; then
  for name in {iptables,ip6tables}{,-save,-restore}; do ln -sf xtables-nft-multi "usr/sbin/$name"; done
fi
cp --archive --link --remove-destination usr etc "$layer"
