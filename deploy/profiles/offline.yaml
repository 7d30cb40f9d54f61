# No network at all: any connection ends the sandbox.
#
# Login: none. State: none; the home starts empty each time.
version: 1
name: offline
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
