# SPDX-License-Identifier: Apache-2.0
# Ollama, for `corpoclaw run --profile ollama --image ...`; see docs/profiles.md.
FROM docker.io/ollama/ollama:0.35.1@sha256:292ee7945dfc3d5840a181f3ab86fedb1e66703e02c8af98b50f4da56b7e278c

# Its base listens on every address. Here the client is in the same sandbox.
ENV OLLAMA_HOST=127.0.0.1:11434

RUN ollama --version
