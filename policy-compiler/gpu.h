/* SPDX-License-Identifier: Apache-2.0 */
/* `gpu`: how many a run asks for. Which ones, and whether any, is the operator's to say. */
#pragma once

#define POLICY_GPUS_MAX 16

struct draft;
struct meeting;
struct node;

void draft_read_gpu(struct draft *draft, const struct node *node);
void meet_gpu(struct meeting *meeting);
