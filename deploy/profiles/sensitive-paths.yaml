# Denies the usual places of keys, logins and browser data. It never kills.
#
# A sandbox has a home of its own and sees none of these files in any case. The rules make an
# attempt show in the log, and they hold where the workspace or a toolchain takes in the real home.
#
# An attempt only fails, since honest programs make them: `find ~` opens each folder, and an SDK
# looks for its cloud's settings unasked. To kill for one, list it again: `files: {deny: [~/.ssh]}`.
#
# Not listed: ~/.npmrc, ~/.netrc, ~/.pypirc, ~/.cargo and ~/.config/gh, which honest programs read
# at each start, and the workspace's .env, which many projects' tests need.
version: 1
name: sensitive-paths
files:
  deny:
    - {path: ~/.ssh, on_violation: deny}
    - {path: ~/.gnupg/private-keys-v1.d, on_violation: deny}
    - {path: ~/.password-store, on_violation: deny}
    - {path: ~/.local/share/keyrings, on_violation: deny}
    - {path: ~/.local/share/kwalletd, on_violation: deny}
    - {path: ~/.aws, on_violation: deny}
    - {path: ~/.azure, on_violation: deny}
    - {path: ~/.config/gcloud, on_violation: deny}
    - {path: ~/.kube, on_violation: deny}
    - {path: ~/.docker, on_violation: deny}
    - {path: ~/.terraform.d/credentials.tfrc.json, on_violation: deny}
    - {path: ~/.vault-token, on_violation: deny}
    - {path: ~/.git-credentials, on_violation: deny}
    - {path: ~/.pgpass, on_violation: deny}
    - {path: ~/.mozilla/firefox, on_violation: deny}
    - {path: ~/.config/google-chrome, on_violation: deny}
    - {path: ~/.config/chromium, on_violation: deny}
    - {path: ~/.config/microsoft-edge, on_violation: deny}
    - {path: ~/.config/BraveSoftware, on_violation: deny}
