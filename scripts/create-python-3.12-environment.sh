#!/bin/sh
# Usage: create-python-3.12-environment.sh DIRECTORY BOOTSTRAP_PYTHON
# Uses an installed Python 3.12 if there is one, and otherwise downloads one with conda-forge or uv.
set -eu
directory=$1

# PYENV_VERSION selects 3.12 where python3.12 is a pyenv shim.
PYENV_VERSION=3.12 python3.12 -m venv "$directory" 2>/dev/null && exit 0
rm -rf "$directory"

for manager in micromamba mamba conda; do
    if command -v $manager >/dev/null; then
        exec $manager create --quiet --yes --prefix "$PWD/$directory" --override-channels --channel conda-forge python=3.12 pip
    fi
done

bootstrap=$(mktemp -d)
trap 'rm -rf "$bootstrap"' EXIT
"$2" -m venv "$bootstrap"
"$bootstrap/bin/python" -m pip install --quiet uv
"$bootstrap/bin/uv" venv --seed --python 3.12 "$directory"
