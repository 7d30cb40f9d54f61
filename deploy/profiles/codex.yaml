# Codex CLI: its model API and its login
#
# Start it with `--sandbox danger-full-access`: its own sandbox cannot start in this one, and no
# variable switches that off.
# Login: `codex login --device-auth` prints an address and a code. That leaves your real login in the
#   sandbox, where all that the agent runs can read it. An API key behind the broker stays outside:
#   see docs/agent-clis.md.
# State: its settings, login and sessions in ~/.codex are kept for the next run in this workspace.
# Uploads: whoever has an account can receive data through these hosts.
version: 1
name: codex
extends: [sensitive-paths]
egress:
  allow:
    - name: api.openai.com
    - name: auth.openai.com
    - name: chatgpt.com
  ignore:
    # Telemetry, and /feedback.
    - ab.chatgpt.com
    - o33249.ingest.us.sentry.io
    # Updates, tips, pictures and the list of plugins.
    - registry.npmjs.org
    - releases.openai.com
    - formulae.brew.sh
    - persistent.oaistatic.com
    - github.com
    - api.github.com
    - codeload.github.com
    - raw.githubusercontent.com
state:
  - name: codex
    # Not the whole folder: at a terminal it puts a copy of itself there, 400 MiB, for its daemon.
    paths:
      - ~/.codex/auth.json
      - ~/.codex/config.toml
      - ~/.codex/installation_id
      - ~/.codex/AGENTS.md
      - ~/.codex/history.jsonl
      - ~/.codex/session_index.jsonl
      - ~/.codex/sessions
      - ~/.codex/archived_sessions
      - ~/.codex/memories
      - ~/.codex/rules
      - ~/.codex/skills
    login: [~/.codex/auth.json]
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
