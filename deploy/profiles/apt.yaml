# Add-on: Debian's and Ubuntu's archives. Its plain HTTP is a way out to anyone.
#
# Uploads: the archives take none. But apt speaks HTTP on port 80, where no name can be checked, and
# Debian's archive is on a CDN whose addresses also serve its other customers. If your sources say
# https://, use `--allow deb.debian.org` in place of this profile.
#
# A sandbox's system folders are read-only, so `apt-get install` works only in a template's warm-up,
# a privileged microVM or a pod.
version: 1
name: apt
egress:
  allow:
    - name: deb.debian.org
    - name: security.debian.org
    - name: archive.ubuntu.com
    - name: security.ubuntu.com
    - name: ports.ubuntu.com
    - {name: deb.debian.org, ports: [80], tls: false}
    - {name: security.debian.org, ports: [80], tls: false}
    - {name: archive.ubuntu.com, ports: [80], tls: false}
    - {name: security.ubuntu.com, ports: [80], tls: false}
    - {name: ports.ubuntu.com, ports: [80], tls: false}
  ignore: # Ubuntu's news and subscription checks
    - motd.ubuntu.com
    - esm.ubuntu.com
    - contracts.canonical.com
