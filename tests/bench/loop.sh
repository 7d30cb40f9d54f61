#!/bin/bash
# SPDX-License-Identifier: Apache-2.0
# An agent's work, the same on every side. Each line of output ends a step, and the host times it.
set -euo pipefail
turns=$1

export GIT_SSL_CAINFO=$PWD/ca.pem npm_config_cafile=$PWD/ca.pem CURL_CA_BUNDLE=$PWD/ca.pem
echo start

git clone --quiet https://github.com/project
cd project
echo git clone

npm install --globalconfig=/dev/null --fetch-retries=0 --no-audit --no-fund --no-update-notifier \
	--loglevel=error >&2
node index.js
echo npm install

make --silent --jobs=2
./program
echo C build

# Each turn has a process, a lookup and a connection of its own, and then calls a tool.
: >conversation
for ((turn = 0; turn < turns; turn++)); do
	curl --silent --show-error --fail --no-buffer --data-binary @conversation \
		https://api.anthropic.com/v1/messages >reply
	grep --quiet message_stop reply
	head --bytes=2000 src/unit0.c >>conversation
	# As an agent does, it starts afresh when the conversation is long.
	((turn % 100 < 99)) || : >conversation
done
echo model
