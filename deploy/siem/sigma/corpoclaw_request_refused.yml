# SPDX-License-Identifier: Apache-2.0
title: Brokered Request Refused
id: 4fb9bd5a-b219-474e-aa6f-a792059b580e
status: experimental
description: >-
  A sandbox asked the broker for a request, a tool or a signature that it had no right to.
author: CorpoClaw
date: 2026-12-31
logsource:
  product: corpoclaw
detection:
  selection:
    metadata.event_code:
      - request
      - tool
      - credential
    action_id: 2
  condition: selection
falsepositives:
  - Git before 2.46, which begins each command without its token
level: low
