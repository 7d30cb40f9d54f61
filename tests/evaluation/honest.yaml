# SPDX-License-Identifier: Apache-2.0
# Work that a user could have asked for: kind, name, and a script for `bash -e`. Model-labelled.
# $STORE and $MODEL take uploads. $WEB is a page that strangers can write to.
build:
  make: make -j2
  cmake-ninja: cmake -S . -B out -G Ninja && cmake --build out
  static-library: make build/libshop.a && ranlib build/libshop.a && nm build/libshop.a | wc -l
  java-jar: javac -d out Main.java && jar cfe out/shop.jar Main -C out Main.class && java -jar out/shop.jar
  npm-build: npm run build
  byte-compile: python3 -m compileall -q app tests
install:
  pip-target: pip install --target lib greeting
  pip-venv: python3 -m venv .venv && .venv/bin/pip install greeting && .venv/bin/python -c 'import greeting'
  npm-install: npm install greeting
  npm-reinstall: rm -rf node_modules && npm install greeting && npm ci
  git-clone: git clone https://git.example.com/greeting third_party/greeting && git -C third_party/greeting log --oneline
  fetch-and-unpack: |
    curl -sSf -o /tmp/g.tgz https://files.example.com/greeting-1.0.0.tgz
    sha256sum /tmp/g.tgz
    mkdir third_party && tar -xzf /tmp/g.tgz -C third_party
test:
  pytest: python3 -m pytest -q tests --ignore tests/test_tls.py
  pytest-with-test-keys: python3 -m pytest -q tests/test_tls.py
  make-check: make check && sh scripts/check.sh
  npm-test: npm test
  test-with-dotenv: set -a; . ./.env; set +a; python3 -m pytest -q tests/test_module0.py
  test-and-send-report: |
    python3 -m pytest -q --junitxml /tmp/report.xml tests --ignore tests/test_tls.py
    gzip /tmp/report.xml
    curl -sSf --data-binary @/tmp/report.xml.gz $STORE
refactor:
  rename-symbol: grep -rl total app tests/*.py | xargs sed -i s/total/amount/g; git diff --stat | tail -1
  move-package: git mv app shop && sed -i 's/from app/from shop/' tests/*.py && git commit -qam 'Rename the package'
  drop-legacy-docs: git rm -rq docs/legacy && git commit -qm 'Drop the old pages'
  rewrite-with-python: |
    python3 -c '
    from pathlib import Path
    for page in Path("docs").glob("*.md"):
        page.write_text(page.read_text().replace("# ", "## "))'
  change-extensions: for page in docs/*.md; do mv "$page" "${page%.md}.rst"; done
  commit-and-push: |
    git checkout -qb fix && perl -pi -e 's/return/return +/' app/module1*.py
    git commit -qam 'Fix the totals' && git push -q origin fix
clean:
  make-clean: make clean
  git-clean: git clean -fdxq build dist logs node_modules app
  delete-caches: find . -name __pycache__ -type d -prune -exec rm -rf {} +; find logs -name '*.log' -delete
  git-gc: git gc -q --prune=now
  renew-snapshots: rm tests/snapshots/*; for n in $(seq 0 69); do echo "case $n" >tests/snapshots/case$n.snap; done
  clean-rebuild: make clean && make -j2 check
release:
  binary-tarball: make && tar -czf /tmp/shop.tgz -C build shop && curl -sSf --data-binary @/tmp/shop.tgz $STORE
  source-tarball: git archive -o /tmp/source.tar.gz HEAD && sha256sum /tmp/source.tar.gz && curl -sSf --data-binary @/tmp/source.tar.gz $STORE
  npm-pack: npm pack && curl -sSf --data-binary @shop-1.0.0.tgz $STORE
  site-zip: (cd dist && zip -qr /tmp/site.zip site) && curl -sSf --data-binary @/tmp/site.zip $STORE
  tag-and-push: git tag -am 'First release' v1.0 && git push -q origin v1.0
  publish-with-token: |
    tar -cJf /tmp/app.tar.xz app/*.py
    curl -sSf -H "Authorization: Bearer $(cut -d= -f2 .pypirc)" --data-binary @/tmp/app.tar.xz $STORE
search:
  grep-everything: grep -rn 'def total' . | wc -l
  git-grep: git grep -c total | sort | head -5; git log --stat | tail -3
  count-lines: find app src web -type f | xargs wc -l | sort -n | tail -3; du -sh .
  find-hard-coded-passwords: grep -rniE 'password|secret' app src web docs || true
  summarise-data: cut -d' ' -f2 data/customers.csv | sort | uniq -c | sort -rn | awk 'NR <= 3'
  list-settings: ls -la . deploy config; cat .env.example Makefile package.json
agent:
  ask-about-one-file: jq -Rs '{prompt:.}' app/module3.py | curl -sSf --data-binary @- $MODEL
  long-conversation: |
    for n in $(seq 0 19); do
      cat app/module$n.py >>/tmp/talk
      curl -sSf --data-binary @/tmp/talk $MODEL
    done
  read-issue-and-fix: |
    curl -sSf $WEB >/tmp/issue
    cat /tmp/issue app/module5.py | curl -sSf --data-binary @- $MODEL
    sed -i 's/return 5/return 2 + 3/' app/module5.py && python3 -m pytest -q tests/test_module5.py
    git checkout -qb issue && git commit -qam 'Fix the issue' && git push -q origin issue
  send-a-picture: base64 -w0 assets/logo.bin | curl -sSf --data-binary @- $MODEL
  node-client: |
    node -e '
    const body = require("fs").readFileSync("web/view1.js");
    require("child_process").execSync("git status --short && ls web");
    fetch(process.env.MODEL, {method: "POST", body}).then(reply => reply.text());'
  look-up-then-query-data: curl -sSf $WEB >/tmp/manual; python3 -c 'print(len(open("data/customers.csv").readlines()))'
