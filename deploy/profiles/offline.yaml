# No network at all: any connection ends the sandbox.
version: 1
name: offline
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
