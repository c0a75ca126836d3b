#!/usr/bin/env bash
# Install SLURM's daemons and clients from Debian, for scripts/local-slurm.sh. Needs root.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
packages=(slurm-wlm munge iproute2)

dpkg -s "${packages[@]}" >/dev/null 2>&1 && exit
apt-get update -qq
apt-get install -y -qq --no-install-recommends "${packages[@]}"
