#!/usr/bin/env bash
# Run what install.sh put in FOLDER as a container would: as process 1, as a user with no account or
# home, and with nothing to write to but the output folder and TMPDIR. It needs root, to change user.
#
#     docker/check.sh FOLDER
set -euo pipefail
folder=${1:?give the folder that install.sh made}
user=54321
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
install -d -o "$user" "$scratch/tmp" "$scratch/out"
cd "$scratch"

run() {
  unshare --pid --fork --mount-proc setpriv --reuid "$user" --regid "$user" --clear-groups \
    env -i PATH="$folder/bin:/usr/bin:/bin" HOME=/ TMPDIR="$scratch/tmp" "$@" 2>&1 | tee -a log
}

run gpucvi doctor
run python -c "import numpy as np
X = np.random.default_rng(1).normal(size=(30_000, 8)) + 9 * (np.arange(30_000) % 5)[:, None]
np.save('out/data.npy', X)"
run gpucvi select out/data.npy --out out/result --n-jobs 2 --memory-limit 1GB
test -s out/result/labels.csv
test -s out/result/report.html
if grep -q Compiling log; then
  echo "The code compiled ahead was not enough:" >&2
  find tmp -name '*.nbc' >&2
  exit 1
fi
echo "The job ran without compiling."
