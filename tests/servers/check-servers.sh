#!/bin/sh
# Runs test_real_servers.py on conda-forge's llama.cpp and Ollama. Needs micromamba and npm.
# Set EVENHAND_SERVERS to a folder to keep what is installed.
set -eu
cd "$(dirname "$0")/../.."
PYTHON=${PYTHON:-.venv/bin/python}

if [ -z "${EVENHAND_SERVERS:-}" ]; then
    EVENHAND_SERVERS=$(mktemp -d)
    trap 'rm -rf "$EVENHAND_SERVERS"' EXIT
fi
export EVENHAND_SERVERS
at=$EVENHAND_SERVERS

[ -d "$at/llama" ] || micromamba create -qy -p "$at/llama" -c conda-forge 'llama.cpp=*=cpu*'
[ -d "$at/ollama" ] || micromamba create -qy -p "$at/ollama" -c conda-forge 'ollama=*=cpu*'
if [ ! -f "$at/smol.gguf" ]; then
    "$PYTHON" -m pip install --quiet --no-deps --target "$at/gguf" gguf==0.19.0
    PYTHONPATH="$at/gguf" "$PYTHON" tests/servers/write_gguf.py \
        HuggingFaceTB/SmolLM2-135M-Instruct "$at/smol.gguf"
fi
# Guards' real chat templates, for llama.cpp and for Ollama, are in this package of Hugging Face's.
if [ ! -f "$at/templates.json" ]; then
    npm install --silent --ignore-scripts --prefix "$at/npm" @huggingface/ollama-utils@0.0.18
    cp "$at/npm/node_modules/@huggingface/ollama-utils/src/chat-template-automap.ts" "$at/npm/map.ts"
    sed '/^import /d; s/^export const [^=]*=/module.exports =/' "$at/npm/map.ts" >"$at/npm/map.cjs"
    node --print "JSON.stringify(require(process.argv[1]))" "$at/npm/map.cjs" >"$at/templates.json"
fi

OMP_NUM_THREADS=1 "$PYTHON" -m pytest tests/servers/test_real_servers.py \
    tests/premises/test_real_model.py::test_behind_llama_cpp \
    tests/attacks/test_example_package.py::test_the_first_two_behind_a_real_server --verbose "$@"
