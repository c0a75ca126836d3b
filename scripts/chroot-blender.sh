#!/usr/bin/env bash
# Run the Blender of install-blender-chroot.sh as if it were installed here. Needs root.
# Usage: PETTRACK_BLENDER_CHROOT=DIRECTORY chroot-blender.sh [BLENDER'S ARGUMENTS...]
#
# Blender sees this checkout, /tmp and the working directory, at their usual paths.
set -euo pipefail
root=${PETTRACK_BLENDER_CHROOT:?name the directory of install-blender-chroot.sh}

if [ "${1:-}" != --in-namespace ]; then
    exec unshare --mount "$0" --in-namespace "$@"
fi
shift

for directory in /dev /proc /tmp "$(realpath "$(dirname "$0")/..")" "$PWD"; do
    mkdir -p "$root$directory"
    mount --rbind "$directory" "$root$directory"
done
exec chroot "$root" env --chdir "$PWD" PATH=/usr/bin:/bin LANG=C.UTF-8 blender "$@"
