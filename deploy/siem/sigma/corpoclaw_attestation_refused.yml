# SPDX-License-Identifier: Apache-2.0
title: Attestation Refused
id: 713cc7f5-9073-4727-aff4-a023f5c56b4d
status: experimental
description: >-
  A machine asked for a key, or to start, with evidence that did not match.
author: CorpoClaw
date: 2027-01-01
logsource:
  product: corpoclaw
detection:
  selection:
    metadata.event_code: attestation
    action_id: 2
  condition: selection
falsepositives:
  - A new image or firmware whose reference values are not yet in place
level: medium
