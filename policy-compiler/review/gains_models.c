/* SPDX-License-Identifier: Apache-2.0 */
#include "policy-compiler/models.h"
#include "policy-compiler/review/gains.h"

void gains_in_models(const struct comparison *both)
{
	for (size_t i = 0; i < both->policy->models.count; i++) {
		const struct policy_model *model = &both->policy->models.items[i];

		if (!policy_has_model(both->base, model))
			remarks_add(both->gains, "models", &model->place, "read the model %s@%s",
			            model->name, model->digest.text);
	}
}
