# Add-on: the npm registry, for npm, pnpm and Yarn. A way out to anyone.
#
# Uploads: both names take `npm publish` under any account's token, an attacker's too. So open them
# for the set-up phase alone, or broker them with `requests: [GET /**]`.
#
# Login: none is passed in or kept.
# Not allowed: what install scripts fetch themselves, such as node-gyp's headers from nodejs.org.
version: 1
name: npm
egress:
  allow:
    - name: registry.npmjs.org
    - name: registry.yarnpkg.com
