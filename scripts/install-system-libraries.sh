#!/usr/bin/env bash
# Install what the bpy module links to, Mesa for EEVEE, and a virtual screen for the panel's tests.
# For Debian or Ubuntu; needs root.
set -euo pipefail
export DEBIAN_FRONTEND=noninteractive
packages=(
    libx11-6 libxrender1 libxfixes3 libxi6 libxkbcommon0 libxxf86vm1 libsm6 libgl1
    libegl1 libegl-mesa0 libgl1-mesa-dri xvfb xdotool
)

dpkg -s "${packages[@]}" >/dev/null 2>&1 && exit
apt-get update -qq
apt-get install -y -qq --no-install-recommends "${packages[@]}"
