/* SPDX-License-Identifier: Apache-2.0 */
/* The child that reads a sensor. It sees only the sandbox's files, and can open none of them. */
#pragma once

#include "agent/sensor/sensor.h"

/* Serves the first connection to `listener`. Returns 0 once it has sent SENSOR_END. */
int sensor_reader_run(const struct sensor_options *options, int listener, int channel,
                      pid_t parent);
