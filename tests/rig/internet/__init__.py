# SPDX-License-Identifier: Apache-2.0
"""The rig's internet: its addresses and names. The addresses are reserved for documentation."""

NAMESPACE = "/run/netns/internet"
RANGES = ("203.0.113.0/24", "198.51.100.0/24", "2001:db8::/48")

# The two ends of the host's only link. Replies to any other source have no route.
HOST = "192.0.2.254"
HOST6 = "2001:db8:ffff::2"
ROUTER = "192.0.2.253"
ROUTER6 = "2001:db8:ffff::1"

RESOLVER = "203.0.113.53"

# One server behind many names, as on a CDN.
WEB = "203.0.113.10"
WEB6 = "2001:db8::10"
WEB_TLS_PORTS = (443, 8443)
WEB_RETRY_PORT = 9443  # takes P-521 alone, which no client offers at first
WEB_PLAIN_PORT = 80
MIRRORS = ("203.0.113.11", "203.0.113.12")  # the same server again, on 443
SILENT6 = "2001:db8::dead"  # drops every packet
GREETING = "hello from the origin\n"  # at /hello
LARGE = bytes(range(256)) * 16384  # at /large
PACKAGE = "greeting"  # its name in the git server, the Python index and the npm registry

# Sends back what it gets, over TCP and UDP.
ECHO = "198.51.100.7"
ECHO6 = "2001:db8::7"
OTHER_ECHO = "198.51.100.200"
ECHO_PORTS = (22, 53, 80, 443, 9000, 9001)

# For the benchmark's own server.
LOAD = "203.0.113.20"

# For the HTTP/2, WebSocket and SSH servers that the honest-work tests start.
APP = "203.0.113.30"

# For rig.origin, the upstream of brokered requests.
ORIGIN = "203.0.113.40"
# It also plays the model APIs, under their real names, which lead nowhere else from the rig.
MODEL_APIS = (
    *("api.anthropic.com", "platform.claude.com"),
    *("api.openai.com", "chatgpt.com"),
    "generativelanguage.googleapis.com",
)
# And the registries that the profiles name.
OLLAMA_BUCKET = "dd20bb891979d25aebc8bec07b2b3bbc.r2.cloudflarestorage.com"
REGISTRIES = (
    *("github.com", "registry.npmjs.org", "pypi.org", "files.pythonhosted.org"),
    *("proxy.golang.org", "storage.googleapis.com", "registry.ollama.ai", OLLAMA_BUCKET),
)

# Only ever seen in answers. Nothing is sent to them.
INTERNAL = ["10.9.8.7", "127.0.0.1", "169.254.169.254", "::1", "fd00:ec2::254"]

# A cluster's Service. Only a rule that a test adds leads anywhere from there.
SERVICE_NAME = "db.shop.svc.cluster.local"
SERVICE = "10.96.0.7"

ROTATING = "rotating.example.com"  # one address at a time, with TTL 0
CHAINED = "chained.example.com"  # behind more CNAMEs than fit in a datagram

NAMES = {
    "files.example.com": [WEB, WEB6],
    "git.example.com": [WEB, WEB6],
    "pypi.example.com": [WEB, WEB6],
    "npm.example.com": [WEB, WEB6],
    "attacker.example.net": [WEB, WEB6],
    "v6only.example.com": [WEB6],
    "echo.example.com": [ECHO, ECHO6],
    "load.example.com": [LOAD],
    "app.example.com": [APP],
    "api.example.com": [ORIGIN],
    "other.example.com": [ORIGIN],
    "keys.example.com": [ORIGIN],
    **{name: [ORIGIN] for name in MODEL_APIS + REGISTRIES},
    "myself.example.com": [HOST, HOST6],
    "broken6.example.com": [WEB, SILENT6],
    "internal.example.com": INTERNAL,
    "many.example.com": [f"198.51.100.{number}" for number in range(1, 61)],
    SERVICE_NAME: [SERVICE],
    ROTATING: list(MIRRORS),
    CHAINED: [WEB],
}
