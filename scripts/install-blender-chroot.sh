#!/usr/bin/env bash
# Install Debian 13's Blender in a chroot, for the tests that need a real binary. Needs root.
# Usage: install-blender-chroot.sh DIRECTORY
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
root=${1:?usage: $0 DIRECTORY}

[ -e "$root/.ready" ] && exit
if [ ! -e "$root/.bootstrapped" ]; then
    apt-get update -qq
    apt-get install -y -qq --no-install-recommends debootstrap
    codename=$(. /etc/os-release && echo "$VERSION_CODENAME")
    mirror=$(apt-get indextargets --format '$(REPO_URI)' \
        "Codename: $codename" 'Identifier: Packages' | sed -n 1p)
    mkdir -p "$root"
    debootstrap --variant=minbase trixie "$root" "$mirror"
    touch "$root/.bootstrapped"
fi
chroot "$root" apt-get install -y -qq -o Dpkg::Options::=--force-unsafe-io \
    --no-install-recommends blender python3-numpy
chroot "$root" apt-get clean
touch "$root/.ready"
