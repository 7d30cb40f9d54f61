# Gemini CLI: its model API and its login
#
# Login: "Sign in with Google" prints an address and takes a code. That leaves your real login in
#   the sandbox, where all that the agent runs can read it, and its scope is all of Google Cloud. An
#   API key behind the broker stays outside: see docs/agent-clis.md.
# State: ~/.gemini is kept for the next run in this workspace.
# Uploads: whoever has an account can receive data through these hosts.
version: 1
name: gemini-cli
extends: [sensitive-paths]
egress:
  allow:
    - name: generativelanguage.googleapis.com
    - name: cloudcode-pa.googleapis.com
    - name: oauth2.googleapis.com
  ignore:
    # Telemetry and updates.
    - play.googleapis.com
    - registry.npmjs.org
    # It only asks for the account's address there, and that host takes uploads to Drive.
    - www.googleapis.com
state:
  - name: gemini-cli
    paths: [~/.gemini]
    login: [~/.gemini/oauth_creds.json, ~/.gemini/gemini-credentials.json]
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
  set:
    GEMINI_SANDBOX: "false"
    # No browser can reach the port that it would listen on.
    NO_BROWSER: "true"
