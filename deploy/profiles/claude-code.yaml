# Claude Code: its model API and its login. Add your own hosts in a policy that extends this one.
version: 1
name: claude-code
egress:
  allow:
    - name: api.anthropic.com
    - name: claude.ai
    - name: claude.com
    - name: platform.claude.com
  ignore:
    - http-intake.logs.us5.datadoghq.com
    - statsig.anthropic.com
    - sentry.io
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
