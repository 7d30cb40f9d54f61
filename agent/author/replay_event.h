/* SPDX-License-Identifier: Apache-2.0 */
/* One past event under a candidate policy. */
#pragma once

#include "agent/author/brokered.h"
#include "agent/author/trail.h"

struct replay_scene {
	const struct policy *policy;
	struct trail trail;
	char *home, *workspace; /* "" if not known */
};

enum replay_sight {
	SIGHT_NONE,    /* no rule has a say in it */
	SIGHT_PARTIAL, /* the event lacks something that a rule asks about */
	SIGHT_FULL,
};

/* `*ruling` comes as the recorded one, and stays so where nothing can be said. */
enum replay_sight replay_judge(struct replay_scene *scene, const Corpoclaw__Event *event,
                               enum ruling *ruling, struct buffer *rule);
