#!/usr/bin/env bash
# Install the peers in environments of their own under the folder given. Needs a C++ compiler and micromamba.
set -euo pipefail
root=${1:?usage: install_peers.sh FOLDER}
python3 -m venv "$root/adelie"
"$root/adelie/bin/pip" install -q adelie "numpy<2"
python3 -m venv "$root/peers"
"$root/peers/bin/pip" install -q numpy scipy pandas cython setuptools wheel scikit-learn skglm pyrpca rpca gglasso duckdb
"$root/peers/bin/pip" install -q hmmlearn ldpc PyMaxflow clevercsv
"$root/peers/bin/pip" install -q cmfrec
micromamba create -q -y -p "$root/r" -c conda-forge r-base r-glmnet r-softimpute r-huge r-rsvd
# LIBMF from its source, because the R build leaves out AVX and predicts worse.
"$root/peers/bin/pip" download -q --no-deps --no-binary :all: --no-build-isolation -d "$root" libmf==0.9.2
tar -xzf "$root/libmf-0.9.2.tar.gz" -C "$root"
g++ -O3 -std=c++11 -march=native -DUSEAVX -pthread -shared -fPIC "$root/libmf-0.9.2/src_cpp/mf.cpp" -o "$root/peers/libmf.so"
