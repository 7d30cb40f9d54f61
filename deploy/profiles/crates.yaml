# Add-on: crates.io's index and downloads, for Cargo 1.70 and later.
#
# Uploads: `cargo publish` goes to crates.io itself, which is ignored here, so `cargo search` fails
# too. Download counts are public.
#
# Login: none is passed in or kept.
# Not allowed: rustup's static.rust-lang.org. Git dependencies and older Cargos need `github`.
version: 1
name: crates
egress:
  allow:
    - name: index.crates.io
    - name: static.crates.io
  ignore:
    - crates.io
