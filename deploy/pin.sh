#!/bin/sh
# Rewrite constraints.txt with the newest versions that suit the image. Needs uv.
set -eu
cd "$(dirname "$0")"

python=$(sed -n 's/^FROM python:\([0-9.]*\).* AS build$/\1/p' Dockerfile)
pins=$(printf 'hatchling\nuv\n' | uv pip compile --quiet --no-header --no-annotate \
    --python-version "$python" --python-platform linux --extra notebooks ../pyproject.toml -)
printf '# The versions in the image, written by pin.sh.\n%s\n' "$pins" > constraints.txt
