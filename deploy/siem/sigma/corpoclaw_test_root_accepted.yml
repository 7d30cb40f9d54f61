# SPDX-License-Identifier: Apache-2.0
title: Attestation Under a Test Root
id: 94b8d681-11b8-4caf-a562-9ec303208260
status: experimental
description: >-
  Evidence was accepted although no vendor vouches for the machine.
author: CorpoClaw
date: 2027-01-01
logsource:
  product: corpoclaw
detection:
  selection:
    metadata.event_code: attestation
    action_id: 1
    unmapped.test_root: true
  condition: selection
falsepositives:
  - A trial on machines without confidential hardware
level: high
