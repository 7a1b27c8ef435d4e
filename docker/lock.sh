#!/usr/bin/env bash
# Write the lock files from pyproject.toml; it needs uv. Add --upgrade to move to the newest releases.
set -euo pipefail
cd "$(dirname "$0")"
export UV_PYTHON_DOWNLOADS=never
options=(--quiet --python-version 3.12 --python-platform x86_64-manylinux_2_36 --only-binary :all:
  --generate-hashes --no-annotate --custom-compile-command docker/lock.sh "$@")
extras=(--extra anndata --extra dask --extra excel --extra graph --extra images)

printf 'hatchling\nuv\n' | uv pip compile - "${options[@]}" -o requirements-build.txt
uv pip compile ../pyproject.toml "${extras[@]}" "${options[@]}" -o requirements-cpu.txt
echo dask-cuda |
  uv pip compile ../pyproject.toml - "${extras[@]}" --extra rapids "${options[@]}" -o requirements-gpu.txt
