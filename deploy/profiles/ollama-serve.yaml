# Ollama with no network at all, serving the models that your policy pins.
#
#   sudo corpoclaw model pull smollm2:135m      # prints the policy's `models`
#   corpoclaw run --profile ollama-serve --policy models.yaml -- ollama serve
#
# Clients: other sandboxes reach it only if your policy has `ingress.services` for port 11434. They
# can read every model's settings, and share one prompt cache.
#
# Login: none. Ollama makes a key, ~/.ollama/id_ed25519, which goes with the sandbox.
#
# State: none is kept. The weights are the host's, and read-only.
version: 1
name: ollama-serve
extends: [sensitive-paths]
egress:
  # A client can make Ollama connect to any name, by /api/pull. That must not end it for the others.
  on_violation: deny
  ignore:
    - ollama.com # cloud models, web search and recommendations
    - registry.ollama.ai
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
  set:
    OLLAMA_HOST: 0.0.0.0:11434
    OLLAMA_NO_CLOUD: "1"
