# Claude Code: its model API and its login
#
# Login: `claude auth login` prints an address and takes a code. That leaves your real login in the
#   sandbox, where all that the agent runs can read it. An API key behind the broker stays outside:
#   see docs/agent-clis.md.
# State: ~/.claude and ~/.claude.json are kept for the next run in this workspace.
# Uploads: whoever has an account can receive data through these hosts.
version: 1
name: claude-code
extends: [sensitive-paths]
egress:
  allow:
    - name: api.anthropic.com
    - name: claude.ai
    - name: claude.com
    - name: platform.claude.com
  ignore:
    # Telemetry and error reports; the last two are older releases'.
    - http-intake.logs.us5.datadoghq.com
    - browser-intake-us5-datadoghq.com
    - statsig.anthropic.com
    - sentry.io
    # Updates, release notes and the plugin marketplace.
    - downloads.claude.ai
    - storage.googleapis.com
    - registry.npmjs.org
    - github.com
    - raw.githubusercontent.com
    # Its manual, an account's connectors, and the bridge to Chrome.
    - code.claude.com
    - mcp-proxy.anthropic.com
    - bridge.claudeusercontent.com
state:
  - name: claude-code
    paths: [~/.claude, ~/.claude.json]
    login: [~/.claude/.credentials.json]
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
  set:
    # No updater, and no telemetry, which also goes to the API's own host.
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
    # It would clone over SSH, which is a violation where github.com is allowed for HTTPS.
    CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: "1"
    CLAUDE_CODE_PLUGIN_PREFER_HTTPS: "1"
    # The scrubbing needs bubblewrap, which cannot start here.
    CLAUDE_CODE_SUBPROCESS_ENV_SCRUB: "0"
    # Else it refuses --dangerously-skip-permissions to root.
    IS_SANDBOX: "1"
