# SPDX-License-Identifier: Apache-2.0
title: Suspect Behaviour In A Sandbox
id: 5afa0170-c51e-453b-bd3c-5ad84733dbea
status: experimental
description: >-
  A detector of the policy has fired.
author: CorpoClaw
date: 2026-12-31
logsource:
  product: corpoclaw
detection:
  selection:
    metadata.event_code: detection
  condition: selection
falsepositives:
  - A release, a clean-up or a search that looks like misuse
level: medium
