# Add-on: Go's module proxy and checksum database. A way out to anyone.
#
# Uploads: the proxy redirects large modules to storage.googleapis.com, where anyone can have a
# bucket. And both Go hosts fetch whatever host a module's path names, so the path reaches that
# host. Open these for the set-up phase alone.
#
# Login: none is passed in or kept.
version: 1
name: go
egress:
  allow:
    - name: proxy.golang.org
    - name: sum.golang.org
    - name: storage.googleapis.com
  ignore:
    - telemetry.go.dev
env:
  set:
    # Without ",direct": for a module that the proxy lacks, go would call its host and be killed.
    GOPROXY: https://proxy.golang.org
