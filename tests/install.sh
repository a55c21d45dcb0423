#!/usr/bin/env bash
# Installs the committed tree in each of three ways, outside the checkout, and has each copy sample and count a program
# with nothing on the path. It builds three times, so it is run before a release and not in CI.
#
# usage: tests/install.sh [wheel | git | crates]...
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$scratch/target}
cd "$scratch"
git clone --quiet "$checkout" clone
cc -O2 -g clone/examples/shout.c -o shout
seq 3000000 >large
seq 10000 >small

install_wheel() {
  python3 -m venv wheel
  wheel/bin/pip wheel --quiet --wheel-dir wheels ./clone
  wheel/bin/pip install --quiet --no-index wheels/*.whl
}

install_git() {
  cargo install --quiet --locked --git "file://$scratch/clone" --root git dynoscope
}

install_crates() {
  (cd clone && cargo package --quiet --locked --no-verify --workspace --exclude dynoscope-python --target-dir ../packed)
  local patches=()
  for crate in packed/package/*.crate; do tar -xf "$crate"; done
  for part in recorder schemas systems; do
    patches+=(--config "patch.crates-io.dynoscope-$part.path='$(echo "$scratch"/dynoscope-$part-*)'")
  done
  cargo install --quiet --path dynoscope-[0-9]* --root crates "${patches[@]}"
}

ways=("$@")
[[ $# -gt 0 ]] || ways=(wheel git crates)
for way in "${ways[@]}"; do
  "install_$way"
  PATH=/nowhere "$way/bin/dynoscope" record --summary sampled -- ./shout large loud
  PATH=/nowhere "$way/bin/dynoscope" record --exact --summary counted -- ./shout small loud
  grep -q '^Ran for' sampled && grep -q 'shout.c:15' sampled || { cat sampled; exit 1; }
  grep -q 'io by character' counted || { cat counted; exit 1; }
  echo "$way: it samples and counts"
done
