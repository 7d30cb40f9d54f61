# Ollama: pull models first, then `corpoclaw phase next` closes the network for good.
#
#   corpoclaw run --profile ollama -- sh -ec '
#     ollama serve >/tmp/log 2>&1 & until ollama list >/dev/null 2>&1; do sleep 1; done
#     ollama pull smollm2; corpoclaw phase next; ollama run smollm2'
#
# Uploads: while it is open, the registry takes `ollama push` under any account's key.
#
# Login: none is needed. Ollama makes a key of its own, ~/.ollama/id_ed25519, which becomes a real
# login only if you add it to an account.
#
# State: ~/.ollama, for each workspace, so that the next run need not pull again. It is copied in at
# each start. The next run's pull phase can read it, as it can the workspace.
version: 1
name: ollama
extends: [sensitive-paths]
phases: [pull, serve]
egress:
  allow:
    - {name: registry.ollama.ai, phases: [pull]}
    # The registry redirects to this bucket for a model's files.
    - {name: dd20bb891979d25aebc8bec07b2b3bbc.r2.cloudflarestorage.com, phases: [pull]}
  ignore:
    - ollama.com # cloud models, web search and recommendations
    - registry.ollama.ai # so that a later pull only fails
state:
  - {name: ollama, paths: [~/.ollama], size: 12GiB}
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
  set:
    OLLAMA_NO_CLOUD: "1"
