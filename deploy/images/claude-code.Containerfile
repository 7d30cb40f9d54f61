# SPDX-License-Identifier: Apache-2.0
# Claude Code, for `corpoclaw run --profile claude-code --image ...`; see docs/profiles.md.
FROM docker.io/library/node:22.23.1-bookworm-slim@sha256:6c74791e557ce11fc957704f6d4fe134a7bc8d6f5ca4403205b2966bd488f6b3

# A sandbox's root is read-only, so add here what your project's build needs.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates curl git procps ripgrep \
 && rm -rf /var/lib/apt/lists/*

RUN npm install --global --no-audit --no-fund @anthropic-ai/claude-code@2.1.358 \
 && npm cache clean --force \
 && claude --version
