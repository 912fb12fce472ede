#!/usr/bin/env bash
# Installs the programs that `make test-services` starts or validates with, from conda-forge.
set -euo pipefail

folder=${1:?usage: $0 FOLDER}
[[ -f $folder/.complete ]] && exit 0
if ! command -v micromamba >/dev/null; then
    echo "This needs micromamba: see its installation guide at mamba.readthedocs.io" >&2
    exit 2
fi
micromamba create --yes --prefix "$folder" --channel conda-forge \
    postgresql seaweedfs docker-compose shellcheck
touch "$folder/.complete"
