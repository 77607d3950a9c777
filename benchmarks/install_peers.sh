#!/usr/bin/env bash
# Install the peers in environments of their own under the folder given. Needs a C compiler and micromamba.
set -euo pipefail
root=${1:?usage: install_peers.sh FOLDER}
python3 -m venv "$root/adelie"
"$root/adelie/bin/pip" install -q adelie "numpy<2"
python3 -m venv "$root/peers"
"$root/peers/bin/pip" install -q numpy scipy pandas cython setuptools wheel scikit-learn skglm pyrpca rpca gglasso duckdb
"$root/peers/bin/pip" install -q cmfrec
micromamba create -q -y -p "$root/r" -c conda-forge r-base r-glmnet r-softimpute r-huge r-rsvd r-recosystem
