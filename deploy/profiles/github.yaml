# Add-on: GitHub over HTTPS, for git, `gh` and downloads. A way out to anyone.
#
# Uploads: github.com and api.github.com take pushes, gists and issues under any account's token,
# an attacker's too. To hold git to your own repositories, broker github.com with `git` terms; that
# rule then replaces the one here.
#
# Login: none is passed in or kept. Public repositories need none.
# Not allowed: SSH, uploads.github.com, Git LFS's storage and ghcr.io.
version: 1
name: github
egress:
  allow:
    - name: github.com
    - name: api.github.com
    - name: codeload.github.com # archives
    - name: raw.githubusercontent.com
    - name: release-assets.githubusercontent.com # releases redirect to one of these two
    - name: objects.githubusercontent.com
  ignore:
    - cafe.github.com # gh's telemetry
