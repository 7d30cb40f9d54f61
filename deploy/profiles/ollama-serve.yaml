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
  # Nothing that a client makes Ollama try should end it for the others.
  on_violation: deny
  ignore:
    - ollama.com # cloud models, web search and recommendations
    - registry.ollama.ai
env:
  pass: [TERM, COLORTERM, LANG, LC_ALL, TZ]
  set:
    OLLAMA_HOST: 0.0.0.0:11434
    OLLAMA_NO_CLOUD: "1"
    # By /api/pull a client can name any host, and a ceiling can turn `deny` into `kill`. With a
    # proxy where nothing listens, that fails inside the sandbox. Its own commands go direct.
    HTTP_PROXY: http://127.0.0.1:1
    HTTPS_PROXY: http://127.0.0.1:1
    NO_PROXY: 0.0.0.0:11434
