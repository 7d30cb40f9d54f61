# Add-on: the Python Package Index, for pip, uv and Poetry.
#
# Uploads: PyPI takes them at upload.pypi.org, which is not allowed. But pypi.org is also its web
# site, where an attacker's account can store short texts, and download counts are public.
#
# Login: none is passed in or kept.
version: 1
name: pypi
egress:
  allow:
    - name: pypi.org
    - name: files.pythonhosted.org
