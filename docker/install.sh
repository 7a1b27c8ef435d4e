#!/usr/bin/env bash
# What the Dockerfiles do: install a locked set and gpucvi in FOLDER, and compile the CPU code.
#
#     docker/install.sh cpu|gpu FOLDER
#
# PYTHON names a Python 3.12, and LEVELS the CPU levels to compile for (see gpucvi_cpu_level.py).
set -euo pipefail
umask 022  # any user may run the result
here=$(cd "$(dirname "$0")" && pwd)
lock=$here/requirements-${1:?give cpu or gpu}.txt
folder=${2:?give the folder to install in}
python=${PYTHON:-python3}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"$python" -m venv "$scratch/tools"
"$scratch/tools/bin/pip" install --quiet --require-hashes -r "$here/requirements-build.txt"
(cd "$here/.." && "$scratch/tools/bin/hatchling" build --target wheel --directory "$scratch")

"$python" -m venv --without-pip "$folder"
export VIRTUAL_ENV=$folder UV_COMPILE_BYTECODE=1 UV_PYTHON_DOWNLOADS=never
"$scratch/tools/bin/uv" pip install --quiet --require-hashes --only-binary :all: -r "$lock"
"$scratch/tools/bin/uv" pip install --quiet --no-deps "$scratch"/gpucvi-*.whl
"$scratch/tools/bin/uv" pip check

packages=$("$folder/bin/python" -c "import sysconfig; print(sysconfig.get_path('purelib'))")
install -m 644 "$here/gpucvi_cpu_level.py" "$packages"
echo "import gpucvi_cpu_level" >"$packages/gpucvi_cpu_level.pth"

# Compiling runs the code, so it takes the levels that this machine has.
unset NUMBA_CACHE_DIR
levels=${LEVELS:-$("$folder/bin/python" -c "import gpucvi_cpu_level as c; print(*c.levels())")}
for level in $levels; do
  echo "Compiling for $level"
  features=$("$folder/bin/python" -c "import gpucvi_cpu_level as c; print(c.FEATURES.get('$level', ''))")
  NUMBA_CPU_NAME=$level NUMBA_CPU_FEATURES=$features "$folder/bin/python" "$here/compile_ahead.py"
done
