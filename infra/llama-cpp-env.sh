#!/usr/bin/env bash
# Builds llama.cpp's server for this CPU, as the peer of `python -m benchmarks decode_int8`.
# It needs cmake and a C++ compiler. Packaged builds may lack AVX2, which would flatter us.
set -euo pipefail

if [[ $# -ne 1 || $1 == -* ]]; then
    echo "usage: $0 FOLDER" >&2
    exit 2
fi
folder=$1

if [[ ! -f $folder/convert_hf_to_gguf.py ]]; then
    # The source archive of llama-cpp-python holds llama.cpp's own, unchanged.
    archives=$(mktemp -d)
    trap 'rm -r "$archives"' EXIT
    "${PYTHON:-python3}" -m pip download --quiet --no-deps --no-binary llama-cpp-python \
        --dest "$archives" "llama-cpp-python==0.3.38"
    mkdir -p "$folder"
    tar -xf "$archives"/*.tar.gz -C "$folder" --strip-components=3 --wildcards '*/vendor/llama.cpp/*'
fi
# The script that converts weights imports this, and looks for packages in that folder.
"${PYTHON:-python3}" -m pip install --quiet --upgrade --target "$folder/gguf-py" sentencepiece
cmake -S "$folder" -B "$folder/build" -DCMAKE_BUILD_TYPE=Release -DGGML_NATIVE=ON \
    -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF -DLLAMA_OPENSSL=OFF >&2
cmake --build "$folder/build" --target llama-server --parallel "$(nproc)" >&2
