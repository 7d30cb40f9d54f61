# SPDX-License-Identifier: Apache-2.0
title: Approval Not Answered
id: a026e926-4e2c-46b2-be98-bb95c32acf6d
status: experimental
description: >-
  Something waited for a person until its time ran out, and was refused.
author: CorpoClaw
date: 2026-12-31
logsource:
  product: corpoclaw
detection:
  selection:
    metadata.event_code: approval
    unmapped.state: expired
  condition: selection
falsepositives:
  - A run that nobody was watching
level: low
